#include "toolchains/nvcc/plan.h"

#include "proto/plan_state.h"
#include "toolchains/nvcc/hermetic.h"
#include "toolchains/nvcc/host_flags.h"
#include "toolchains/plan_builder.h"

namespace archmux::nvcc {
namespace {

uint32_t get_diagnostic_group(const Command& command) {
  switch (command.kind) {
    case FRONT_END:
      return compute_diagnostic_group(command.unit, DEVICE_COMPILE);
    case PREPROCESS:
    case DEVICE_COMPILE:
    case DEVICE_ASSEMBLE:
    case DEVICE_LINK:
      return compute_diagnostic_group(command.unit, command.kind);
    default:
      return 0;
  }
}

// A link cannot be staged: a linker uses its output's name, and an archiver reads the existing contents.
bool can_stage(const Command& command) {
  return command.publishes && command.kind != LINK &&
         (command.kind != HOST_COMPILE || classify_host_flags(command).movable);
}

bool can_start_early(const Command& command) {
  return command.bundle && classify_host_flags(command).movable;
}

class Planner {
 public:
  explicit Planner(const Listing& listing) : listing_(listing) {}

  Plan build_plan(bool early_host, bool speculates_module_id) && {
    for (uint32_t line = 0; line < listing_.commands.size(); ++line) {
      const Command& command = listing_.commands[line];
      if (early_host && can_start_early(command)) {
        add_early_host(line);
        continue;
      }
      if (command.bundle) builder_.plan().add_plain_order(early_host ? HOST_FLAG : DISABLED);
      Strings inputs = command.inputs;
      bool speculates = speculates_module_id && command.module_id_input &&
                        std::erase(inputs, command.module_id_input->path) != 0;
      Step& step = add_step(line, command.kind, inputs);
      if (speculates) {
        step.add_rewrites(SPECULATE_MODULE_ID);
        builder_.yield_to_writer(command.module_id_input->path);
      }
      // An output that is written in place cannot be published later, so the step waits for all earlier ones.
      if (command.publishes && !can_stage(command)) builder_.depend_on_all_earlier();
      record_outputs(step, command);
    }
    return std::move(builder_.plan());
  }

 private:
  Step& add_step(uint32_t line, StepKind kind, const Strings& inputs) {
    const Command& command = listing_.commands[line];
    Step& step = builder_.add_step(line, kind, command.tool, command.arch, inputs);
    step.set_diagnostic_group(get_diagnostic_group(command));
    // The --split-compile thread count may affect the code, so it is never reduced.
    step.set_extra_slots(count_extra_slots(command.threads));

    step.set_is_hermetic(is_hermetic(command));
    if (can_stage(command)) step.add_rewrites(STAGE_OUTPUT);
    if (command.kind == HOST_COMPILE && !command.inputs.empty() && classify_host_flags(command).debug_info) {
      step.add_rewrites(HIDE_SCRATCH);
    }
    return step;
  }

  void add_early_host(uint32_t line) {
    const Command& command = listing_.commands[line];
    const Command& bundle = listing_.commands[*command.bundle];
    const std::string& fatbin = bundle.fatbin_source->path;
    builder_.find_writer(fatbin)->add_rewrites(DIVERT_FATBIN);

    Strings inputs = command.inputs;
    std::erase(inputs, fatbin);
    // Debug info contains the GPU binary's size, in a field whose width must be predicted from one image.
    if (classify_host_flags(command).debug_info)
      inputs.push_back(select_sample_image(bundle, *command.stub_writer));
    add_step(line, EARLY_HOST, inputs);

    Step& bind = add_step(line, BIND, {fatbin});
    builder_.depend_on_previous();
    record_outputs(bind, command);
  }

  // Returns the image that is available first: that of the architecture whose stubs the host compile needs.
  std::string select_sample_image(const Command& bundle, uint32_t stub_writer) const {
    const Command& compile = listing_.commands[stub_writer];
    for (const Command& command : listing_.commands) {
      if (command.kind == DEVICE_ASSEMBLE && command.result &&
          contains(bundle.inputs, command.result->path) && compile.result &&
          contains(command.inputs, compile.result->path)) {
        return command.result->path;
      }
    }
    return compile.outputs.front();
  }

  void record_outputs(Step& step, const Command& command) {
    if (Step* overwritten =
            command.registration ? builder_.find_writer(command.registration->path) : nullptr) {
      overwritten->add_rewrites(PRIVATE_REGISTRATION);
    }
    for (const std::string& output : command.outputs) builder_.add_output(output);
    if (command.publishes) builder_.add_output(command.result->path);
    step.set_publishes(command.publishes);
  }

  const Listing& listing_;
  PlanBuilder builder_;
};

}  // namespace

Plan make_plan(const Listing& listing, bool early_host, bool speculates_module_id) {
  return Planner(listing).build_plan(early_host, speculates_module_id);
}

}  // namespace archmux::nvcc
