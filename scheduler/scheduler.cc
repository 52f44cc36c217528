#include "scheduler/scheduler.h"

#include <ranges>

#include "scheduler/scope.h"

namespace archmux {
namespace {

// A request overtakes one with a longer remaining path once it is older by this factor times the difference
// in path length.
constexpr int kAgingFactor = 10;

}  // namespace

std::vector<Duration> compute_remaining_paths(std::span<const Task> tasks) {
  std::vector<Duration> paths(tasks.size());
  for (size_t index = tasks.size(); index-- > 0;) {
    paths[index] += tasks[index].cost;
    for (uint32_t dependency : tasks[index].needs)
      paths[dependency] = std::max(paths[dependency], paths[index]);
  }
  return paths;
}

Scheduler::Scheduler(Limits host) : budget_(host), available_(host), host_(std::make_unique<Scope>()) {
  host_->limits = host;
}

Scheduler::~Scheduler() = default;

void Scheduler::open_request(RequestId request, const Origin& origin, Time now) {
  Scope* scope = host_.get();
  for (auto [key, limits] : {std::pair{origin.user, Limits{}},
                             {origin.resource_group, origin.resource_group_limits},
                             {origin.build, Limits{origin.job_limit}},
                             {static_cast<uint64_t>(request), Limits{}}}) {
    std::unique_ptr<Scope>& child = scope->children[key];
    if (!child) {
      child = std::make_unique<Scope>();
      child->parent = scope;
      child->key = key;
      child->limits = limits;
      child->last_grant_sequence = ++last_sequence_;
    }
    // One command's --threads raises the job limit of its whole build.
    child->limits.slots = std::max(child->limits.slots, limits.slots);
    scope = child.get();
  }
  scope->is_request = true;
  scope->opened_at = now;
  requests_[request] = scope;
  refresh_queues(*scope);
}

void Scheduler::close_request(RequestId request) {
  release_all_steps(request);
  for (Scope* scope = requests_.extract(request).mapped();
       scope->parent != nullptr && scope->children.empty();) {
    uint64_t key = scope->key;
    scope = scope->parent;
    scope->children.erase(key);
  }
}

Scheduler::Step* Scheduler::find_step(RequestId request, uint32_t step) const {
  auto& steps = get_request_scope(request).steps;
  auto found = steps.find(step);
  return found == steps.end() ? nullptr : &found->second;
}

Scheduler::Step& Scheduler::add_step(RequestId request, uint32_t id, const Demand& demand) {
  Scope& scope = get_request_scope(request);
  Step& step = scope.steps[id];
  step.request = &scope;
  step.id = id;
  step.demand = demand;
  auto share_state = fair_share_states_.find(step.get_user().key);
  Bytes limit = share_state != fair_share_states_.end() ? share_state->second.claim_limit.value_or(kAllMemory)
                                                        : kAllMemory;
  step.demand.memory = std::clamp<Bytes>(demand.memory, 1, limit);
  return step;
}

void Scheduler::enqueue_step(RequestId request, uint32_t id, const Demand& demand) {
  Step* existing = find_step(request, id);
  if (existing != nullptr && existing->start_sequence != 0) return;
  uint64_t sequence = existing != nullptr ? existing->rank.sequence : ++last_sequence_;
  if (existing != nullptr) dequeue_step(*existing);
  Step& step = add_step(request, id, demand);
  Duration opened_at = std::chrono::duration_cast<Duration>(step.request->opened_at.time_since_epoch());
  step.rank = {(opened_at - kAgingFactor * demand.remaining_path).count(), sequence};
  step.request->queue.insert(step.rank, {step.demand.memory, step.demand.memory}, {nullptr, &step});
  if (existing == nullptr) step.state_entered_at = sample_time_;
  step.set_work(demand.time);
  if (demand.may_run_remotely && step.request->pool.slots != 0) {
    step.get_user().hermetic_steps[step.rank] = &step;
    users_with_hermetic_steps_[step.get_user().key] = &step.get_user();
  } else {
    ++step.request->parent->local_only_step_count;
  }
  ++waiting_count_;
  refresh_queues(*step.request);
}

void Scheduler::add_running_step(RequestId request, uint32_t id, const Demand& demand, unsigned slots) {
  release_step(request, id);
  Step& step = add_step(request, id, demand);
  slots != 0 ? start_locally(step, std::min(slots, budget_.slots)) : start_remotely(step);
}

void Scheduler::release_step(RequestId request, uint32_t id) {
  Step* step = find_step(request, id);
  if (step == nullptr) return;
  if (step->start_sequence == 0) dequeue_step(*step);
  drop_reservations(*step);
  step->update_scope_totals(-1);
  step->set_work({});
  local_steps_.erase(step->start_sequence);
  step->get_user().remote_slots -= remote_steps_.erase(step->start_sequence);
  Scope& scope = *step->request;
  scope.steps.erase(id);
  refresh_queues(scope);
}

void Scheduler::release_all_steps(RequestId request) {
  for (auto& steps = get_request_scope(request).steps; !steps.empty();)
    release_step(request, steps.begin()->first);
}

void Scheduler::set_out_of_tokens(RequestId request, bool is_out_of_tokens) {
  Scope& scope = get_request_scope(request);
  scope.limits.slots = is_out_of_tokens ? std::max(scope.slots, 1U) : UINT_MAX;
  refresh_queues(scope);
}

void Scheduler::set_paused(RequestId request, bool paused) {
  Scope& scope = get_request_scope(request);
  if (scope.paused == paused) return;
  for (const Step& step : std::views::values(scope.steps)) {
    drop_reservations(step);
    step.update_scope_totals(-1);
  }
  scope.paused = paused;
  for (const Step& step : std::views::values(scope.steps)) step.update_scope_totals(1);
  refresh_queues(scope);
}

void Scheduler::set_budget(Limits budget) { budget_ = available_ = host_->limits = budget; }

void Scheduler::set_available(Limits available) {
  available_ = {std::min(available.slots, budget_.slots), std::min(available.memory, budget_.memory)};
  host_->limits.memory = available_.memory;
}

std::optional<Bytes> Scheduler::update_resident_memory(RequestId request, uint32_t id, Bytes resident) {
  Step* step = find_step(request, id);
  if (step == nullptr || step->start_sequence == 0 || step->is_remote) return std::nullopt;
  bool exceeds_estimate = resident > step->demand.memory;
  step->update_scope_totals(-1);
  step->resident = resident;
  // Add a margin, because the step is probably still growing.
  if (exceeds_estimate) step->demand.memory = resident + resident / 4;
  step->update_scope_totals(1);
  if (!exceeds_estimate) return std::nullopt;
  refresh_queues(*step->request);
  return step->demand.memory;
}

void Scheduler::dequeue_step(Step& step) {
  step.request->queue.erase(step.rank);
  Scope& user = step.get_user();
  if (user.hermetic_steps.erase(step.rank) == 0) --step.request->parent->local_only_step_count;
  if (user.hermetic_steps.empty()) users_with_hermetic_steps_.erase(user.key);
  --waiting_count_;
}

void Scheduler::start_locally(Step& step, unsigned slots) {
  step.start_sequence = ++last_sequence_;
  step.slots = slots;
  step.update_scope_totals(1);
  // On average, half of a running step's duration remains.
  step.set_work(step.demand.time / 2);
  local_steps_[step.start_sequence] = &step;
  peak_used_slots_ = std::max(peak_used_slots_, host_->slots);
  for (Scope* scope = step.request; scope != nullptr; scope = scope->parent)
    scope->last_grant_sequence = last_sequence_;
  refresh_queues(*step.request);
}

// Updates the position of `changed` and of each of its ancestors in the parent's queue.
void Scheduler::refresh_queues(Scope& changed) {
  for (Scope* scope = &changed; scope->parent != nullptr; scope = scope->parent) {
    if (auto rank = std::exchange(scope->rank, std::nullopt)) scope->parent->queue.erase(*rank);
    if (scope->queue.empty() || scope->paused || scope->slots >= scope->limits.slots) continue;
    if (scope->has_memory_limit())
      reserve_memory(*scope, *scope->find_best_step(kAllMemory, &MemoryRequirement::any_step));
    MemoryRequirement requirement = scope->queue.get_minimum_requirement();
    if (requirement.any_step > scope->get_unreserved_memory()) continue;
    if (requirement.first_step > scope->get_unreserved_memory() || (scope->is_request && scope->slots != 0))
      requirement.first_step = MemoryRequirement::kNever;
    scope->rank =
        scope->is_request ? scope->queue.get_first_key() : Rank{scope->slots, scope->last_grant_sequence};
    scope->parent->queue.insert(*scope->rank, requirement, {scope, nullptr});
  }
}

void Scheduler::reserve_memory(Scope& scope, Step& step) {
  if (scope.reservation || step.demand.memory <= scope.get_free_memory()) return;
  scope.reservation = {&step, ++last_sequence_, scope.unpaused_memory};
  reserving_scopes_[last_sequence_] = &scope;
}

void Scheduler::drop_reservations(const Step& step) {
  for (Scope* scope = step.request; scope != nullptr; scope = scope->parent) {
    if (!scope->reservation || scope->reservation->step != &step) continue;
    reserving_scopes_.erase(scope->reservation->sequence);
    scope->reservation.reset();
  }
}

Scheduler::Step* Scheduler::choose_step() {
  bool only_first_steps = host_->slots >= available_.slots;
  for (const Scope* reserving : std::views::values(reserving_scopes_)) {
    Step& step = *reserving->reservation->step;
    if (!step.has_slot_in_scopes() || (only_first_steps && step.request->slots != 0)) continue;
    const Scope* scope = step.request;
    while (scope != nullptr && step.demand.memory <= scope->get_free_memory()) scope = scope->parent;
    if (scope == nullptr) return &step;
    if (scope == host_.get()) reserve_memory(*host_, step);
  }
  auto kind = only_first_steps ? &MemoryRequirement::first_step : &MemoryRequirement::any_step;
  if (Step* best = host_->find_best_step(kAllMemory, kind)) reserve_memory(*host_, *best);
  return host_->find_best_step(host_->get_unreserved_memory(), kind);
}

unsigned Scheduler::compute_granted_slots(const Step& step) const {
  unsigned slots = 1 + std::min(step.demand.extra_slots, budget_.slots - 1);
  for (const Scope* scope = step.request; scope->parent != nullptr; scope = scope->parent) {
    slots = std::min(slots, scope->limits.slots - scope->slots);
  }

  return host_->slots >= available_.slots ? 1 : std::min(slots, available_.slots - host_->slots);
}

std::optional<Grant> Scheduler::grant_next_step() {
  Step* step = host_->slots < budget_.slots ? choose_step() : nullptr;
  if (step == nullptr) return grant_next_remote_step();
  if (should_yield_local_slot(*step)) return grant_remotely(*step);
  unsigned slots = compute_granted_slots(*step);
  dequeue_step(*step);
  drop_reservations(*step);
  start_locally(*step, slots);
  return Grant{RequestId{step->request->key}, step->id, slots};
}

Grant Scheduler::cancel_step(Step& step) {
  step.update_scope_totals(-1);
  step.cancelled = true;
  step.update_scope_totals(1);
  step.cancelled_at = sample_time_;
  return {RequestId{step.request->key}, step.id, step.slots};
}

std::vector<Grant> Scheduler::relieve_memory_pressure() {
  std::vector<Grant> victims;
  for (Step* step : std::views::values(std::views::reverse(local_steps_))) {
    const Scope* scope = step->request;
    while (scope != nullptr && !scope->is_under_pressure()) scope = scope->parent;
    if (scope == nullptr || step->cancelled || step->is_paused() || !step->demand.is_restartable) continue;
    victims.push_back(cancel_step(*step));
  }
  return victims;
}

WaitReason Scheduler::get_wait_reason(RequestId request, uint32_t id) const {
  const Step& step = *find_step(request, id);
  if (step.is_paused()) return WaitReason::kPaused;
  for (const Scope* scope : {step.request, step.request->parent}) {
    if (scope->slots >= scope->limits.slots) return WaitReason::kBuildLimit;
  }
  if (host_->slots >= budget_.slots || !step.has_slot_in_scopes()) return WaitReason::kSlot;
  if (host_->slots >= available_.slots && step.request->slots != 0) return WaitReason::kForeignLoad;
  for (const Scope* scope = step.request; scope != nullptr; scope = scope->parent) {
    if (step.demand.memory > scope->get_unreserved_memory()) return WaitReason::kMemory;
  }
  return WaitReason::kSlot;
}

unsigned Scheduler::get_used_slots() const { return host_->slots; }

Bytes Scheduler::get_held_memory() const { return host_->held_memory; }

}  // namespace archmux
