#include "scheduler/scheduler.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <random>

namespace archmux {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

// Wraps a scheduler, and encodes each grant as request * 100 + step.
class TestHost {
 public:
  explicit TestHost(Limits limits) : scheduler(limits) {}

  void add_request(unsigned request, const std::vector<Demand>& steps, const Origin& origin = {},
                   Duration now = {}) {
    scheduler.open_request(RequestId{request}, origin, Scheduler::Time(now));
    for (uint32_t step = 0; step < steps.size(); ++step)
      scheduler.enqueue_step(RequestId{request}, step, steps[step]);
  }

  std::vector<unsigned> collect_grants() {
    std::vector<unsigned> granted;
    while (auto grant = scheduler.grant_next_step())
      granted.push_back(static_cast<unsigned>(grant->request) * 100 + grant->step);
    return granted;
  }

  std::vector<unsigned> end_step(unsigned step) {
    scheduler.release_step(RequestId{step / 100}, step % 100);
    return collect_grants();
  }

  // Advances the clock by `time`. Returns the steps to cancel.
  std::vector<unsigned> advance_time(std::chrono::seconds time) {
    std::vector<unsigned> victims;
    for (auto end = clock + time; clock < end; clock += 200ms) {
      scheduler.set_time(clock);
      for (const Grant& victim : scheduler.enforce_fair_shares(true))
        victims.push_back(static_cast<unsigned>(victim.request) * 100 + victim.step);
    }
    return victims;
  }

  WaitReason get_wait_reason(unsigned step) const {
    return scheduler.get_wait_reason(RequestId{step / 100}, step % 100);
  }

