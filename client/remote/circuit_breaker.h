// Suspends operations on the server after a failure, with exponential backoff. Thread-safe.
#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <optional>
#include <string>

namespace archmux::remote {

// A server that rejects one operation may still serve the others.
enum class Operation { kRead, kWrite, kExecute };

class CircuitBreaker {
 public:
  using Clock = std::chrono::steady_clock;

  bool is_allowed(Operation operation) const;
  // Suspends `operation`, or all operations if it is nullopt.
  void record_failure(std::optional<Operation> operation, const std::string& error);
  // Returns the error of a suspended operation, or "" if none is suspended.
  std::string get_error() const;
  // Returns and clears the pending warning. Failures produce at most one warning per hour.
  std::string take_warning();

 private:
  struct Backoff {
    Clock::time_point end;
    Clock::duration duration{};
    std::string error;
  };

  mutable std::mutex mutex_;
  // Indexed by `Operation`, so that rejected writes never lengthen the backoff of reads.
  std::array<Backoff, 3> backoffs_;
  std::string warning_;
  std::optional<Clock::time_point> last_warning_time_;
};

}  // namespace archmux::remote
