#include "client/launcher/split_result.h"

#include "client/cache/result_codec.h"
#include "client/drivers/command_line.h"

namespace archmux {
namespace {

Reason find_uncacheable_step(const Command& command, const Compilation& compilation,
                             const cache::MissRecord& record) {
  int last = record.steps_size() - 1;
  if (record.steps(last).kind() == LINK) {
    Strings paths;
    for (const OutputLocation& output : compilation.list_outputs(last)) paths.push_back(output.path);
    if (record.steps(last).report().uncached() == LINKS || !should_store_link_outputs(paths, command))
      return LINKS;
  }
  for (const cache::MissRecord::Step& step : record.steps()) {
    if (Reason reason = step.report().uncached()) return reason;
  }
  return compilation.get_uncacheable_reason();
}

OrReason<cache::Result> capture_split_result(const Compilation& compilation, const cache::MissRecord& record,
                                             const ProcessResult& printed) {
  cache::OutputChecksums checksums;
  for (const cache::MissRecord::Step& step : record.steps()) {
    for (const cache::OutputChecksum& output : step.report().output_checksums())
      checksums[output.path()] = output.checksum();
  }
  std::map<std::string, OutputLocation> latest;
  for (const OutputLocation& output : compilation.list_all_outputs()) latest[output.path] = output;
  cache::FileScope scope{compilation.get_dry_run().request.scratch()};
  for (const auto& [path, output] : latest) scope.outputs.push_back(output.written_path);
  auto result = cache::capture_result(printed, scope, checksums);
  if (!result) return result;
  for (int index = 0; const auto& [path, location] : latest) {
    cache::Output& output = *result->mutable_outputs(index++);
    output.set_path(path);
    output.set_is_report(location.is_report);
  }
  return result;
}

bool depends_on_temp_directory(const Compilation& compilation, const cache::Result& result) {
  auto names_temp_file = [&](const std::string& text) { return compilation.names_temp_file(text); };
  return names_temp_file(result.out()) || result.err().contains(compilation.get_dry_run().temp_directory) ||
         std::ranges::any_of(result.outputs(), names_temp_file, &cache::Output::contents) ||
         std::ranges::any_of(compilation.get_plan().steps(),
                             [](const Step& step) { return contains(step.rewrites(), HIDE_SCRATCH); });
}

OrReason<cache::Dependencies> merge_step_dependencies(cache::DependencyTracker& tracker,
                                                      const Compilation& compilation,
                                                      const cache::MissRecord& record,
                                                      const cache::Result& result) {
  const DryRun& dry_run = compilation.get_dry_run();
  auto of_dry_run = tracker.collect(
      dry_run.run, {.temp_directory = dry_run.request.scratch(), .outputs = cache::get_output_paths(result)});
  if (!of_dry_run) return of_dry_run;
  cache::DependencyCollector collector = tracker.make_collector();
  for (const cache::MissRecord::Step& step : record.steps()) collector.add(step.report().dependencies());
  collector.add(*of_dry_run);
  if (!result.out().empty() || !result.err().empty()) collector.add(cache::Condition::TERMINAL);
  if (depends_on_temp_directory(compilation, result)) collector.add(cache::Condition::VARIABLE, "TMPDIR");
  return collector.take_dependencies();
}

}  // namespace

Reason store_split_result(const CommandCache& command_cache, const Compilation& compilation,
                          const PlanStateMachine& machine, const ProcessResult& printed) {
  cache::MissRecord record;
  for (StepId id = 0; const Step& step : compilation.get_plan().steps()) {
    cache::MissRecord::Step& recorded = *record.add_steps();
    recorded.set_name(describe(step));
    recorded.set_kind(step.kind());
    *recorded.mutable_needs() = step.needs();
    *recorded.mutable_report() = machine.get_state(id++).result.report();
  }
  Reason reason = find_uncacheable_step(command_cache.get_command(), compilation, record);
  auto result =
      reason != NO_REASON ? std::unexpected(reason) : capture_split_result(compilation, record, printed);
  if (!result) return command_cache.store(std::unexpected(result.error()), {}, std::move(record));
  auto dependencies =
      merge_step_dependencies(command_cache.get_cache().get_tracker(), compilation, record, *result);
  return command_cache.store(std::move(dependencies), *result, std::move(record));
}

}  // namespace archmux