  Scheduler scheduler;
  Scheduler::Time clock{1h};
};

const std::vector<Demand> kThreeSteps(3);

TEST(Scheduler, RemainingPathIsTheLongestDependencyChain) {
  Task tasks[] = {{1ms, {}}, {10ms, {0}}, {5ms, {0}}, {2ms, {1, 2}}};
  EXPECT_THAT(compute_remaining_paths(tasks), ElementsAre(13ms, 12ms, 7ms, 2ms));
}

TEST(Scheduler, LongestPathOfABuildGoesFirstUntilAnotherIsMuchOlder) {
  TestHost host({4});
  host.add_request(1, {{1s}});
  host.add_request(2, {{2s}, {9s}}, {}, 1s);
  host.add_request(3, {{9s}}, {}, 100s);
  EXPECT_THAT(host.collect_grants(), ElementsAre(201, 200, 100, 300));
}

TEST(Scheduler, SharesGoToUsersThenBuilds) {
  TestHost host({4});
  host.add_request(1, kThreeSteps, {.user = 1, .build = 1});
  host.add_request(2, kThreeSteps, {.user = 1, .build = 2});
  host.add_request(3, kThreeSteps, {.user = 2, .build = 1});
  EXPECT_THAT(host.collect_grants(), ElementsAre(100, 300, 200, 301));
}

TEST(FairShare, YoungestStepOfAUserWhoNeverFinishesIsCancelled) {
  TestHost host({3});
  host.add_request(1, kThreeSteps, {.user = 1});
  host.collect_grants();
  EXPECT_THAT(host.advance_time(1h), IsEmpty());
  host.add_request(2, kThreeSteps, {.user = 2});
  EXPECT_THAT(host.advance_time(19s), IsEmpty());
  EXPECT_THAT(host.advance_time(3s), ElementsAre(102));
  EXPECT_THAT(host.end_step(102), ElementsAre(200));
  EXPECT_THAT(host.advance_time(1h), IsEmpty());
  EXPECT_THAT(host.collect_grants(), IsEmpty());
}

TEST(FairShare, StepsOfAUserWhoIgnoresCancellationAreExempted) {
  TestHost host({4});
  host.add_request(1, {}, {.user = 1});
  for (uint32_t step = 0; step < 50; ++step) host.scheduler.add_running_step(RequestId{1}, step, {});
  host.add_request(2, kThreeSteps, {.user = 2});
  std::vector<unsigned> granted;
  for (int second = 0; second < 30; ++second) {
    host.advance_time(1s);
    std::ranges::copy(host.collect_grants(), std::back_inserter(granted));
  }
  EXPECT_THAT(granted, ElementsAre(200, 201));
}

TEST(FairShare, NonRestartableCommandIsExemptedAfterAMinute) {
  TestHost host({1});
  host.add_request(1, {{.is_restartable = false}}, {.user = 1});
  host.collect_grants();
  host.add_request(2, kThreeSteps, {.user = 2});
  EXPECT_THAT(host.advance_time(59s), IsEmpty());
  EXPECT_THAT(host.collect_grants(), IsEmpty());
  host.advance_time(2s);
  EXPECT_THAT(host.collect_grants(), ElementsAre(200));
}

TEST(FairShare, OnlyMemoryThatIsReallyUsedKeepsOthersWaiting) {
  for (Bytes resident : {10, 950}) {
    TestHost host({4, 1000});
    host.add_request(1, {{.memory = kAllMemory}, {.memory = kAllMemory}}, {.user = 1});
    host.collect_grants();
    host.scheduler.update_resident_memory(RequestId{1}, 0, resident);
    host.add_request(2, {{.memory = 200}}, {.user = 2});
    EXPECT_THAT(host.collect_grants(), IsEmpty());
    host.advance_time(21s);
    EXPECT_EQ(std::ranges::count(host.collect_grants(), 200), resident == 10 ? 1 : 0);
  }
}

TEST(FairShare, ExclusiveStepDoesNotStarve) {
  TestHost host({4, 1000});
  host.add_request(1, {{}}, {.user = 1});
  host.collect_grants();
  host.add_request(2, {{.memory = kAllMemory}}, {.user = 2});
  host.advance_time(9min);
  EXPECT_THAT(host.collect_grants(), IsEmpty());
  host.advance_time(2min);
  EXPECT_THAT(host.collect_grants(), ElementsAre(200));
}

TEST(RemotePool, TakesOnlyStepsThatWouldWaitLongerThanTheRoundTrip) {
  TestHost host({1});
  host.add_request(1, {});
  host.scheduler.set_worker_pool(RequestId{1}, {2, 500ms});
  auto enqueue_step = [&](uint32_t step, Duration time) {
    host.scheduler.enqueue_step(RequestId{1}, step, {.time = time, .may_run_remotely = true});
  };
  host.advance_time(1s);
  enqueue_step(0, 200ms);
  enqueue_step(1, 200ms);
  EXPECT_THAT(host.collect_grants(), ElementsAre(100));
  for (uint32_t step : {2, 3}) enqueue_step(step, 5s);
  EXPECT_THAT(host.collect_grants(), ElementsAre(101, 102));
  EXPECT_EQ(host.scheduler.get_used_slots(), 1);
  EXPECT_THAT(host.end_step(100), ElementsAre(103));
  host.advance_time(1min);
  EXPECT_THAT(host.scheduler.cancel_overdue_remote_steps(), IsEmpty());
  host.end_step(103);
  EXPECT_THAT(host.scheduler.cancel_overdue_remote_steps(), ElementsAre(Grant{RequestId{1}, 1, 0}));
}

TEST(RemotePool, LeavesTheLastSlotToALocalOnlyStep) {
  TestHost host({1});
  host.add_request(1, {{.remaining_path = 1s, .time = 1s}});
  host.scheduler.set_worker_pool(RequestId{1}, {2, 100ms});
  host.scheduler.enqueue_step(RequestId{1}, 1, {.remaining_path = 9s, .time = 9s, .may_run_remotely = true});
  EXPECT_EQ(host.scheduler.grant_next_step(), (Grant{RequestId{1}, 1, 0}));
  EXPECT_EQ(host.scheduler.grant_next_step(), (Grant{RequestId{1}, 0, 1}));
}

TEST(Scheduler, NewBuildGetsTheNextFreeSlot) {
  TestHost host({2});
  for (unsigned request = 1; request <= 1000; ++request) host.add_request(request, {{1h}});
  EXPECT_THAT(host.collect_grants(), ElementsAre(100, 200));
  host.add_request(2000, {{1ms}}, {.build = 1});
  EXPECT_THAT(host.end_step(100), ElementsAre(200000));
}

TEST(Scheduler, ForeignLoadNeverDelaysTheFirstStepOfARequest) {
  TestHost host({4});
  host.scheduler.set_available({1});
  host.add_request(1, kThreeSteps);
  host.add_request(2, kThreeSteps);
  EXPECT_THAT(host.collect_grants(), ElementsAre(100, 200));
  EXPECT_EQ(host.get_wait_reason(101), WaitReason::kForeignLoad);
}

TEST(Scheduler, JobLimitAndTokensAffectOnlyTheirOwnScope) {
  TestHost host({8});
  host.add_request(1, kThreeSteps, {.build = 1, .job_limit = 1});
  host.add_request(2, kThreeSteps, {.build = 2});
  host.scheduler.set_out_of_tokens(RequestId{2}, true);
  EXPECT_THAT(host.collect_grants(), ElementsAre(100, 200));
  EXPECT_EQ(host.get_wait_reason(101), WaitReason::kBuildLimit);
  host.scheduler.set_out_of_tokens(RequestId{2}, false);
  EXPECT_THAT(host.collect_grants(), ElementsAre(201, 202));
}

TEST(Scheduler, SmallStepsRunBesideALargeOneThatWaits) {
  TestHost host({8, 24});
  host.add_request(1, {{9s, 10}, {9s, 10}, {9s, 10}});
  host.add_request(2, std::vector<Demand>(9, {1s, 1}));
  EXPECT_THAT(host.collect_grants(), ElementsAre(100, 101, 200, 201, 202, 203));
  EXPECT_EQ(host.get_wait_reason(102), WaitReason::kMemory);
  EXPECT_THAT(host.end_step(100), ElementsAre(102));
}

TEST(Scheduler, StepLargerThanTheBudgetRunsAloneAndIsNotOvertaken) {
  TestHost host({8, 10});
  host.add_request(1, {{1s, 1}});
  EXPECT_THAT(host.collect_grants(), ElementsAre(100));
  host.add_request(2, {{9s, 50}, {1s, 1}});
  EXPECT_THAT(host.collect_grants(), IsEmpty());
  EXPECT_THAT(host.end_step(100), ElementsAre(200));
}

TEST(Scheduler, ExceededEstimateDelaysGrantsThenCancelsTheYoungestStep) {
  TestHost host({8, 100});
  host.add_request(1, std::vector<Demand>(3, {1s, 10}));
  EXPECT_EQ(host.collect_grants().size(), 3);
  EXPECT_TRUE(host.scheduler.update_resident_memory(RequestId{1}, 0, 70));
  host.add_request(2, {{1s, 1}});
  EXPECT_THAT(host.collect_grants(), IsEmpty());
  EXPECT_THAT(host.scheduler.relieve_memory_pressure(), IsEmpty());
  for (uint32_t step : {1, 2}) host.scheduler.update_resident_memory(RequestId{1}, step, 15);
  EXPECT_THAT(host.scheduler.relieve_memory_pressure(), ElementsAre(Grant{RequestId{1}, 2}));
  host.scheduler.update_resident_memory(RequestId{1}, 0, 500);
  EXPECT_THAT(host.scheduler.relieve_memory_pressure(), ElementsAre(Grant{RequestId{1}, 1}));
}

TEST(Scheduler, PausedRequestFreesItsSlotsAndKeepsItsMemory) {
  TestHost host({2, 10});
  host.add_request(1, {{1s, 4}, {1s, 4}, {1s, 1}});
  host.collect_grants();
  host.scheduler.set_paused(RequestId{1}, true);
  host.add_request(2, {{1s, 2}, {1s, 2}});
  EXPECT_THAT(host.collect_grants(), ElementsAre(200));
  EXPECT_EQ(host.get_wait_reason(201), WaitReason::kMemory);
  EXPECT_EQ(host.get_wait_reason(102), WaitReason::kPaused);
}

TEST(Scheduler, MultithreadedStepGetsTheFreeSlots) {
  TestHost host({4});
  host.add_request(1, {{}});
  host.collect_grants();
  host.add_request(2, {{.extra_slots = 7}});
  EXPECT_EQ(host.scheduler.grant_next_step(), (Grant{RequestId{2}, 0, 3}));
}

// Random requests on a random host, checked against a model that is independent of the scheduler.
class RandomWorkload {
 public:
  RandomWorkload(uint32_t seed, bool limit_memory)
      : random_(seed),
        host_{1 + pick_below(6), limit_memory ? Bytes{20} + pick_below(60) : kAllMemory},
        scheduler_(host_) {}

