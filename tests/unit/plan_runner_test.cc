#include "client/launcher/plan_runner.h"

#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>

#include "client/process/files.h"
#include "tests/unit/fake_executor.h"
#include "toolchains/plan_builder.h"

namespace archmux {
namespace {

// Two device compiles, for sm_80 and sm_86, and a host compile that needs both and writes a staged object.
class FakeCompilation final : public Compilation {
 public:
  FakeCompilation(const ScratchDirectory& scratch, std::string object_path)
      : Compilation(make_dry_run(scratch), make_plan()),
        object_{std::move(object_path), scratch.path() + "/staged/k.o"} {}

  Strings list_sources() const override { return {}; }
  std::vector<OutputLocation> list_outputs(StepId step) const override {
    return std::vector(get_step(step).publishes() ? 1 : 0, object_);
  }
  bool finalize_step(StepId step, bool /*succeeded*/) override { return step != mispredicted_step; }
  StepId count_speculative_steps() const override { return mispredicted_step ? *mispredicted_step + 1 : 0; }
  ProcessResult run_epilogue(const std::map<StepId, const StepResult*>& results) const override {
    return {.status = results.rbegin()->second->status()};
  }

  std::optional<StepId> mispredicted_step;

 private:
  static DryRun make_dry_run(const ScratchDirectory& scratch) {
    DryRun dry_run{.scratch = &scratch, .temp_directory = "/tmp"};
    dry_run.request.set_scratch(scratch.path());
    return dry_run;
  }

  static Plan make_plan() {
    PlanBuilder builder;
    builder.add_step(0, DEVICE_COMPILE, "sm_80", "sm_80", {}).set_diagnostic_group(1);
    builder.add_step(1, DEVICE_COMPILE, "sm_86", "sm_86", {}).set_diagnostic_group(1);
    builder.add_step(2, HOST_COMPILE, "host", "", {}).set_publishes(true);
    builder.depend_on_all_earlier();
    return builder.plan();
  }

  StepResult run_step(const StepContext& context) const override {
    Job job{.tool = get_step(context.step).tool()};
    for (const OutputLocation& output : list_outputs(context.step))
      job.add_paths(TypedPath::Role::kOutput, {output.written_path});
    return make_step_result(execute_job(context, job));
  }

  OutputLocation object_;
};

class PlanRunnerTest : public testing::Test {
 protected:
  // Runs the plan without a daemon. `handle_job` runs in each step's process, after the job's outputs are
  // written.
  SplitResult run(const FakeExecutor::Handler& handle_job) {
    FakeExecutor executor([&](const Job& job, const ExecutionOptions& options) {
      for (const std::string& path : job.get_paths(TypedPath::Role::kOutput)) write_file(path, "new");
      return handle_job(job, options);
    });
    testing::internal::CaptureStderr();
    SplitResult result = run_plan(request, compilation, executor);
    printed = testing::internal::GetCapturedStderr();
    return result;
  }

  // Whether no earlier process has called this.
  bool is_first_attempt() const {
    return std::filesystem::create_directory(caller_directory.path() + "/attempted");
  }

  static JobResult make_result(int status, std::string err = "") {
    return {.run = {{.status = status, .err = std::move(err)}}};
  }

