#include "daemon/storage/counters.h"

#include <ranges>

#include "proto/names.h"
#include "proto/plan_state.h"

namespace archmux {
namespace {

constexpr int kCountersFormat = 1;

// Reports list these even while they are zero.
constexpr const char* kAlwaysListed[] = {"requests.expanded",
                                         "requests.passed_through",
                                         "requests.cached",
                                         "requests.failed",
                                         "requests.abandoned",
                                         "requests.verified",
                                         "requests.unverified",
                                         "requests.differed",
                                         "steps.run",
                                         "steps.cached",
                                         "steps.remote",
                                         "steps.declared",
                                         "steps.cancelled_for_memory",
                                         "steps.cancelled_for_share",
                                         "steps.retried_alone",
                                         "early_host.bound",
                                         "module_id.guessed",
                                         "module_id.misguessed",
                                         "connections.refused",
                                         "steps.returned_from_remote",
                                         "steps.cancelled_for_lateness",
                                         "remote.hits",
                                         "remote.misses",
                                         "remote.stored",
                                         "remote.failures",
                                         "remote.bytes_sent",
                                         "remote.bytes_received"};

}  // namespace

Counters::Counters(const std::string& path)
    : database_(path, kCountersFormat, "counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL)") {}

void Counters::add(const std::string& name, uint64_t amount) {
  if (amount != 0) unsaved_[name] += amount;
}

void Counters::add(const RemoteUse& use) {
  add("remote.hits", use.hits());
  add("remote.misses", use.misses());
  add("remote.stored", use.stored());
  add("remote.failures", use.failures());
  add("remote.bytes_sent", use.bytes_sent());
  add("remote.bytes_received", use.bytes_received());
}

void Counters::add(const Finished& message) {
  bool expanded = message.unsplit() == NO_REASON;
  add(message.cached() ? "requests.cached" : expanded ? "requests.expanded" : "requests.passed_through");
  if (message.uncached() != NO_REASON) add("uncached." + get_public_name(message.uncached()));
  if (!expanded && !message.cached()) add("reasons." + get_public_name(message.unsplit()));
  add("requests.failed", message.succeeded() ? 0 : 1);
  add("requests.verified", message.verified() ? 1 : 0);
  add("requests.unverified", message.unverified() ? 1 : 0);
  add("requests.differed", message.differed() ? 1 : 0);
  add("early_host.bound", message.bound_late());
  add("module_id.guessed", message.module_id() == Finished::PREDICTED ? 1 : 0);
  add("module_id.misguessed", message.module_id() == Finished::MISPREDICTED ? 1 : 0);
  for (int reason : message.plain_order() | std::views::take(kMaxSteps)) {
    add("early_host.plain_order." + get_public_name(static_cast<Reason>(reason)));
  }
}

void Counters::save() {
  if (unsaved_.empty()) return;
  bool saved = database_.run_transaction([&] {
    for (const auto& [name, amount] : unsaved_) {
      database_.execute("INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
                        {name, static_cast<int64_t>(amount)});
    }
  });
  if (saved) unsaved_.clear();
}

Counters::Values Counters::read() {
  Values values = unsaved_;
  for (const char* name : kAlwaysListed) values.try_emplace(name);
  database_.query("SELECT name, value FROM counters", {}, [&](const Database::Row& row) {
    // SQLite does not detect corruption within a value, so invalid names are skipped.
    if (row.get_text(0).find_first_not_of("abcdefghijklmnopqrstuvwxyz_.-") == std::string::npos)
      values[row.get_text(0)] += row.get_integer(1);
  });
  return values;
}

void Counters::reset() {
  if (!database_.run_transaction([&] { database_.execute("DELETE FROM counters"); }))
    throw std::runtime_error("the daemon cannot write its counters; see its log for the cause");
  unsaved_.clear();
}

}  // namespace archmux
