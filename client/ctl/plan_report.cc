#include "client/ctl/plan_report.h"

#include "client/ctl/json.h"
#include "client/drivers/command_line.h"
#include "client/drivers/compiler_lookup.h"
#include "client/drivers/driver.h"

namespace archmux {
namespace {

struct Preview {
  Reason unsplit = NO_REASON;
  Plan plan;
  Strings remarks;
};

Preview make_preview(Command command) {
  Settings settings = Settings::read(command.environment);
  if (settings.disabled) return {DISABLED};
  apply_settings(settings, command);
  auto driver = Driver::create(command, {settings});
  if (!driver) return {driver.error()};
  OrReason<Plan> plan = (*driver)->preview_plan();
  Preview preview{plan ? NO_REASON : plan.error(), plan.value_or(Plan()), (*driver)->list_remarks()};
  // The scratch directory is gone once this returns.
  for (Step& step : *preview.plan.mutable_steps()) {
    for (auto* paths : {step.mutable_inputs(), step.mutable_outputs()}) {
      for (std::string& path : *paths) path = replace_all(path, (*driver)->get_scratch().path(), "$SCRATCH");
    }
  }
  return preview;
}

Strings list_plain_order_reasons(const Plan& plan) {
  Strings names;
  for (int reason : plan.plain_order()) names.push_back(get_public_name(static_cast<Reason>(reason)));
  return names;
}

Json to_json(const Preview& preview) {
  const auto& [unsplit, plan, remarks] = preview;
  Json steps = Json::array();
  for (const Step& step : plan.steps()) {
    steps.push_back({{"id", steps.size()},
                     {"kind", get_public_name(step.kind())},
                     {"tool", step.tool()},
                     {"arch", step.arch().empty() ? Json() : Json(step.arch())},
                     {"needs", std::vector(step.needs().begin(), step.needs().end())},
                     {"closed", step.is_hermetic()},
                     {"max_slots", 1 + step.extra_slots()},
                     {"inputs", Strings(step.inputs().begin(), step.inputs().end())},
                     {"outputs", Strings(step.outputs().begin(), step.outputs().end())}});
  }
  return {{"split", unsplit == NO_REASON},
          {"reason", unsplit == NO_REASON ? Json() : Json(get_public_name(unsplit))},
          {"plain_order", list_plain_order_reasons(plan)},
          {"remarks", remarks},
          {"steps", steps}};
}

std::string format_title(const Plan& plan, int id) {
  const Step& step = plan.steps(id);
  std::string title = fmt::format("{} {} ({})", id, describe(step), get_public_name(step.kind()));
  return step.publishes() ? title + " -> " + escape_unprintable(*step.outputs().rbegin()) : title;
}

// A step stands above those that it needs. One that several need is opened only once.
void print_branch(const Plan& plan, int id, const std::string& lead, const std::string& indent,
                  std::vector<bool>& shown) {
  const auto& needs = plan.steps(id).needs();
  bool repeated = shown[id];
  shown[id] = true;
  fmt::print("{}{}{}\n", lead, format_title(plan, id), repeated ? " ..." : "");
  for (int index = 0; !repeated && index < needs.size(); ++index) {
    bool last = index + 1 == needs.size();
    print_branch(plan, static_cast<int>(needs[index]), indent + (last ? "`- " : "|- "),
                 indent + (last ? "   " : "|  "), shown);
  }
}

void print_tree(const Plan& plan, Reason unsplit) {
  if (unsplit != NO_REASON) fmt::print("not split: {}\n", get_public_name(unsplit));
  std::vector<bool> shown(plan.steps_size());
  for (int id = plan.steps_size(); id-- > 0;) {
    if (!shown[id]) print_branch(plan, id, "", "", shown);
  }
  for (const std::string& reason : list_plain_order_reasons(plan)) {
    fmt::print("a host compile waits for its GPU binary: {}\n", reason);
  }
}

void print_graphviz(const Plan& plan, Reason unsplit) {
  fmt::print("digraph plan {{\n  rankdir=LR;\n  node [shape=box];\n");
  if (unsplit != NO_REASON) fmt::print("  label=\"not split: {}\";\n", get_public_name(unsplit));
  for (int id = 0; id < plan.steps_size(); ++id) {
    std::string label = replace_all(replace_all(format_title(plan, id), "\\", "\\\\"), "\"", "\\\"");
    fmt::print("  {} [label=\"{}\"];\n", id, replace_all(label, "&", "&amp;"));
    for (uint32_t need : plan.steps(id).needs()) fmt::print("  {} -> {};\n", need, id);
  }
  fmt::print("}}\n");
}

}  // namespace

int print_plan(Strings argv, PlanFormat format) {
  auto command = find_compiler(std::move(argv));
  if (!command) {
    fmt::print(stderr, "archmuxctl: {}\n", command.error().message);
    return command.error().status;
  }
  Preview preview = make_preview(std::move(*command));
  switch (format) {
    case PlanFormat::kTree:
      print_tree(preview.plan, preview.unsplit);
      for (const std::string& remark : preview.remarks) fmt::print("{}\n", escape_unprintable(remark));
      break;
    case PlanFormat::kJson:
      print_json(to_json(preview));
      break;
    case PlanFormat::kGraphviz:
      print_graphviz(preview.plan, preview.unsplit);
      break;
  }
  return 0;
}

}  // namespace archmux