  void add_request() {
    RequestId id{++last_id_};
    Origin origin{.user = pick_below(2), .resource_group = pick_below(2), .build = pick_below(3)};
    if (origin.resource_group != 0)
      origin.resource_group_limits = {2, host_.memory < kAllMemory ? 30 : kAllMemory};
    if (origin.build != 0) origin.job_limit = origin.build;
    scheduler_.open_request(id, origin, now_);
    for (uint32_t step = 0, count = 1 + pick_below(4); step < count; ++step) {
      Demand demand{Duration(pick_below(5)), pick_below(8) == 0 ? 1 + pick_below(90) : 1 + pick_below(8),
                    pick_below(8) == 0 ? 2U : 0U};
      scheduler_.enqueue_step(id, step, demand);
      steps_[{id, step}] = {origin, demand.memory};
    }
  }

  void end_oldest_or_any(bool oldest) {
    if (running_.empty()) return;
    auto finished = running_.begin() + (oldest ? 0 : pick_below(running_.size()));
    auto [request, step] = *finished;
    running_.erase(finished);
    steps_.erase({request, step});
    scheduler_.release_step(request, step);
    auto next = steps_.lower_bound({request, 0});
    if (next == steps_.end() || next->first.first != request) scheduler_.close_request(request);
  }

  void grant_and_check() {
    now_ += 1ms;
    record_memory_shortages();
    while (auto grant = scheduler_.grant_next_step()) {
      ModelStep& step = steps_.at({grant->request, grant->step});
      RC_ASSERT(step.slots == 0U);
      RC_ASSERT(can_fit(step, grant->slots));
      step.slots = grant->slots;
      running_.emplace_back(grant->request, grant->step);
      record_memory_shortages();
    }
    RC_ASSERT(steps_.empty() || !running_.empty());
    RC_ASSERT(scheduler_.get_waiting_count() == steps_.size() - running_.size());
    // Only a step that has lacked memory may keep a slot idle.
    bool any_lacked_memory = std::ranges::any_of(
        steps_, [](auto& entry) { return entry.second.slots == 0 && entry.second.lacked_memory; });
    for (const auto& [key, step] : steps_)
      RC_ASSERT(step.slots != 0 || any_lacked_memory || !can_fit(step, 1));
  }

