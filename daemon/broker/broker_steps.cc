// The broker's handling of a plan's steps.
#include "daemon/broker/broker.h"
#include "toolchains/expand.h"

namespace archmux {

bool Broker::handle_expand(Request& request, const Expand& message, std::optional<OrReason<Plan>> expanded) {
  if (!message.has_resumption() && !request.is_running_command()) return false;
  OrReason<Plan> plan = expanded ? std::move(*expanded) : expand_listing(message);
  if (!message.has_resumption()) {
    ToLauncher reply;
    plan ? reply.set_plan_digest(compute_plan_digest(*plan)) : reply.set_unsplit(plan.error());
    request.send(reply);
  }
  if (!plan) return !message.has_resumption();
  request.transition(Request::Event::kExpand);
  release_resources(request);
  request.plan.emplace(std::move(*plan), message.keep_going());
  request.plan->predict_demands(history_, request.subject);
  scheduler_.set_worker_pool(request.id, {std::min(message.remote().slots(), kMaxSlots),
                                          Duration(message.remote().round_trip_ms())});
  if (!resume_plan(request, message.resumption())) return false;
  enqueue_ready_steps(request);
  return true;
}

bool Broker::resume_plan(Request& request, const Resumption& message) {
  ScheduledPlan& plan = *request.plan;
  for (StepId step : message.succeeded()) {
    if (!plan.transition(step, StepEvent::kSucceed)) return false;
  }
  for (StepId step : message.failed()) {
    if (!plan.transition(step, StepEvent::kFail)) return false;
  }
  for (const Start& running : message.running()) {
    StepId step = running.step();
    if (!plan.transition(step, running.is_remote() ? StepEvent::kStartRemotely : StepEvent::kStartLocally))
      return false;
    scheduler_.add_running_step(request.id, step, plan.get_demand(step),
                                running.is_remote() ? 0 : std::max(running.slots(), 1U));
    observer_.on_step_ready(request, step);
    observer_.on_step_started(request, step);
    counters_.add("steps.declared");
  }
  return true;
}

bool Broker::handle_step_ended(Request& request, const StepEnded& message) {
  StepId step = message.step();
  if (!request.is_running(step)) return false;
  bool was_remote = request.is_remote(step);
  observer_.on_step_ended(request, step, message);
  request.plan->transition(step, message.succeeded() ? StepEvent::kSucceed : StepEvent::kFail);
  request.idle_timer = {};
  scheduler_.release_step(request.id, step);
  counters_.add(std::string("steps.") + get_outcome_name(message.cached(), true, was_remote));
  if (!message.cached() && !was_remote) record_local_run(request, step, message.usage(), message.succeeded());
  enqueue_ready_steps(request);
  return true;
}

bool Broker::handle_step_returned(Request& request, const StepReturned& message) {
  StepId step = message.step();
  if (!request.is_running(step)) return false;
  ScheduledPlan& plan = *request.plan;
  bool is_duplicate = message.cause() == StepReturned::DUPLICATE;
  if (request.is_remote(step) && !is_duplicate) {
    plan.set_hermetic(step, false);
    counters_.add("steps.returned_from_remote");
  }
  observer_.on_step_returned(request, step);
  plan.transition(step, is_duplicate ? StepEvent::kDefer : StepEvent::kRequeue);
  scheduler_.release_step(request.id, step);
  if (message.cause() == StepReturned::FRONTEND_FINISHED) plan.set_hermetic(step, true);
  if (message.cause() == StepReturned::NO_TOKEN) scheduler_.set_out_of_tokens(request.id, true);
  if (message.cause() == StepReturned::KILLED) {
    counters_.add("steps.retried_alone");
    plan.set_exclusive(step);
  }
  enqueue_ready_steps(request);
  return true;
}

void Broker::enqueue_ready_steps(Request& request) {
  ScheduledPlan& plan = *request.plan;
  const PlanState& plan_state = plan.get_plan_state();
  plan.predict_demands_if_due(history_, request.subject);
  for (StepId id = 0; id < plan_state.size(); ++id) {
    if (plan.get_state(id) == StepState::kPending && plan_state.is_ready(id)) {
      plan.transition(id, StepEvent::kEnqueue);
      scheduler_.enqueue_step(request.id, id, plan.get_demand(id));
      observer_.on_step_ready(request, id);
    }
    // The launcher cancels a running step itself, and the step keeps its slot until it has ended.
    if (!plan_state.is_required(id) && !plan.is_running(id)) scheduler_.release_step(request.id, id);
  }
}

}  // namespace archmux
