#include "toolchains/plan_builder.h"

namespace archmux {

Step& PlanBuilder::add_step(uint32_t line, StepKind kind, const std::string& tool, const std::string& arch,
                            const Strings& inputs) {
  Step& step = *plan_.add_steps();
  step.set_kind(kind);
  step.set_line(line);
  step.set_tool(kind == BIND ? "bind" : tool);
  step.set_arch(arch);
  for (const std::string& input : inputs) {
    step.add_inputs(input);
    add_dependency(writers_.at(input));
  }
  return step;
}

void PlanBuilder::add_output(const std::string& path) {
  get_step(get_last_id()).add_outputs(path);
  writers_[path] = get_last_id();
}

void PlanBuilder::yield_to_writer(const std::string& path) {
  get_step(get_last_id()).add_yields_to(writers_.at(path));
}

void PlanBuilder::depend_on_previous() { add_dependency(get_last_id() - 1); }

void PlanBuilder::depend_on_all_earlier() {
  std::vector<bool> implied(get_last_id() + 1);
  implied.back() = true;
  for (uint32_t id = get_last_id() + 1; id-- > 0;) {
    if (!implied[id]) add_dependency(id);
    for (uint32_t earlier : get_step(id).needs()) implied[earlier] = true;
  }
}

Step* PlanBuilder::find_writer(const std::string& path) {
  auto found = writers_.find(path);
  return found == writers_.end() ? nullptr : &get_step(found->second);
}

void PlanBuilder::add_dependency(uint32_t earlier) {
  Step& step = get_step(get_last_id());
  if (!contains(step.needs(), earlier)) step.add_needs(earlier);
}

}  // namespace archmux
