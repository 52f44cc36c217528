// Enforces fair shares against a user whose steps never end, or who claims memory without using it. Between
// other users, the order of grants is sufficient.
#include <algorithm>
#include <ranges>

#include "scheduler/scope.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

// How long a user waits below their share before other users' steps are cancelled or their claims capped.
constexpr auto kPreemptionTimeout = 20s;
// How long until a step that cannot be cancelled is exempted from the budget, which oversubscribes the host.
constexpr auto kExemptionTimeout = 60s;
// How long until all steps that ran throughout are exempted. Otherwise a step that must run alone could
// starve.
constexpr auto kStarvationTimeout = 10min;
constexpr auto kCancellationTimeout = 5s;
constexpr auto kPenaltyPeriod = 10min;

}  // namespace

// One pass over all users. A user is starved while they have queued steps and fewer slots than their share.
class Scheduler::FairShareEnforcer {
 public:
  FairShareEnforcer(Scheduler& scheduler, Time now)
      : scheduler_(scheduler), host_(*scheduler.host_), now_(now), slots_(scheduler.budget_.slots) {
    for (const auto& user : std::views::values(host_.children)) {
      if (user->held_memory != 0 || !user->queue.empty()) users_.push_back(user.get());
    }
  }

  std::vector<Grant> enforce_shares(Time::duration elapsed, bool is_memory_visible) {
    std::vector<const Scope*> starved = update_share_states();
    for (const Scope* user : users_) {
      bool keeps_others_waiting =
          host_.slots < slots_ && starved.size() > (std::ranges::count(starved, user) != 0 ? 1 : 0);
      if (is_memory_visible && keeps_others_waiting) check_memory_claims(*user, elapsed);
    }
    for (const Scope* user : starved) {
      const FairShareState& share_state = get_share_state(*user);
      Time::duration waited = now_ - *share_state.starved_since;
      if (waited >= kStarvationTimeout) exempt_steps_before(share_state.starved_sequence, *user);
      if (waited < kPreemptionTimeout) continue;
      if (auto victims = preempt_steps(*user, waited); !victims.empty()) return victims;
    }
    return {};
  }

 private:
  FairShareState& get_share_state(const Scope& user) const { return scheduler_.fair_share_states_[user.key]; }
  size_t get_fair_slots() const { return std::max<size_t>(slots_ / users_.size(), 1); }

  // A wait that foreign load causes is not starvation.
  bool is_starved(const Scope& user) const {
    bool is_foreign_load = host_.slots < slots_ && host_.slots >= scheduler_.available_.slots &&
                           user.queue.get_minimum_requirement().first_step == MemoryRequirement::kNever;
    return users_.size() > 1 && !user.queue.empty() && user.slots < get_fair_slots() && !is_foreign_load;
  }

  // Returns the starved users.
  std::vector<const Scope*> update_share_states() {
    for (auto& [key, share_state] : scheduler_.fair_share_states_) {
      auto user = host_.children.find(key);
      if (user == host_.children.end() || !is_starved(*user->second)) share_state.starved_since.reset();
      if (users_.size() < 2) share_state.claim_limit.reset();
    }
    std::erase_if(scheduler_.fair_share_states_, [&](const auto& entry) {
      return !entry.second.starved_since && now_ - entry.second.last_violation >= kPenaltyPeriod;
    });
    std::vector<const Scope*> starved;
    for (Scope* user : users_) {
      if (!is_starved(*user)) continue;
      FairShareState& share_state = get_share_state(*user);
      if (!share_state.starved_since) share_state.starved_sequence = scheduler_.last_sequence_;
      share_state.starved_since = share_state.starved_since.value_or(now_);
      starved.push_back(user);
    }
    return starved;
  }