  unsigned pick_below(size_t limit) { return random_() % limit; }
  size_t size() const { return steps_.size(); }
  uint64_t get_oldest_id() const {
    return steps_.empty() ? last_id_ + 1 : static_cast<uint64_t>(steps_.begin()->first.first);
  }
  const Scheduler& get_scheduler() const { return scheduler_; }

 private:
  struct ModelStep {
    Origin origin;
    Bytes memory = 0;
    unsigned slots = 0;
    bool lacked_memory = false;
  };

  void record_memory_shortages() {
    for (auto& [key, step] : steps_) step.lacked_memory |= !can_fit(step, 0);
  }

  // If `slots` is zero, checks only memory.
  bool can_fit(const ModelStep& candidate, unsigned slots) const {
    const Origin& own = candidate.origin;
    Limits limits[] = {host_, own.resource_group_limits, {own.job_limit}};
    for (int depth = 0; depth < 3; ++depth) {
      Limits used{0, 0};
      for (const auto& key : running_) {
        const ModelStep& other = steps_.at(key);
        bool shares_resource_group =
            other.origin.user == own.user && other.origin.resource_group == own.resource_group;
        if (depth > 0 && (!shares_resource_group || (depth > 1 && other.origin.build != own.build))) continue;
        used = {used.slots + other.slots, used.memory + other.memory};
      }
      if (used.slots + slots > limits[depth].slots) return false;
      if (used.slots != 0 && used.memory + candidate.memory > limits[depth].memory) return false;
    }
    return true;
  }

  std::mt19937 random_;
  Limits host_;
  Scheduler scheduler_;
  Scheduler::Time now_;
  uint64_t last_id_ = 0;
  std::map<std::pair<RequestId, uint32_t>, ModelStep> steps_;
  std::vector<std::pair<RequestId, uint32_t>> running_;
};

RC_GTEST_PROP(Scheduler, RespectsEveryLimitWastesNoSlotAndLeaksNothing, (uint32_t seed, bool limit_memory)) {
  RandomWorkload workload(seed, limit_memory);
  for (int event = 0; event < 60 || workload.size() != 0; ++event) {
    event < 60 && workload.pick_below(3) == 0 ? workload.add_request() : workload.end_oldest_or_any(false);
    workload.grant_and_check();
  }
  RC_ASSERT(workload.get_scheduler().get_used_slots() == 0U);
  RC_ASSERT(workload.get_scheduler().get_held_memory() == 0);
}

RC_GTEST_PROP(Scheduler, NothingStarvesWhileRequestsKeepComing, (uint32_t seed)) {
  RandomWorkload workload(seed, true);
  for (int event = 0; workload.get_oldest_id() <= 20; ++event) {
    RC_ASSERT(event < 1000);
    while (workload.size() < 20) workload.add_request();
    workload.grant_and_check();
    workload.end_oldest_or_any(true);
  }
}

}  // namespace
}  // namespace archmux
