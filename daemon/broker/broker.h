// The daemon's logic, without I/O: it translates launchers' messages into scheduler events, and the
// scheduler's grants into messages for launchers.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "daemon/broker/foreign_load.h"
#include "daemon/broker/host_monitor.h"
#include "daemon/broker/request.h"
#include "daemon/broker/request_observer.h"
#include "daemon/storage/counters.h"
#include "proto/names.h"

namespace archmux {

namespace control {
class Status;
}

inline constexpr unsigned kMaxSlots = 65'536;

struct Budget {
  Limits limits;
  // The daemon's own limits. A launcher's limits apply only where they are lower.
  ResourceLimits host;
  // The number of CPUs in the daemon's affinity mask, regardless of its quota.
  unsigned cpus = 1;
  bool ignore_foreign_load = false;
};

// Returns the part of the limit `memory` that steps may hold. The rest covers the build tool and estimation
// errors.
inline Bytes get_usable_memory(Bytes memory) { return memory / 10 * 9; }

class Broker {
 public:
  using Time = Scheduler::Time;

  Broker(const Budget& budget, Counters& counters, History& history, RequestObserver& observer);

  RequestId open_request(const ucred& peer, Time now, Request::Send send);
  // Returns false if `message` violates the protocol; the caller must then close the request. `expanded` is
  // the result of `expand_listing` for `message`, if the caller has computed it, so that it is not parsed
  // again.
  bool handle_message(RequestId id, const ToDaemon& message,
                      std::optional<OrReason<Plan>> expanded = std::nullopt);
  // Returns the approximate number of bytes that the daemon holds for the request's plan.
  size_t estimate_memory_usage(RequestId id) const;
  // Releases all of the request's slots and memory.
  void close_request(RequestId id);

  // Returns the process ids that the next `apply_sample` expects.
  std::set<pid_t> list_launchers_to_sample() const;
  void apply_sample(const HostSample& sample, Time now);

  const Budget& get_budget() const { return budget_; }
  void set_budget(const Budget& budget);
  // After this call, requests that have not started get no slot.
  void start_draining(Time deadline);
  // Whether every started request has finished or is paused, or the drain deadline has passed.
  bool is_drained(Time now) const;

  const Scheduler& get_scheduler() const { return scheduler_; }
  // A step that must run alone counts as holding the whole budget.
  Bytes get_held_memory() const {
    return scheduler_.get_held_memory() < kAllMemory ? scheduler_.get_held_memory() : budget_.limits.memory;
  }
  bool is_idle() const { return requests_.empty(); }
  // Returns the number of waiting steps for each reason.
  std::map<std::string, unsigned> count_wait_reasons() const;
  // If `viewer` is set, omits the labels and tool names of other users' requests.
  void fill_status(control::Status& status, std::optional<uid_t> viewer, Time now) const;

 private:
  using StepState = ScheduledPlan::StepState;
  using StepEvent = ScheduledPlan::StepEvent;

  // broker.cc. A handler that returns false has found a protocol violation.
  bool dispatch_message(Request& request, const ToDaemon& message, std::optional<OrReason<Plan>> expanded);
  bool handle_hello(Request& request, const Hello& hello);
  void handle_acquire(Request& request, const Acquire& message);
  void handle_finished(Request& request, const Finished& message);
  void record_command(Request& request, const Finished& message);
  void record_local_run(const Request& request, StepId id, const Usage& usage, bool succeeded);
  // Releases the request's command slot, or its plan with all steps.
  void release_resources(Request& request);
  // If `request` is the last child, the parent gets the slot back before it can be granted to another step.
  void detach_from_parent(Request& request);
  Request* find_request(std::optional<RequestId> id);
  bool is_blocked_by_drain(const Request& request) const { return drain_deadline_ && !request.has_started(); }
  Demand predict_command_demand(const Request& request) const;
  void grant_slots();
  void send_grant(const Grant& grant);

  // broker_steps.cc
  bool handle_expand(Request& request, const Expand& message, std::optional<OrReason<Plan>> expanded);
  bool resume_plan(Request& request, const Resumption& message);
  bool handle_step_ended(Request& request, const StepEnded& message);
  bool handle_step_returned(Request& request, const StepReturned& message);
  // Also removes the steps that are no longer required from the scheduler's queue.
  void enqueue_ready_steps(Request& request);

  // broker_monitoring.cc
  bool is_due_for_sampling(const Request& request) const;
  void update_memory_usage(Request& request, const HostSample::Launcher& launcher);
  void cancel_steps(const std::vector<Grant>& victims, const char* cause);

  // broker_status.cc
  const char* get_wait_reason(const Request& request, StepId step) const;

  Budget budget_;
  Scheduler scheduler_;
  ForeignLoad foreign_load_;
  Counters& counters_;
  History& history_;
  RequestObserver& observer_;
  std::optional<Time> drain_deadline_;
  std::map<RequestId, Request> requests_;
  uint64_t last_id_ = 0;
  uint64_t sample_count_ = 0;
};

}  // namespace archmux
