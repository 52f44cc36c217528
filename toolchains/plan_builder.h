// Builds a plan in serial order. A step depends on the steps that write its input files.
#pragma once

#include <map>
#include <string>

#include "proto/base/strings.h"
#include "proto/wire.pb.h"

namespace archmux {

class PlanBuilder {
 public:
  // Appends a step for the listing's `line`. Each of `inputs` must be an output of an earlier step.
  Step& add_step(uint32_t line, StepKind kind, const std::string& tool, const std::string& arch,
                 const Strings& inputs);

  // These modify the most recently added step.
  void add_output(const std::string& path);
  void yield_to_writer(const std::string& path);
  void depend_on_previous();
  void depend_on_all_earlier();

  // Returns the latest step that writes `path`, or null.
  Step* find_writer(const std::string& path);
  Plan& plan() { return plan_; }

 private:
  uint32_t get_last_id() const { return static_cast<uint32_t>(plan_.steps_size() - 1); }
  Step& get_step(uint32_t id) { return *plan_.mutable_steps(static_cast<int>(id)); }
  void add_dependency(uint32_t earlier);

  Plan plan_;
  std::map<std::string, uint32_t> writers_;
};

// Returns the group within which repeated diagnostics are merged: one per `source` and `family` of tools.
inline uint32_t compute_diagnostic_group(unsigned source, StepKind family) {
  return source * StepKind_ARRAYSIZE + family + 1;
}

}  // namespace archmux
