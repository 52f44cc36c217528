#include "client/launcher/plan_state_machine.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <csignal>

#include "tests/unit/nvcc_listing.h"
#include "toolchains/nvcc/plan.h"

namespace archmux {
namespace {

using cache::StepReport;
using testing::ElementsAre;
using Status = PlanStateMachine::GrantStatus;

class PlanStateMachineTest : public testing::Test {
 protected:
  static Expand make_request() {
    Expand request;
    request.mutable_remote()->set_slots(4);
    return request;
  }

  static StepResult make_result(int status, StepReport::Outcome outcome = StepReport::RAN) {
    StepResult result;
    result.set_status(status);
    result.mutable_report()->set_outcome(outcome);
    return result;
  }

  PlanStateMachine::Action run_step(StepId step, StepResult result, uint64_t cpu_ms = 0) {
    Usage usage;
    usage.set_cpu_ms(cpu_ms);
    machine.transition(step, PlanStateMachine::Started{1});
    return machine.transition(step, PlanStateMachine::Exited{std::move(result), usage});
  }

  Status check_grant(StepId step, bool is_remote = false) const {
    Start grant;
    grant.set_step(step);
    grant.set_is_remote(is_remote);
    return machine.check_grant(grant);
  }

  StepId find_step(StepKind kind) const {
    return std::ranges::find(plan.steps(), kind, &Step::kind) - plan.steps().begin();
  }

