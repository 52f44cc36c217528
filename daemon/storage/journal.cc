#include "daemon/storage/journal.h"

#include <map>

#include "daemon/storage/fair_limit.h"
#include "proto/base/strings.h"

namespace archmux {
namespace {

constexpr int kJournalFormat = 1;

// Identifies steps by kind, architecture and order, because adding an architecture changes their ids.
std::map<std::string, control::Record::Step*> index_steps_by_name(control::Record& record) {
  std::map<std::string, control::Record::Step*> steps;
  std::map<std::string, int> counts;
  for (control::Record::Step& step : *record.mutable_steps()) {
    std::string name = step.kind() + " " + step.arch() + " ";
    steps[name + std::to_string(counts[name]++)] = &step;
  }
  return steps;
}

}  // namespace

// The UNIQUE constraints exist only to create indexes.
Journal::Journal(const std::string& path, int64_t capacity)
    : database_(path, kJournalFormat,
                "records (id INTEGER PRIMARY KEY, user INTEGER, build INTEGER, subject INTEGER, record BLOB, "
                "UNIQUE (user, build, id), UNIQUE (user, subject, id))"),
      capacity_(capacity) {}

void Journal::add(const History::Subject& subject, uint64_t build, control::Record record) {
  auto get_index = [](const control::Record::Step* step) {
    return step->has_id() ? int64_t{step->id()} : -1;
  };
  std::sort(record.mutable_steps()->pointer_begin(), record.mutable_steps()->pointer_end(),
            [&](auto* left, auto* right) { return get_index(left) < get_index(right); });
  unsaved_.push_back({subject.user, static_cast<int64_t>(build),
                      static_cast<int64_t>(compute_stable_hash(subject.directory + '\0' + subject.source +
                                                               '\0' + subject.output)),
                      std::move(record)});
}

void Journal::copy_earlier_measurements(Row& row) {
  control::Record earlier;
  database_.execute("SELECT record FROM records WHERE user = ? AND subject = ? ORDER BY id DESC LIMIT 1",
                    {row.user, row.subject},
                    [&](const Database::Row& found) { earlier.ParseFromString(found.get_text(0)); });
  auto earlier_steps = index_steps_by_name(earlier);
  for (const auto& [name, step] : index_steps_by_name(row.record)) {
    auto found = earlier_steps.find(name);
    if (found == earlier_steps.end()) continue;
    const control::Record::Step& old = *found->second;
    bool ran = !old.cached() && !old.failed() && !old.is_remote();
    if (step->is_remote()) continue;
    step->set_earlier_cpu_ms(ran ? old.cpu_ms() : old.earlier_cpu_ms());
    step->set_earlier_peak_memory(ran ? old.peak_memory() : old.earlier_peak_memory());
    *step->mutable_earlier_version() = ran ? old.version() : old.earlier_version();
  }
}

void Journal::evict_records() {
  bytes_since_eviction_ = 0;
  std::vector<int64_t> users;
  std::vector<int64_t> sizes;
  database_.execute("SELECT user, sum(length(record)) FROM records GROUP BY user", {},
                    [&](const Database::Row& row) {
                      users.push_back(row.get_integer(0));
                      sizes.push_back(row.get_integer(1));
                    });
  int64_t limit = compute_fair_limit(sizes, capacity_);
  for (size_t index = 0; index < users.size(); ++index) {
    if (sizes[index] <= limit) continue;
    database_.execute(
        "DELETE FROM records WHERE id IN (SELECT id FROM (SELECT id, sum(size) OVER (ORDER BY id DESC) AS "
        "kept FROM (SELECT id, length(record) AS size FROM records WHERE user = ?)) WHERE kept > ?)",
        {users[index], limit});
  }
}

void Journal::save() {
  if (unsaved_.empty()) return;
  database_.run_transaction([&] {
    for (Row& row : unsaved_) {
      copy_earlier_measurements(row);
      std::string bytes = row.record.SerializeAsString();
      database_.execute("INSERT INTO records VALUES (NULL, ?, ?, ?, ?)",
                        {row.user, row.build, row.subject, Database::Blob{bytes}});
      bytes_since_eviction_ += std::ssize(bytes);
    }
    if (bytes_since_eviction_ > capacity_ / 16) evict_records();
  });
  // Also after a failure, so that the list does not grow while the disk is full.
  unsaved_ = {};
}

void Journal::read(uid_t user, unsigned builds_ago, control::Records& records) {
  save();
  auto add = [&](const Database::Row& row) { records.add_records(row.get_text(0)); };
  if (builds_ago == 0) {
    return database_.query(
        "SELECT record FROM records WHERE id IN (SELECT max(id) FROM records WHERE user = ? GROUP BY "
        "subject) ORDER BY id",
        {int64_t{user}}, add);
  }
  database_.query(
      "SELECT record FROM records WHERE user = ?1 AND build = (SELECT build FROM records WHERE user = ?1 "
      "GROUP BY build ORDER BY max(id) DESC LIMIT 1 OFFSET ?2) ORDER BY id",
      {int64_t{user}, int64_t{builds_ago} - 1}, add);
}

}  // namespace archmux
