#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "proto/plan_state.h"
#include "toolchains/clang/depfile.h"
#include "toolchains/clang/late_binding.h"
#include "toolchains/clang/options.h"
#include "toolchains/clang/plan.h"
#include "toolchains/clang/rewrite.h"

namespace archmux::clang {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// `clang -MD -c k.hip c.c` for two architectures with TMPDIR=/t, without the flags that name no file or
// architecture.
const std::string kListing =
    R"( clang -cc1 -emit-obj -fcuda-is-device -target-cpu gfx906 -MT k.o -o /t/a.o -x hip k.hip
 lld -plugin-opt=mcpu=gfx906 -o /t/a.out /t/a.o
 clang -cc1 -emit-obj -fcuda-is-device -target-cpu gfx90a -target-feature -xnack -MT k.o -o /t/b:x-.o -x hip k.hip
 lld -plugin-opt=mcpu=gfx90a -plugin-opt=-mattr=-xnack -o /t/b.out /t/b:x-.o
 clang-offload-bundler -input=/dev/null -input=/t/a.out -input=/t/b.out -output=/t/k.hipfb
 clang -cc1 -emit-obj -dependency-file k.d -MT k.o -fcuda-include-gpubinary /t/k.hipfb -o k.o -x hip k.hip
 clang -cc1 -emit-obj -o c.o -x c c.c
)";

TEST(ClangPlan, EdgesFollowFilesInsideArguments) {
  Plan plan = make_plan(parse_listing(kListing, "/t").value(), true);
  EXPECT_THAT(plan.steps(4).needs(), ElementsAre(1, 3));
  EXPECT_THAT(plan.steps(5).needs(), IsEmpty());
  EXPECT_THAT(plan.steps(6).needs(), ElementsAre(4, 5));
  EXPECT_EQ(describe(plan.steps(2)), "cc1 gfx90a:xnack-");
  EXPECT_EQ(describe(plan.steps(3)), "lld gfx90a:xnack-");
}

TEST(ClangPlan, FailureCancelsOffloadingStepsButNotOtherSources) {
  Plan plan = make_plan(parse_listing(kListing, "/t").value(), false);
  PlanState plan_state(plan, true);
  plan_state.end(0, false);
  EXPECT_TRUE(plan_state.is_required(2) && !plan_state.is_reachable(2));
  EXPECT_FALSE(plan_state.is_required(1) || plan_state.is_required(5));
  EXPECT_TRUE(plan_state.is_reachable(6));
}

TEST(ClangListing, UnrecognizedLineRejectsWholeListing) {
  for (auto [from, to] : {std::pair{" lld ", " newtool "},
                          {"-input=/dev/null", "-report=/t/new"},
                          {"-o c.o", "-o k.o"},
                          {"-MT k.o", "@/t/response.txt"},
                          {"-x c ", "\"-x c "}}) {
    EXPECT_FALSE(parse_listing(replace_all(kListing, from, to), "/t")) << to;
  }
}

RC_GTEST_PROP(ClangListing, CorruptListingIsRejectedOrFullyPlanned, ()) {
  std::string text = kListing;
  size_t position = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size()));
  text.replace(position, *rc::gen::inRange(0, 40),
               *rc::gen::element<std::string>("", " ", "\n", " -o ", " --image=file="));
  auto listing = parse_listing(text, "/t");
  if (!listing) return;
  Plan plan = make_plan(*listing, true);
  RC_ASSERT(plan.steps().rbegin()->line() + 1 == listing->jobs.size());
  for (const Step& step : plan.steps()) RC_ASSERT(make_arguments(*listing, step, 1).size() >= 3U);
}

TEST(ClangDepfile, MergesHeadersOfOtherPasses) {
  std::string host = "k.o: k.hip \\\n  a.h\na.h:\n";
  EXPECT_EQ(merge_depfiles(host, {"k.o: k.hip a.h\na.h:\n"}, true), host);
  EXPECT_EQ(merge_depfiles(host, {"k.o: k.hip b\\ c.h \\\n  a.h\n"}, true),
            "k.o: k.hip \\\n  a.h \\\n  b\\ c.h\na.h:\nb\\ c.h:\n");
}

TEST(ClangOptions, OnlyRepeatedMarchOfOneTargetIsDropped) {
  Strings arguments{"-march=native", "-Xopenmp-target=a", "-march=1", "-Xopenmp-target=b",
                    "-march=2",      "-Xopenmp-target=a", "-march=3"};
  EXPECT_THAT(find_dropped_marches(arguments), ElementsAre("1"));
  EXPECT_THAT(expand_march_lists(arguments),
              ElementsAre("-march=native", "-Xopenmp-target=a", "--offload-arch=1", "-Xopenmp-target=b",
                          "-march=2", "-Xopenmp-target=a", "--offload-arch=3"));
}

TEST(ClangLateBinding, RejectsNonElfInput) {
  EXPECT_EQ(bind_gpu_binary(make_placeholder(), make_placeholder()).error(), UNKNOWN_OBJECT_LAYOUT);
}

}  // namespace
}  // namespace archmux::clang
