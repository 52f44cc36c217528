// The scheduler's tree, and its rules for memory.
#pragma once

#include <compare>

#include "scheduler/fit_queue.h"
#include "scheduler/scheduler.h"

namespace archmux {

// A queue's sort key: the lowest is served first. `sequence` is unique and breaks ties.
struct Rank {
  int64_t order = 0;
  uint64_t sequence = 0;
  auto operator<=>(const Rank&) const = default;
};

struct Scheduler::Step {
  Scope* request = nullptr;
  uint32_t id = 0;
  Demand demand;
  Rank rank;

  uint64_t start_sequence = 0;  // Zero while the step is queued.
  unsigned slots = 0;
  Bytes resident = 0;
  bool cancelled = false;
  Time cancelled_at;
  bool is_remote = false;
  // When the step was queued, or started remotely.
  Time state_entered_at;
  Duration work{};

  // Adds a running step to the totals of every enclosing scope if `sign` is 1, or subtracts it if `sign` is
  // -1.
  void update_scope_totals(int sign) const;
  bool is_paused() const;
  Scope& get_user() const;
  // Sets the step's contribution to the `work` of every enclosing scope.
  void set_work(Duration time);
  // Whether the step's request, build and resource group each have a free slot.
  bool has_slot_in_scopes() const;
};

struct Scheduler::Scope {
  // A child scope, or a step if the queue belongs to a request.
  struct Entry {
    Scope* child;
    Step* step;
  };

  // Reserves memory for the first step that does not fit. Other steps may start only if the reserved step
  // will fit beside them once the steps that started before the reservation have ended. This bounds its wait
  // and keeps the CPUs busy.
  struct Reservation {
    Step* step;
    uint64_t sequence;
    Bytes held_by_earlier;
  };

  Scope* parent = nullptr;
  uint64_t key = 0;
  Limits limits;
  std::map<uint64_t, std::unique_ptr<Scope>> children;
  FitQueue<Rank, Entry> queue;       // The entries that could start a step.
  std::optional<Rank> rank;          // In the parent's queue.
  uint64_t last_grant_sequence = 0;  // Or the sequence number of the scope's creation.

  // Totals over the running steps in this scope.
  unsigned slots = 0;
  Bytes held_memory = 0;
  Bytes unpaused_memory = 0;
  // These two totals exclude steps that are being cancelled.
  Bytes resident = 0;
  unsigned uncancelled_step_count = 0;
  std::optional<Reservation> reservation;

  // The expected local run time of the running and queued steps in this scope.
  Duration work{};

  // Only in a build scope: the number of queued steps that cannot run remotely.
  unsigned local_only_step_count = 0;

  // Only in a user scope: the queued steps that can run remotely, and the remote slots in use.
  std::map<Rank, Step*> hermetic_steps;
  unsigned remote_slots = 0;

  // Only in a request scope.
  WorkerPool pool;
  bool is_request = false;
  bool paused = false;
  Time opened_at;
  std::map<uint32_t, Step> steps;

  bool has_memory_limit() const { return limits.memory < kAllMemory; }
  // Returns the memory available to the reserved step. With nothing running, any step fits, so that none
  // starves.
  Bytes get_free_memory() const {
    return slots == 0 || !has_memory_limit() ? kAllMemory : limits.memory - held_memory;
  }
  // Returns the memory available to any other step.
  Bytes get_unreserved_memory() const;
  bool is_under_pressure() const;
  // Returns the highest-priority step in this scope that needs at most `memory` and fits every scope in
  // between, or null.
  Step* find_best_step(Bytes memory, int64_t MemoryRequirement::* kind) const;
};

}  // namespace archmux
