// Orders and merges the diagnostics of a plan's steps. They are released in the compiler's serial order, as
// soon as no unfinished step can change them, and a diagnostic that several architectures report appears
// once. The output depends only on the steps' results, never on the order in which they finish.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "proto/plan_state.h"
#include "toolchains/diagnostics.h"

namespace archmux {

class DiagnosticMerger {
 public:
  struct Block {
    StepId step;
    std::string diagnostics;
  };

  DiagnosticMerger(const PlanState& plan_state, bool is_raw);

  // Records the output of the finished `step`. `diagnostics` must outlive this object.
  void record_diagnostics(StepId step, std::string_view diagnostics);
  // Returns the blocks that have become printable since the previous call.
  std::vector<Block> release_blocks();
  bool is_complete() const { return released_count_ == plan_state_.size(); }

 private:
  void merge_group(StepId first, StepId last);

  const PlanState& plan_state_;
  bool is_raw_;
  std::vector<std::vector<DiagnosticFragment>> fragments_;
  std::vector<bool> may_merge_;
  std::map<uint32_t, StepId> last_step_by_group_;
  std::map<StepId, std::string> merged_;
  StepId finished_count_ = 0;  // All steps with a lower id have finished.
  StepId released_count_ = 0;
};

}  // namespace archmux
