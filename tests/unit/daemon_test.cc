#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <filesystem>
#include <fstream>

#include "client/launcher/build.h"
#include "daemon/broker/broker.h"
#include "daemon/storage/journal.h"
#include "daemon/telemetry/metrics.h"
#include "proto/base/strings.h"
#include "proto/control.pb.h"
#include "proto/framing.h"
#include "proto/plan_state.h"
#include "tests/unit/nvcc_listing.h"
#include "toolchains/expand.h"

namespace archmux {
namespace {

namespace fs = std::filesystem;

struct TestDaemon {
  explicit TestDaemon(unsigned slots) : broker({.limits = {slots}}, counters, history, observer) {}

  Counters counters{":memory:"};
  History history{":memory:"};
  RequestObserver observer;
  Broker broker;
};

class FakeLauncher {
 public:
  explicit FakeLauncher(Broker& broker, uid_t user = 0, const Resumption* resumption = nullptr)
      : broker_(broker), id_(broker.open_request({.uid = user}, {}, [this](const ToLauncher& reply) {
          if (reply.has_start()) running.push_back(reply.start().step());
        })) {
    ToDaemon message;
    message.mutable_hello()->set_protocol(kProtocol);
    message.mutable_hello()->set_label("nvcc k.cu");
    broker_.handle_message(id_, message);
    message.mutable_acquire();
    if (resumption == nullptr) broker_.handle_message(id_, message);
    message.mutable_expand()->set_listing(kNvccListing);
    message.mutable_expand()->set_scratch("/t");
    if (resumption != nullptr) *message.mutable_expand()->mutable_resumption() = *resumption;
    is_accepted = broker_.handle_message(id_, message);
  }

  bool end_step(StepId step) {
    ToDaemon message;
    message.mutable_step_ended()->set_step(step);
    message.mutable_step_ended()->set_succeeded(true);
    return broker_.handle_message(id_, message);
  }

  std::vector<StepId> running;
  bool is_accepted = false;

