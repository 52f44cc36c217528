// Decides which step starts next. It is pure and passive: callers supply events and the time, and receive
// grants.
//
// Steps belong to a tree of scopes: host, user, resource group, build, request. A free slot goes to the user,
// then the resource group, then the build with the fewest running steps, and within that build to the step
// with the longest remaining path. docs/budget.md has the rules. A decision takes logarithmic time.
#pragma once

#include <chrono>
#include <climits>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace archmux {

enum class RequestId : uint64_t {};

using Duration = std::chrono::milliseconds;
using Bytes = int64_t;

// As a limit, this means unlimited. As a step's memory, it exceeds every limit, so the step runs alone.
inline constexpr Bytes kAllMemory = Bytes{1} << 48;

struct Task {
  Duration cost;
  std::vector<uint32_t> needs;  // Indices of earlier tasks.
};

// Returns, for each of `tasks`, the duration of the longest dependency chain that starts with it.
std::vector<Duration> compute_remaining_paths(std::span<const Task> tasks);

struct Limits {
  unsigned slots = UINT_MAX;
  Bytes memory = kAllMemory;
};

// The scopes that a request belongs to. A key must be unique only within its parent scope.
struct Origin {
  uint64_t user = 0;
  // A container or CPU set with limits of its own.
  uint64_t resource_group = 0;
  Limits resource_group_limits;
  uint64_t build = 0;
  unsigned job_limit = UINT_MAX;
};

struct Demand {
  Duration remaining_path{};
  Bytes memory = 1;
  // The step gets as many of these additional slots as are free when it starts.
  unsigned extra_slots = 0;

  bool is_restartable = true;
  // The step's predicted duration, used to estimate how long other steps will wait.
  Duration time{};
  bool may_run_remotely = false;
};

// A pool of remote workers. All requests of a user share `slots`.
struct WorkerPool {
  unsigned slots = 0;
  Duration round_trip_latency{};
};

struct Grant {
  RequestId request;
  uint32_t step;
  unsigned slots = 1;  // Zero on a remote worker.
  bool operator==(const Grant&) const = default;
};

enum class WaitReason { kSlot, kBuildLimit, kMemory, kForeignLoad, kPaused };

class Scheduler {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit Scheduler(Limits host);
  ~Scheduler();

  void open_request(RequestId request, const Origin& origin, Time now);
  void close_request(RequestId request);

  // Queues a ready step. For a queued step this updates `demand`, and for a running step it does nothing.
  void enqueue_step(RequestId request, uint32_t step, const Demand& demand);
  // Adds a step that is already running, even if it exceeds a limit. If `slots` is zero, it runs remotely.
  void add_running_step(RequestId request, uint32_t step, const Demand& demand, unsigned slots = 1);
  // Removes a queued or running step, and frees its slots and memory.
  void release_step(RequestId request, uint32_t step);
  void release_all_steps(RequestId request);

  // While it is out of jobserver tokens, `request` is limited to its current slot count, or to one if that is
  // zero.
  void set_out_of_tokens(RequestId request, bool is_out_of_tokens);
  // A paused request holds its memory but no slot, and starts nothing.
  void set_paused(RequestId request, bool paused);
  // Running steps continue, even if they exceed the new `budget`.
  void set_budget(Limits budget);
  // Sets the part of the host that other programs leave free. Foreign load never delays a request's first
  // step.
  void set_available(Limits available);
  // Records a running step's `resident` memory. If that exceeds the step's estimate, raises the estimate and
  // returns it.
  std::optional<Bytes> update_resident_memory(RequestId request, uint32_t step, Bytes resident);

  void set_worker_pool(RequestId request, const WorkerPool& pool);

  // Starts the highest-priority step that can run locally, or else remotely a step whose expected wait
  // exceeds the round-trip latency. Returns nullopt if no step can start.
  std::optional<Grant> grant_next_step();
  // Returns the running steps to cancel, youngest first, so that memory does not run out. Each is returned
  // once.
  std::vector<Grant> relieve_memory_pressure();

  // Sets the time for subsequent cancellations and remote starts. Call it several times a second.
  void set_time(Time now);

  // Returns the steps to cancel for users who have long been below their fair share. Memory estimates are
  // checked against resident memory only if `is_memory_visible`. Call it after each `set_time`.
  std::vector<Grant> enforce_fair_shares(bool is_memory_visible);

  // Returns the remote steps to cancel because they are overdue and a local slot is free.
  std::vector<Grant> cancel_overdue_remote_steps();

  // `step` must be queued.
  WaitReason get_wait_reason(RequestId request, uint32_t step) const;
  const Limits& get_budget() const { return budget_; }
  const Limits& get_available() const { return available_; }
  unsigned get_foreign_slots() const { return budget_.slots - available_.slots; }
  unsigned get_used_slots() const;
  size_t get_remote_step_count() const { return remote_steps_.size(); }
  Bytes get_held_memory() const;
  unsigned get_peak_used_slots() const { return peak_used_slots_; }
  unsigned get_waiting_count() const { return waiting_count_; }

 private:
  struct Scope;
  struct Step;
  class FairShareEnforcer;

  // A user's starvation and violations. It outlives the user's requests, so that reconnecting does not reset
  // it.
  struct FairShareState {
    // The time and the sequence number at which the user began to wait below their fair share.
    std::optional<Time> starved_since;
    uint64_t starved_sequence = 0;
    // How long other users have waited for memory that this user held and did not use.
    Time::duration overclaim_time{};
    // If set, caps the memory that each of the user's steps holds, unless its resident memory is larger.
    std::optional<Bytes> claim_limit;
    bool ignores_cancels = false;
    Time last_violation;
  };

  Scope& get_request_scope(RequestId request) const { return *requests_.at(request); }
  Step* find_step(RequestId request, uint32_t step) const;
  Step& add_step(RequestId request, uint32_t step, const Demand& demand);
  void dequeue_step(Step& step);
  Grant cancel_step(Step& step);
  void start_locally(Step& step, unsigned slots);
  void refresh_queues(Scope& changed);
  void reserve_memory(Scope& scope, Step& step);
  void drop_reservations(const Step& step);
  Step* choose_step();
  std::optional<Grant> grant_next_remote_step();
  bool is_worth_running_remotely(const Step& step) const;
  bool should_yield_local_slot(const Step& step) const;
  Grant grant_remotely(Step& step);
  void start_remotely(Step& step);
  Duration estimate_wait(const Step& step) const;
  unsigned compute_granted_slots(const Step& step) const;

  Limits budget_;
  Limits available_;
  std::unique_ptr<Scope> host_;
  std::map<RequestId, Scope*> requests_;
  std::map<uint64_t, Step*> local_steps_;                 // By start sequence number.
  std::map<uint64_t, Step*> remote_steps_;                // By start sequence number.
  std::map<uint64_t, Scope*> users_with_hermetic_steps_;  // By user key. Only queued steps count.
  std::map<uint64_t, Scope*> reserving_scopes_;           // By the reservation's sequence number.
  std::map<uint64_t, FairShareState> fair_share_states_;  // By user.
  Time sample_time_;
  Time::duration sample_interval_{};
  uint64_t last_sequence_ = 0;
  unsigned waiting_count_ = 0;
  unsigned peak_used_slots_ = 0;
};

}  // namespace archmux
