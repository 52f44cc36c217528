#include "client/launcher/output_publisher.h"

#include "client/process/output_streams.h"

namespace archmux {

OutputPublisher::OutputPublisher(Compilation& compilation, const PlanStateMachine& machine,
                                 PrintOptions options)
    : compilation_(compilation),
      machine_(machine),
      options_(std::move(options)),
      merger_(machine.get_plan_state(), !options_.merges_diagnostics) {}

void OutputPublisher::prepare_files(StepId step) {
  auto [files, is_new] = files_.try_emplace(compilation_.get_step(step).line());
  if (!is_new) return;
  for (OutputLocation& output : compilation_.list_outputs(step))
    files->second.emplace_back(std::move(output),
                               get_base_name(compilation_.get_dry_run().request.scratch()));
}

bool OutputPublisher::publish_files(StepId step) {
  const PlanState& plan_state = machine_.get_plan_state();
  if (plan_state.step(step).kind() != EARLY_HOST)
    merger_.record_diagnostics(step, machine_.get_state(step).result.err());
  for (; next_step_ < plan_state.size() && plan_state.is_finished(next_step_); ++next_step_) {
    const Step& next = plan_state.step(next_step_);
    if (!plan_state.is_reachable(next_step_) || next.kind() == EARLY_HOST) continue;
    const StepResult& result = machine_.get_state(next_step_).result;
    if (!compilation_.finalize_step(next_step_, result.status() == 0)) return false;
    std::deque<OutputFile>& files = files_.at(next.line());
    for (OutputFile& file : files) {
      if (file.is_report() && file.is_modified()) reports_[file.get_path()] = &file;
    }
    if (next.publishes()) publish_reports();
    for (OutputFile& file : files) {
      if (!file.is_report()) result.status() == 0 ? file.publish() : file.discard(result.signal() != 0);
    }
  }
  return true;
}

void OutputPublisher::publish_reports() {
  for (const auto& [path, file] : std::exchange(reports_, {})) file->publish();
}

void OutputPublisher::print_finished_output() {
  if (next_step_ < compilation_.count_speculative_steps()) return;
  const ProcessResult& messages = compilation_.get_dry_run().messages;
  if (!std::exchange(has_begun_printing_, true)) print(messages.out, messages.err, messages.err);
  for (const auto& [step, diagnostics] : merger_.release_blocks()) {
    const StepResult& result = machine_.get_state(step).result;
    if (compilation_.get_step(step).kind() != EARLY_HOST) print(result.out(), result.err(), diagnostics);
  }
}

void OutputPublisher::print(std::string_view out, std::string_view err, std::string_view merged_err) {
  output_.out += out;
  output_.err += err;
  merged_diagnostics_ += merged_err;
  if (has_printed_more()) print_output(out, merged_err);
}

bool OutputPublisher::has_printed_more() const {
  const ProcessResult& earlier = options_.already_printed;
  return !options_.is_silent &&
         !(earlier.out.starts_with(output_.out) && earlier.err.starts_with(output_.err));
}

}  // namespace archmux