 private:
  Broker& broker_;
  RequestId id_;
};

TEST(Broker, CountsDeclaredStepsEvenAboveTheBudget) {
  TestDaemon daemon(1);
  Resumption resumption;
  resumption.add_succeeded(0);
  for (StepId step : {1, 2}) resumption.add_running()->set_step(step);
  FakeLauncher launcher(daemon.broker, 0, &resumption);
  EXPECT_EQ(daemon.broker.get_scheduler().get_used_slots(), 2);
  EXPECT_TRUE(launcher.end_step(1));
  EXPECT_TRUE(launcher.running.empty());
  EXPECT_TRUE(launcher.end_step(2));
  EXPECT_EQ(launcher.running, std::vector<StepId>{4});
  resumption.add_failed(99);
  EXPECT_FALSE(FakeLauncher(daemon.broker, 0, &resumption).is_accepted);
}

TEST(Broker, RejectsTheEndOfAStepThatWasNotGranted) {
  TestDaemon daemon(1);
  FakeLauncher launcher(daemon.broker);
  EXPECT_FALSE(launcher.end_step(9));
  EXPECT_FALSE(launcher.end_step(99));
}

TEST(Request, AcceptsOnlyTheEventsOfItsState) {
  using enum Request::Event;
  Request request;
  EXPECT_FALSE(request.transition(kAcquire));
  EXPECT_TRUE(request.transition(kRegister));
  EXPECT_FALSE(request.transition(kRegister));
  EXPECT_FALSE(request.transition(kGrant));
  EXPECT_TRUE(request.transition(kAcquire));
  EXPECT_FALSE(request.has_started());
  EXPECT_TRUE(request.transition(kGrant));
  EXPECT_TRUE(request.transition(kTransferSlot));
  EXPECT_FALSE(request.transition(kTransferSlot));
  EXPECT_TRUE(request.transition(kReclaimSlot));
  EXPECT_TRUE(request.transition(kExpand));
  EXPECT_FALSE(request.transition(kTransferSlot));
  EXPECT_TRUE(request.transition(kAcquire));
  EXPECT_TRUE(request.has_started());
  EXPECT_TRUE(request.transition(kFinish));
  EXPECT_FALSE(request.transition(kAcquire));
}

TEST(ScheduledPlan, DeferredStepIsEnqueuedOnlyAfterARequeue) {
  using enum ScheduledPlan::StepEvent;
  Plan steps;
  steps.add_steps();
  steps.add_steps()->add_needs(0);
  ScheduledPlan plan(steps, false);
  for (auto event : {kEnqueue, kStartLocally, kDefer}) EXPECT_TRUE(plan.transition(0, event));
  EXPECT_FALSE(plan.transition(0, kEnqueue));
  EXPECT_TRUE(plan.requeue_steps(ScheduledPlan::StepState::kDeferred));
  for (auto event : {kEnqueue, kStartRemotely}) EXPECT_TRUE(plan.transition(0, event));
  EXPECT_FALSE(plan.has_running_local_step());
  EXPECT_FALSE(plan.get_plan_state().is_ready(1));
  EXPECT_TRUE(plan.transition(0, kSucceed));
  EXPECT_TRUE(plan.get_plan_state().is_ready(1));
  EXPECT_FALSE(plan.transition(0, kRequeue));
  EXPECT_FALSE(plan.transition(2, kEnqueue));
}

TEST(PlanDigest, ChangesWithAnyModificationOfThePlan) {
  Expand request;
  request.set_listing(kNvccListing);
  request.set_scratch("/t");
  Plan original = expand_listing(request).value();
  EXPECT_EQ(compute_plan_digest(expand_listing(request).value()), compute_plan_digest(original));
  std::vector<Plan> plans(7, original);
  plans[1].mutable_steps(0)->set_tool("touch planted");
  plans[2].mutable_steps(0)->add_outputs("planted");
  plans[3].mutable_steps(0)->set_line(99);
  plans[4].mutable_steps(0)->add_rewrites(TELL_SLOTS);
  plans[5].add_steps()->set_tool("sh");
  plans[6].mutable_steps()->RemoveLast();
  std::set<uint64_t> digests;
  for (const Plan& plan : plans) digests.insert(compute_plan_digest(plan));
  EXPECT_EQ(digests.size(), plans.size());
}

TEST(Broker, HidesLabelsFromOtherUsers) {
  TestDaemon daemon(1);
  FakeLauncher launcher(daemon.broker, 1000);
  for (auto [viewer, label] : {std::pair{1000, "nvcc k.cu"}, {1001, ""}}) {
    control::Status status;
    daemon.broker.fill_status(status, viewer, {});
    EXPECT_EQ(status.requests(0).label(), label);
  }
}

class DaemonFiles : public testing::Test {
 protected:
  void write_text_file(const std::string& name, const std::string& text) const {
    fs::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text;
  }

  void SetUp() override { fs::create_directories(root); }
  void TearDown() override { fs::remove_all(root); }