  Plan plan = nvcc::make_plan(*nvcc::parse_listing(kNvccListing, "/t"), true);
  PlanStateMachine machine{plan, make_request()};
};

TEST_F(PlanStateMachineTest, AcceptsGrantsOnlyForReadySteps) {
  EXPECT_EQ(check_grant(0), Status::kAccepted);
  EXPECT_EQ(check_grant(0, true), Status::kNeedsSlot);
  EXPECT_EQ(check_grant(find_step(BUNDLE)), Status::kInvalid);
  EXPECT_EQ(check_grant(plan.steps_size()), Status::kInvalid);
  machine.transition(0, PlanStateMachine::Started{2});
  EXPECT_EQ(check_grant(0), Status::kInvalid);
  EXPECT_EQ(machine.count_used_slots(), 2);
  machine.transition(0, PlanStateMachine::Exited{make_result(1)});
  EXPECT_EQ(check_grant(1), Status::kObsolete);
  EXPECT_EQ(machine.count_used_slots(), 0);
}

TEST_F(PlanStateMachineTest, RequeuesACancelledStepWhateverItsResult) {
  EXPECT_TRUE(
      std::holds_alternative<std::monostate>(machine.transition(0, PlanStateMachine::CancelRequested{})));
  machine.transition(0, PlanStateMachine::Started{1});
  EXPECT_TRUE(std::holds_alternative<PlanStateMachine::Terminate>(
      machine.transition(0, PlanStateMachine::CancelRequested{})));
  EXPECT_TRUE(
      std::holds_alternative<std::monostate>(machine.transition(0, PlanStateMachine::CancelRequested{})));
  auto action = machine.transition(0, PlanStateMachine::Exited{make_result(0)});
  EXPECT_EQ(std::get<StepReturned::Cause>(action), StepReturned::CANCELLED);
  EXPECT_EQ(check_grant(0), Status::kAccepted);
}

TEST_F(PlanStateMachineTest, RetriesAKilledStepOnce) {
  EXPECT_EQ(std::get<StepReturned::Cause>(run_step(0, make_result(128 + SIGKILL))), StepReturned::KILLED);
  EXPECT_TRUE(std::holds_alternative<PlanStateMachine::Finish>(run_step(0, make_result(128 + SIGKILL))));
  EXPECT_EQ(machine.get_plan_state().state(0), PlanState::State::kFailed);
}

TEST_F(PlanStateMachineTest, RequeuesAStepWithoutAResult) {
  EXPECT_EQ(std::get<StepReturned::Cause>(run_step(0, make_result(0, StepReport::BUSY))),
            StepReturned::DUPLICATE);
  EXPECT_EQ(std::get<StepReturned::Cause>(run_step(0, make_result(0, StepReport::NEEDS_SLOT))),
            StepReturned::NEEDS_SLOT);
  EXPECT_EQ(machine.get_state(0).phase, StepState::Phase::kWaiting);
}

TEST_F(PlanStateMachineTest, LetsASuspendedStepContinueRemotely) {
  StepResult suspended = make_result(0, StepReport::SUSPENDED);
  suspended.set_checkpoint("state");
  EXPECT_EQ(std::get<StepReturned::Cause>(run_step(0, suspended, 30)), StepReturned::FRONTEND_FINISHED);
  EXPECT_EQ(machine.get_state(0).checkpoint, "state");
  EXPECT_EQ(check_grant(0, true), Status::kAccepted);
  run_step(0, make_result(0), 12);
  EXPECT_EQ(machine.get_state(0).usage.cpu_ms(), 42);
}

TEST_F(PlanStateMachineTest, AbandonsThePlanOnlyForARequiredStep) {
  StepResult aborted = make_result(1);
  aborted.set_abort_reason(SYSTEM_ERROR);
  EXPECT_EQ(std::get<SplitError>(run_step(0, aborted)).reason, SYSTEM_ERROR);
  EXPECT_EQ(std::get<SplitError>(run_step(0, make_result(0, StepReport::HIDDEN_FLAGS))).misprediction,
            Misprediction::kHostFlags);
  machine.transition(1, PlanStateMachine::Started{1});
  run_step(0, make_result(1));
  EXPECT_TRUE(std::holds_alternative<PlanStateMachine::Finish>(
      machine.transition(1, PlanStateMachine::Exited{aborted})));
  EXPECT_THAT(machine.list_reachable_results(), ElementsAre(testing::Key(0)));
}

TEST_F(PlanStateMachineTest, LeavesAFailedEarlyCompileToItsBindStep) {
  StepId early = find_step(EARLY_HOST);
  for (StepId step = 0; step < early; ++step) run_step(step, make_result(0));
  run_step(early, make_result(1));
  EXPECT_EQ(check_grant(early + 1), Status::kAccepted);
  EXPECT_EQ(machine.get_state(early).result.status(), 1);
  EXPECT_FALSE(machine.list_reachable_results().contains(early));
}

TEST_F(PlanStateMachineTest, DescribesItsProgressToANewDaemon) {
  run_step(0, make_result(0));
  machine.transition(1, PlanStateMachine::Started{3});
  run_step(2, make_result(1));
  Resumption resumption = machine.make_resumption();
  EXPECT_THAT(resumption.succeeded(), ElementsAre(0));
  EXPECT_THAT(resumption.failed(), ElementsAre(2));
  ASSERT_EQ(resumption.running_size(), 1);
  EXPECT_EQ(std::pair(resumption.running(0).step(), resumption.running(0).slots()), std::pair(1U, 3U));
}

RC_GTEST_FIXTURE_PROP(PlanStateMachineTest, FinishesEveryStepOnceInAnyOrderOfEvents, ()) {
  std::vector<int> finish_counts(plan.steps_size());
  for (;;) {
    std::vector<StepId> active_steps;
    for (StepId step = 0; step < finish_counts.size(); ++step) {
      if (check_grant(step) == Status::kAccepted || machine.get_state(step).slot_count != 0)
        active_steps.push_back(step);
    }
    if (active_steps.empty()) break;
    StepId step = *rc::gen::elementOf(active_steps);
    if (machine.get_state(step).slot_count == 0) {
      machine.transition(step, PlanStateMachine::Started{1});
      continue;
    }
    int event = *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(0, 4));
    if (event == 3) machine.transition(step, PlanStateMachine::CancelRequested{});
    auto action = machine.transition(
        step, PlanStateMachine::Exited{make_result(0, event == 2 ? StepReport::BUSY : StepReport::RAN)});
    finish_counts[step] += std::holds_alternative<PlanStateMachine::Finish>(action) ? 1 : 0;
  }
  RC_ASSERT(finish_counts == std::vector(plan.steps_size(), 1));
}

}  // namespace
}  // namespace archmux
