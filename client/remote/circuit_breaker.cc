#include "client/remote/circuit_breaker.h"

#include <algorithm>
#include <utility>

namespace archmux::remote {
namespace {

using namespace std::chrono_literals;

// The backoff doubles each time that an operation fails again soon after it was resumed.
constexpr auto kInitialBackoff = 1min;
constexpr auto kMaxBackoff = 16min;
constexpr auto kWarningInterval = 1h;

}  // namespace

bool CircuitBreaker::is_allowed(Operation operation) const {
  std::scoped_lock lock(mutex_);
  return Clock::now() >= backoffs_[std::to_underlying(operation)].end;
}

void CircuitBreaker::record_failure(std::optional<Operation> operation, const std::string& error) {
  std::scoped_lock lock(mutex_);
  Clock::time_point now = Clock::now();
  for (Operation candidate : {Operation::kRead, Operation::kWrite, Operation::kExecute}) {
    if (operation.value_or(candidate) != candidate) continue;
    Backoff& backoff = backoffs_[std::to_underlying(candidate)];
    // RPCs that were already in flight fail too, and must not double the backoff.
    if (now >= backoff.end) {
      backoff.duration = now - backoff.end < backoff.duration
                             ? std::min<Clock::duration>(2 * backoff.duration, kMaxBackoff)
                             : kInitialBackoff;
      backoff.error = error;
    }
    backoff.end = now + backoff.duration;
  }
  if (last_warning_time_ && now - *last_warning_time_ < kWarningInterval) return;
  last_warning_time_ = now;
  warning_ = error;
}

std::string CircuitBreaker::get_error() const {
  std::scoped_lock lock(mutex_);
  for (const Backoff& backoff : backoffs_) {
    if (Clock::now() < backoff.end) return backoff.error;
  }
  return "";
}

std::string CircuitBreaker::take_warning() {
  std::scoped_lock lock(mutex_);
  return std::exchange(warning_, {});
}

}  // namespace archmux::remote
