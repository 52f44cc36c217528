#include "toolchains/diagnostic_merger.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/unit/nvcc_listing.h"
#include "toolchains/nvcc/plan.h"

namespace archmux {
namespace {

struct ScriptedStep {
  bool succeeded = true;
  std::string diagnostics;
};
using Script = std::map<StepId, ScriptedStep>;

// Returns the merged output of `script`. `choose_index` selects which of the ready steps finishes next.
std::string render_output(
    Script script, const std::function<size_t(size_t)>& choose_index = [](size_t) { return 0; }) {
  Plan plan = nvcc::make_plan(*nvcc::parse_listing(kNvccListing, "/t"), true);
  PlanState plan_state(plan, false);
  DiagnosticMerger merger(plan_state, false);
  std::string output;
  while (!merger.is_complete()) {
    std::vector<StepId> ready;
    for (StepId step = 0; step < plan_state.size(); ++step) {
      if (plan_state.is_ready(step)) ready.push_back(step);
    }
    StepId step = ready.at(choose_index(ready.size()));
    plan_state.end(step, script[step].succeeded);
    merger.record_diagnostics(step, script[step].diagnostics);
    for (const DiagnosticMerger::Block& block : merger.release_blocks()) output += block.diagnostics;
  }
  return output;
}

const std::string kWarning = "k.cu(1): warning #177-D: unused\n  int u;\n\n";

TEST(DiagnosticMerger, MergesDuplicatesAcrossArchitecturesButNotWithinOneStep) {
  EXPECT_EQ(render_output({{5, {true, kWarning + kWarning}}, {7, {true, kWarning}}}),
            "k.cu(1): warning #177-D: unused\n  int u;\narchmux: reported for sm_80, sm_86\n\n" + kWarning);
}

TEST(DiagnosticMerger, DropsTheOutputOfStepsAfterTheFirstFailure) {
  EXPECT_EQ(render_output({{1, {true, "a\n"}}, {6, {false, "b\n"}}, {7, {false, "c\n"}}}), "a\nb\n");
}

RC_GTEST_PROP(DiagnosticMerger, OutputDoesNotDependOnTiming, ()) {
  Script script;
  for (StepId step = 0; step < 12; ++step) {
    script[step] = {*rc::gen::weightedElement<bool>({{9, true}, {1, false}}),
                    *rc::gen::element<std::string>("", kWarning, std::to_string(step) + "\n" + kWarning)};
  }
  auto choose_random_index = [](size_t count) {
    return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, count));
  };
  RC_ASSERT(render_output(script, choose_random_index) == render_output(script));
}

}  // namespace
}  // namespace archmux