  ScratchDirectory scratch{std::filesystem::temp_directory_path()};
  ScratchDirectory caller_directory{std::filesystem::temp_directory_path()};
  std::string object_path = caller_directory.path() + "/k.o";
  FakeCompilation compilation{scratch, object_path};
  RequestState request;
  std::string printed;
};

TEST_F(PlanRunnerTest, PublishesTheObjectAndMergesRepeatedDiagnostics) {
  std::string warning = "k.cu(1): warning #177-D: unused\n";
  auto result =
      run([&](const Job& job, auto&) { return make_result(0, job.tool == "host" ? "" : warning + "\n"); });
  ASSERT_TRUE(result && result->succeeded());
  EXPECT_EQ(read_file(object_path), "new");
  EXPECT_EQ(result->err, warning + "\n" + warning + "\n");
  EXPECT_EQ(printed, warning + "archmux: reported for sm_80, sm_86\n\n");
}

TEST_F(PlanRunnerTest, PrintsTheCallersPathsInPlaceOfScratchPaths) {
  auto result = run([&](const Job& job, auto&) {
    return make_result(0, job.tool == "host" ? job.paths.front().path + " " + scratch.path() + "/k.ii" : "");
  });
  EXPECT_TRUE(result);
  EXPECT_EQ(printed, object_path + " /tmp/k.ii");
}

TEST_F(PlanRunnerTest, KeepsTheOldObjectAfterAnEarlierStepFails) {
  write_file(object_path, "old");
  auto result = run([](const Job& job, auto&) { return make_result(job.tool == "sm_80" ? 3 : 0, job.tool); });
  EXPECT_EQ(result.value().status, 3);
  EXPECT_EQ(printed, "sm_80");
  EXPECT_EQ(read_file(object_path), "old");
}

TEST_F(PlanRunnerTest, RetriesAStepWhoseProcessIsKilled) {
  auto result = run([&](const Job& job, auto&) {
    if (is_first_attempt()) ::raise(SIGKILL);
    return make_result(0, job.tool + " ");
  });
  EXPECT_TRUE(result.value().succeeded());
  EXPECT_EQ(printed, "sm_80 sm_86 host ");
}

TEST_F(PlanRunnerTest, PassesACheckpointToTheNextAttempt) {
  auto result = run([&](auto&, const ExecutionOptions& options) {
    if (is_first_attempt()) return JobResult{.outcome = cache::StepReport::SUSPENDED, .checkpoint = "state"};
    return make_result(0, std::string(options.checkpoint) + ";");
  });
  EXPECT_TRUE(result);
  EXPECT_EQ(printed, "state;;;");
}

TEST_F(PlanRunnerTest, TakesEveryExitStatusAsTheToolsOwn) {
  for (int status : {71, 73, 75, 78})
    EXPECT_EQ(run([&](auto&, auto&) { return make_result(status); }).value().status, status);
}

TEST_F(PlanRunnerTest, AbandonsThePlanAfterASystemError) {
  EXPECT_EQ(run([](auto&, auto&) -> JobResult { throw std::runtime_error("no space"); }).error().reason,
            SYSTEM_ERROR);
  EXPECT_EQ(run([](auto&, auto&) -> JobResult { throw OutputLimitExceeded(); }).error().reason,
            TOO_MUCH_OUTPUT);
  EXPECT_EQ(run([](auto&, auto&) { return make_result(1, "cc1: error: No space left on device\n"); })
                .error()
                .reason,
            SYSTEM_ERROR);
  EXPECT_EQ(printed, "");
}

TEST_F(PlanRunnerTest, AbandonsThePlanIfAStepWritesASideFile) {
  auto result = run([](const Job& job, auto&) {
    if (job.tool == "host") write_file(job.paths.front().path + ".extra", "");
    return make_result(0);
  });
  EXPECT_EQ(result.error().reason, SIDE_FILES);
  EXPECT_FALSE(read_file(object_path));
}

TEST_F(PlanRunnerTest, PrintsNothingBeforeAMisprediction) {
  compilation.mispredicted_step = 1;
  EXPECT_EQ(run([](const Job& job, auto&) { return make_result(0, job.tool); }).error().misprediction,
            Misprediction::kModuleId);
  EXPECT_EQ(printed, "");
}

TEST_F(PlanRunnerTest, DoesNotRepeatWhatAnAbandonedPlanHasPrinted) {
  auto handle_job = [&](const Job& job, auto&) {
    if (job.tool == "host" && is_first_attempt()) return JobResult{cache::StepReport::HIDDEN_FLAGS};
    return make_result(0, job.tool + " ");
  };
  EXPECT_EQ(run(handle_job).error().misprediction, Misprediction::kHostFlags);
  EXPECT_EQ(printed, "sm_80 sm_86 ");
  EXPECT_FALSE(run([](auto&, auto&) -> JobResult { throw std::runtime_error("no space"); }));
  scratch.clear();
  EXPECT_TRUE(run(handle_job));
  EXPECT_EQ(printed, "host ");
}

}  // namespace
}  // namespace archmux