  fs::path root = fs::path(testing::TempDir()) / ("archmux-unit-" + std::to_string(::getpid()));
};

TEST_F(DaemonFiles, CountersOfTwoDaemonsAddUp) {
  Counters one(root / "state");
  Counters other(root / "state");
  for (Counters* counters : {&one, &other}) {
    counters->add("steps.run", 2);
    counters->save();
  }
  EXPECT_EQ(Counters(root / "state").read()["steps.run"], 4);
}

ResourceLimits get_limits_under(const ControlGroups& groups) {
  ResourceLimits resource_limits;
  resource_limits.set_cpus(16);
  resource_limits.set_memory(9000);
  groups.apply_limits(resource_limits);
  return resource_limits;
}

TEST_F(DaemonFiles, CgroupV2LimitIsTheMinimumOverAncestors) {
  write_text_file("a/cpu.max", "250000 100000\n");
  write_text_file("a/b/cpu.max", "max 100000\n");
  write_text_file("a/memory.max", "max\n");
  write_text_file("a/b/memory.max", "8000\n");
  write_text_file("a/b/memory.high", "5000\n");
  write_text_file("a/b/memory.current", "4000\n");
  write_text_file("a/b/memory.stat", "anon 3000\ninactive_file 600\nslab_reclaimable 100\nactive_file 200\n");
  ControlGroups groups("0::/a/b\n", root);
  EXPECT_EQ(get_limits_under(groups).cpus(), 3);
  EXPECT_EQ(get_limits_under(groups).memory(), 5000);
  EXPECT_EQ(groups.get_available_memory(9000), 1900);
}

TEST_F(DaemonFiles, CgroupV1LimitsAreFoundInAContainer) {
  write_text_file("cpu/a/cpu.cfs_quota_us", "400000\n");
  write_text_file("cpu/a/cpu.cfs_period_us", "100000\n");
  write_text_file("cpu/cpu.cfs_quota_us", "-1\n");
  write_text_file("memory/memory.limit_in_bytes", "6000\n");
  ResourceLimits resource_limits =
      get_limits_under({"4:memory:/docker/hidden\n3:cpuset:/b\n1:cpu,cpuacct:/a\n0::/\n", root});
  EXPECT_EQ(resource_limits.cpus(), 4);
  EXPECT_EQ(resource_limits.memory(), 6000);
}

constexpr Bytes kGiB = Bytes{1} << 30;

Step make_compile_step(const std::string& arch) {
  Step step;
  step.set_kind(DEVICE_COMPILE);
  step.set_arch(arch);
  return step;
}

TEST_F(DaemonFiles, HistoryPersistsAndPredictsFromTheMostSpecificEntry) {
  {
    History first(root / "history");
    first.record_usage({1, "/b", "/k.cu"}, make_compile_step("sm_80"), {Duration(9000), 10 * kGiB});
    first.record_usage({1, "/b", "/k.cu"}, make_compile_step("sm_90"), {Duration(1000), 2 * kGiB});
    first.save();
  }
  History history(root / "history");
  EXPECT_EQ(history.predict_usage({1, "/b", "/k.cu"}, make_compile_step("sm_80")).memory, 11 * kGiB);
  EXPECT_EQ(history.predict_usage({1, "/other", "/k.cu"}, make_compile_step("sm_80")).time, Duration(5000));
  EXPECT_GT(history.predict_usage({1, "/b", "/new.cu"}, make_compile_step("sm_80")).memory, 8 * kGiB);
  EXPECT_EQ(history.predict_usage({2, "/b", "/k.cu"}, make_compile_step("sm_80")).memory, kGiB);
}

TEST_F(DaemonFiles, HistoryEvictsTheOldestEntriesAboveItsCapacity) {
  {
    History small(root / "history", 10);
    for (int file = 0; file < 100; ++file) {
      small.record_usage({1, "", std::to_string(file)}, make_compile_step(""), {Duration(file), 1});
      if (file % 7 == 0) small.save();
    }
    small.save();
  }
  History history(root / "history");
  EXPECT_EQ(history.predict_usage({1, "", "99"}, make_compile_step("")).time, Duration(99));
  EXPECT_NE(history.predict_usage({1, "", "0"}, make_compile_step("")).time, Duration(0));
}

TEST(History, OneUserCannotEvictAnotherUsersEntries) {
  History history(":memory:", 20);
  history.record_usage({1, "", "k"}, make_compile_step(""), {Duration(7), 1});
  for (int file = 0; file < 1000; ++file)
    history.record_usage({2, "", std::to_string(file)}, make_compile_step(""), {Duration(1), 1});
  EXPECT_EQ(history.predict_usage({1, "", "k"}, make_compile_step("")).time, Duration(7));
}

TEST_F(DaemonFiles, HistoryOfFormat1IsUpgradedWithoutLoss) {
  {
    History current(root / "history");
    current.record_usage({1, "/b", "/k.cu"}, make_compile_step("sm_80"), {Duration(9000), kGiB});
    current.save();
  }
  for (const char* step : {"ALTER TABLE steps DROP COLUMN user", "PRAGMA user_version = 1"})
    Database(root / "history", 2, "").execute(step);
  for (int opening = 0; opening < 2; ++opening)
    EXPECT_EQ(History(root / "history").predict_usage({1, "/b", "/k.cu"}, make_compile_step("sm_80")).time,
              Duration(9000));
  EXPECT_FALSE(fs::exists(root / "history.damaged"));
}

TEST_F(DaemonFiles, DatabaseRecoversFromCorruptionThatAQueryFinds) {
  Database database(root / "db", 1, "t (v)");
  database.execute("INSERT INTO t VALUES (zeroblob(2000000))");
  database.execute("PRAGMA wal_checkpoint(TRUNCATE)");
  std::fstream(root / "db").seekp(4096) << std::string(2000000, 'x');
  database.query("SELECT v FROM t", {}, {});
  EXPECT_TRUE(fs::exists(root / "db.damaged"));
  EXPECT_TRUE(database.run_transaction([&] { database.execute("INSERT INTO t VALUES (1)"); }));
}

TEST_F(DaemonFiles, DatabaseOfALaterFormatIsNotModified) {
  Database(root / "db", 2, "t (v)").execute("INSERT INTO t VALUES (7)");
  Database(root / "db", 1, "t (v)").execute("DELETE FROM t");
  int64_t value = 0;
  Database(root / "db", 2, "t (v)").execute("SELECT v FROM t", {}, [&](const auto& row) {
    value = row.get_integer(0);
  });
  EXPECT_EQ(value, 7);
}

TEST(ForeignLoad, IsBusyTimeMinusOwnTimeInWholeCpus) {
  ForeignLoad load;
  load.add_own_cpu_time(Duration(300));
  EXPECT_EQ(load.end_interval(Duration(800), Duration(200)), 2);
  EXPECT_EQ(load.end_interval(Duration(190), Duration(200)), 1);
  EXPECT_EQ(load.end_interval(Duration(120), Duration(200)), 0);
}

TEST(BuildFlags, JobsAreFoundInEverySpelling) {
  for (const Strings& args :
       {Strings{"-j4"}, {"-j", "4"}, {"-kj4"}, {"--jobs=4"}, {"--jobs", "4"}, {"-j9", "-j4"}}) {
    EXPECT_EQ(BuildFlags::parse_make_arguments(args).jobs, 4) << args[0];
  }
  EXPECT_EQ(BuildFlags::parse_make_arguments(Strings{"-j", "all"}).jobs, 0);
  EXPECT_EQ(BuildFlags::parse_ninja_arguments(Strings{"-Cobj4", "-k0"}).jobs, std::nullopt);
}

TEST(BuildFlags, VariablesInMakeflagsAreNotOptions) {
  auto flags = BuildFlags::parse_makeflags(
      R"(ks -j3 --jobserver-auth=3,4 --jobserver-auth=fifo:/a\ b -- X=\ -j9 -j8)");
  EXPECT_EQ(flags.jobs, 3);
  EXPECT_EQ(flags.jobserver, "fifo:/a b");
}

TEST(Metrics, ArchLabelsComeFromABoundedSet) {
  Metrics metrics;
  EXPECT_EQ(metrics.get_arch_label("gfx90a:xnack+"), "gfx90a:xnack+");
  for (const char* invalid : {"sm_80\"}", "/home/secret", "sm_", "sm_80\n"})
    EXPECT_EQ(metrics.get_arch_label(invalid), "other");
  std::set<std::string> labels;
  for (int number = 0; number < 1000; ++number)
    labels.insert(metrics.get_arch_label("sm_" + std::to_string(number)));
  EXPECT_EQ(labels.size(), 64);
}

TEST(Journal, OneUserCannotEvictAnotherUsersEntries) {
  Journal journal(":memory:", 1000);
  control::Record record;
  record.set_source(std::string(98, 'k'));
  for (int build = 0; build < 100; ++build)
    journal.add({build == 0 ? 1U : 2U, "", std::to_string(build)}, build, record);
  for (auto [user, expected_count] : {std::pair{1, 1}, {2, 9}}) {
    control::Records records;
    journal.read(user, 0, records);
    EXPECT_EQ(records.records_size(), expected_count);
  }
}

TEST(Journal, RetainsTheLatestRecordsAndTheEarlierTimeOfACachedStep) {
  Journal journal(":memory:", 24);
  for (int build = 1; build <= 3; ++build) {
    control::Record record;
    control::Record::Step& step = *record.add_steps();
    step.set_cpu_ms(build == 1 ? 900 : 5);
    step.set_cached(build != 1);
    journal.add({7, "/build", "/k.cu"}, build, record);
  }
  auto read = [&](uid_t user, unsigned builds_ago) {
    control::Records records;
    journal.read(user, builds_ago, records);
    return records.records();
  };
  control::Record latest;
  ASSERT_TRUE(latest.ParseFromString(read(7, 1).at(0)));
  EXPECT_EQ(latest.steps(0).earlier_cpu_ms(), 900);
  EXPECT_EQ(read(7, 2).size(), 1);
  EXPECT_TRUE(read(7, 3).empty());
  EXPECT_TRUE(read(8, 0).empty());
}

}  // namespace
}  // namespace archmux
