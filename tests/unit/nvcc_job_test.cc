#include <gtest/gtest.h>

#include "tests/unit/nvcc_listing.h"
#include "toolchains/nvcc/job.h"
#include "toolchains/nvcc/plan.h"

namespace archmux::nvcc {
namespace {

// Returns the job of the first step of `kind`, in a dry run whose preprocessor lines have `added_option`.
Job make_first_job(StepKind kind, const std::string& added_option = "") {
  Listing listing =
      parse_listing(replace_all(kNvccListing, " -E ", " -E " + added_option + " "), "/t").value();
  Plan plan = make_plan(listing, true);
  auto get_nothing = [](const std::string&) { return std::string(); };
  return make_job(listing, *std::ranges::find(plan.steps(), kind, &Step::kind),
                  {"/work", "/tmp", true, get_nothing, get_nothing});
}

TEST(NvccJob, HasArgumentsAndTypedPaths) {
  Job job = make_first_job(DEVICE_COMPILE);
  EXPECT_EQ(job.arguments.front(), "/cuda/nvvm/bin/cicc");
  EXPECT_EQ(job.arguments.back(), "/t/80.ptx");
  EXPECT_EQ(job.get_paths(TypedPath::Role::kScratchInput), (Strings{"/t/id", "/t/80.ii"}));
  EXPECT_EQ(job.get_paths(TypedPath::Role::kOutput), (Strings{"/t/80.ptx", "/t/80.stub.c"}));
  EXPECT_TRUE(job.is_hermetic);
  EXPECT_EQ(make_first_job(PREPROCESS).get_paths(TypedPath::Role::kSource), Strings{"k.cu"});
  EXPECT_TRUE(contains(make_first_job(PREPROCESS, R"(-D "V=a \"b\" \$c")").arguments, R"(V=a "b" $c)"));
}

TEST(NvccJob, LeavesEveryOtherExpansionToTheShell) {
  for (const char* option : {R"(-D "V=$FOO")", "-D \"V=`date`\"", "-I~/include ~/x", "-DV=*", "-DV={a,b}"}) {
    Job job = make_first_job(PREPROCESS, option);
    EXPECT_EQ(job.arguments, Strings()) << option;
    EXPECT_TRUE(job.shell_command.contains(option)) << option;
  }
  EXPECT_EQ(make_first_job(PREPROCESS, R"(-D "V=$FOO")").expanded_variables, Strings{"FOO"});
  EXPECT_EQ(make_first_job(PREPROCESS, "-D \"V=`date`\"").uncacheable_reason, UNCACHEABLE_OPTION);
}

TEST(NvccJob, DetectsHostFlagsThatTheDryRunDoesNotShow) {
  Job job = make_first_job(EARLY_HOST);
  EXPECT_FALSE(job.detect_hidden_flags({.invocations = {{"/usr/bin/g++", {"-c", "-m64"}}}}));
  EXPECT_TRUE(job.detect_hidden_flags({.invocations = {{"/usr/bin/g++", {"-c", "-fprofile-generate"}}}}));
}

}  // namespace
}  // namespace archmux::nvcc
