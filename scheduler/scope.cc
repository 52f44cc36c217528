#include "scheduler/scope.h"

namespace archmux {

void Scheduler::Step::update_scope_totals(int sign) const {
  if (start_sequence == 0 || is_remote) return;
  Bytes memory = sign * demand.memory;
  for (Scope* scope = request; scope != nullptr; scope = scope->parent) {
    scope->held_memory += memory;
    if (!cancelled) scope->resident += sign * resident;
    if (is_paused()) continue;
    scope->slots += sign * slots;
    scope->unpaused_memory += memory;
    if (!cancelled) scope->uncancelled_step_count += sign;
    if (scope->reservation && start_sequence < scope->reservation->sequence)
      scope->reservation->held_by_earlier += memory;
  }
}

void Scheduler::Step::set_work(Duration time) {
  for (Scope* scope = request; scope != nullptr; scope = scope->parent) scope->work += time - work;
  work = time;
}

bool Scheduler::Step::is_paused() const { return request->paused; }

Scheduler::Scope& Scheduler::Step::get_user() const { return *request->parent->parent->parent; }

bool Scheduler::Step::has_slot_in_scopes() const {
  for (const Scope* scope = request; scope->parent != nullptr; scope = scope->parent) {
    if (scope->slots >= scope->limits.slots) return false;
  }
  return true;
}

Bytes Scheduler::Scope::get_unreserved_memory() const {
  if (!reservation) return get_free_memory();
  return limits.memory - held_memory +
         std::min<Bytes>(0, reservation->held_by_earlier - reservation->step->demand.memory);
}

bool Scheduler::Scope::is_under_pressure() const {
  // The threshold of 90% leaves a margin for steps that are still growing. A single step may use all memory.
  return has_memory_limit() && held_memory > limits.memory && resident > limits.memory / 10 * 9 &&
         uncancelled_step_count > 1;
}

Scheduler::Step* Scheduler::Scope::find_best_step(Bytes memory, int64_t MemoryRequirement::* kind) const {
  const Entry* entry = queue.find_first_fit(memory, kind);
  if (entry == nullptr) return nullptr;
  return entry->child == nullptr
             ? entry->step
             : entry->child->find_best_step(std::min(memory, entry->child->get_unreserved_memory()), kind);
}

}  // namespace archmux
