#include "daemon/storage/history.h"

#include <map>

#include "daemon/storage/fair_limit.h"
#include "proto/base/strings.h"
#include "proto/names.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

constexpr int kHistoryFormat = 2;
constexpr Bytes kMiB = Bytes{1} << 20;

// The times are those of a template-heavy source, and few sources exceed the memory.
History::Estimate get_default_estimate(StepKind kind) {
  switch (kind) {
    case PREPROCESS:
    case LISTING:
      return {150ms, 128 * kMiB};
    case FRONT_END:
      return {900ms, 1024 * kMiB};
    case DEVICE_COMPILE:
      return {2200ms, 1024 * kMiB};
    case DEVICE_ASSEMBLE:
    case DEVICE_LINK:
      return {500ms, 512 * kMiB};
    case HOST_COMPILE:
    case EARLY_HOST:
    case WHOLE_COMMAND:
      return {3000ms, 1024 * kMiB};
    default:
      return {20ms, 128 * kMiB};
  }
}

// Moves `average` towards `latest` by 1/`divisor` of the difference.
template <typename Value>
void update_moving_average(Value& average, Value latest, int divisor) {
  average += (latest - average) / divisor;
}

}  // namespace

History::History(const std::string& path, size_t capacity)
    : database_(path, kHistoryFormat,
                "steps (key INTEGER PRIMARY KEY, turn INTEGER, ms INTEGER, memory INTEGER, spread INTEGER, "
                "user INTEGER)",
                "ALTER TABLE steps ADD COLUMN user INTEGER DEFAULT -1"),
      capacity_(capacity) {
  database_.run_transaction([&] {
    database_.execute("SELECT key, turn, ms, memory, spread, user FROM steps ORDER BY turn", {},
                      [&](const Database::Row& row) {
                        auto size = [&](int column) {
                          return std::clamp<int64_t>(row.get_integer(column), 0, kAllMemory);
                        };
                        auto key = static_cast<uint64_t>(row.get_integer(0));
                        last_sequence_ = size(1);
                        entries_[key] = {static_cast<uid_t>(row.get_integer(5)),
                                         last_sequence_,
                                         {Duration(std::min<int64_t>(size(2), UINT32_MAX)), size(3)},
                                         size(4)};
                      });
  });
  evict_entries();
}

std::array<uint64_t, History::kLevels> History::compute_keys(const Subject& subject, const Step& step) {
  std::string kind = std::to_string(subject.user) + '\0' + get_history_key(step.kind()) + '\0' + step.tool();
  std::string file = kind + '\0' + subject.source;
  std::string exact =
      file + '\0' + subject.directory + '\0' + step.arch() + '\0' + std::to_string(step.diagnostic_group());
  return {compute_stable_hash(exact), compute_stable_hash(file), compute_stable_hash(kind)};
}

History::Estimate History::predict_usage(const Subject& subject, const Step& step) const {
  auto keys = compute_keys(subject, step);
  Estimate default_estimate = get_default_estimate(step.kind());
  for (Level level : {kStep, kFile, kKind}) {
    auto found = entries_.find(keys[level]);
    if (found == entries_.end() || (found->second.user != subject.user && found->second.user != kUnknownUser))
      continue;
    auto [time, memory] = found->second.average;
    // A history of small files predicts little about the next file, so half the default is a lower bound.
    return {time, level == kKind
                      ? std::max(memory + 2 * found->second.memory_deviation, default_estimate.memory / 2)
                      : memory + memory / 10};
  }
  return default_estimate;
}

void History::record_usage(const Subject& subject, const Step& step, Estimate measured) {
  auto keys = compute_keys(subject, step);
  for (Level level : {kStep, kFile}) {
    Entry* entry = touch_entry(subject.user, keys[level], measured);
    if (entry == nullptr) continue;
    Estimate& average = entry->average;
    update_moving_average(average.time, measured.time, 2);
    // An underestimate costs more than an overestimate, so memory rises immediately and decays gradually.
    update_moving_average(average.memory, measured.memory, measured.memory > average.memory ? 1 : 2);
  }
  if (Entry* kind = touch_entry(subject.user, keys[kKind], measured)) {
    update_moving_average(kind->memory_deviation, std::abs(measured.memory - kind->average.memory), 16);
    update_moving_average(kind->average.memory, measured.memory, 16);
    update_moving_average(kind->average.time, measured.time, 16);
  }
  evict_entries();
}

void History::raise_memory_estimate(const Subject& subject, const Step& step, Bytes memory) {
  auto keys = compute_keys(subject, step);
  for (Level level : {kStep, kFile}) {
    if (Entry* entry = touch_entry(subject.user, keys[level], {predict_usage(subject, step).time, memory}))
      entry->average.memory = std::max(entry->average.memory, memory);
  }
  evict_entries();
}

History::Entry* History::touch_entry(uid_t user, uint64_t key, Estimate initial) {
  Entry& entry = entries_.try_emplace(key, Entry{user, 0, initial}).first->second;
  if (entry.user != user && entry.user != kUnknownUser) return nullptr;
  entry.user = user;
  entry.sequence = ++last_sequence_;
  unsaved_.insert(key);
  return &entry;
}

void History::evict_entries() {
  if (entries_.size() <= capacity_) return;
  std::map<uid_t, std::vector<std::pair<int64_t, uint64_t>>> ages_by_user;
  for (const auto& [key, entry] : entries_) ages_by_user[entry.user].emplace_back(entry.sequence, key);
  std::vector<int64_t> counts;
  counts.reserve(ages_by_user.size());
  for (const auto& [user, ages] : ages_by_user) counts.push_back(std::ssize(ages));
  int64_t limit = compute_fair_limit(counts, static_cast<int64_t>(capacity_ - capacity_ / 10));
  for (auto& [user, ages] : ages_by_user) {
    auto first_retained = ages.end() - std::min(limit, std::ssize(ages));
    std::ranges::nth_element(ages, first_retained);
    for (auto old = ages.begin(); old != first_retained; ++old) {
      entries_.erase(old->second);
      unsaved_.insert(old->second);
    }
  }
}

void History::save() {
  if (unsaved_.empty()) return;
  database_.run_transaction([&] {
    for (uint64_t key : unsaved_) {
      auto found = entries_.find(key);
      if (found == entries_.end()) {
        database_.execute("DELETE FROM steps WHERE key = ?", {static_cast<int64_t>(key)});
        continue;
      }
      const Entry& entry = found->second;
      database_.execute("REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?)",
                        {static_cast<int64_t>(key), entry.sequence, entry.average.time.count(),
                         entry.average.memory, entry.memory_deviation, int64_t{entry.user}});
    }
  });
  // Also after a failure, so that the set does not grow while the disk is full.
  unsaved_.clear();
}

}  // namespace archmux