  // Frees a slot for `starved`. Cancels the youngest steps first, which loses the least work.
  std::vector<Grant> preempt_steps(const Scope& starved, Time::duration waited) {
    std::vector<Grant> victims;
    std::map<const Scope*, unsigned> slots_being_freed;
    for (Step* step : std::views::values(std::views::reverse(scheduler_.local_steps_))) {
      if (host_.slots - slots_being_freed[&host_] < slots_) break;
      Scope& user = step->get_user();
      unsigned remaining_slots = user.slots - slots_being_freed[&user];
      if (&user == &starved || step->slots == 0 || step->is_paused() ||
          remaining_slots * users_.size() <= slots_)
        continue;
      FairShareState& share_state = get_share_state(user);
      if (step->cancelled && now_ - step->cancelled_at >= kCancellationTimeout) {
        share_state.ignores_cancels = true;
        share_state.last_violation = now_;
      }
      // A user who fell below their own share would preempt the slot back.
      if (share_state.ignores_cancels || !step->demand.is_restartable ||
          remaining_slots <= get_fair_slots()) {
        if (share_state.ignores_cancels || waited >= kExemptionTimeout) exempt_step(*step);
      } else if (starved.queue.get_minimum_requirement().any_step <=
                 host_.get_free_memory() + step->demand.memory) {
        if (!step->cancelled) victims.push_back(scheduler_.cancel_step(*step));
        for (const Scope* scope : {&host_, &user}) slots_being_freed[scope] += step->slots;
      }
    }
    return victims;
  }

  void exempt_steps_before(uint64_t sequence, const Scope& starved) {
    for (auto [start_sequence, step] : scheduler_.local_steps_) {
      if (start_sequence <= sequence && &step->get_user() != &starved) exempt_step(*step);
    }
  }

  void check_memory_claims(const Scope& user, Time::duration elapsed) {
    Bytes fair = scheduler_.budget_.memory / std::ssize(users_);
    const Step* reserved = host_.reservation ? host_.reservation->step : nullptr;
    Bytes claimed = user.held_memory +
                    (reserved != nullptr && &reserved->get_user() == &user ? reserved->demand.memory : 0);
    FairShareState& share_state = get_share_state(user);
    // The user really uses the memory.
    if (user.resident > fair) {
      share_state.overclaim_time = {};
      share_state.claim_limit.reset();
    }
    if (user.held_memory == 0 || claimed <= fair || user.resident >= fair / 2) return;
    share_state.last_violation = now_;
    share_state.overclaim_time += elapsed;
    if (share_state.overclaim_time < kPreemptionTimeout) return;
    share_state.claim_limit = std::max<Bytes>(scheduler_.budget_.memory / slots_, 1);
    for (auto [id, request] : scheduler_.requests_) {
      for (Step& step : std::views::values(request->steps)) {
        if (&step.get_user() != &user) break;
        scheduler_.drop_reservations(step);
        step.start_sequence != 0 ? shrink_step(step, step.slots, *share_state.claim_limit)
                                 : scheduler_.enqueue_step(id, step.id, Demand(step.demand));
      }
    }
  }

  // The step keeps running, but holds no slot, and only the memory that it really uses.
  void exempt_step(Step& step) { shrink_step(step, 0, 1); }

  void shrink_step(Step& step, unsigned slots, Bytes memory) {
    step.update_scope_totals(-1);
    step.slots = slots;
    step.demand.memory = std::min(step.demand.memory, std::max(memory, step.resident + step.resident / 4));
    step.update_scope_totals(1);
    scheduler_.refresh_queues(*step.request);
  }

  Scheduler& scheduler_;
  Scope& host_;
  Time now_;
  unsigned slots_;
  // The users with running or queued steps.
  std::vector<Scope*> users_;
};

void Scheduler::set_time(Time now) {
  sample_interval_ = std::min<Time::duration>(now - std::exchange(sample_time_, now), 1s);
}

std::vector<Grant> Scheduler::enforce_fair_shares(bool is_memory_visible) {
  return FairShareEnforcer(*this, sample_time_).enforce_shares(sample_interval_, is_memory_visible);
}

}  // namespace archmux
