#include "client/trace/dependency_tracker.h"

namespace archmux::cache {

OrReason<Dependencies> DependencyTracker::collect(const TracedRun& run, const FileScope& scope,
                                                  const Strings& variables) {
  auto written = list_written_files(run, scope);
  if (!written) return std::unexpected(written.error());
  if (!std::ranges::all_of(*written, [&](auto& path) { return contains(scope.outputs, path); }))
    return std::unexpected(UNDECLARED_OUTPUT);
  DependencyCollector collector = make_collector();
  if (Reason reason = analyze_trace(run, scope, environment_, collector)) return std::unexpected(reason);
  for (const std::string& name : variables) collector.add(Condition::VARIABLE, name);
  return collector.take_dependencies();
}

OrReason<Dependencies> DependencyTracker::merge(const Dependencies& first, const Dependencies& second) {
  DependencyCollector collector = make_collector();
  collector.add(first);
  collector.add(second);
  return collector.take_dependencies();
}

bool depends_on_all_variables(const Dependencies& dependencies) {
  return std::ranges::count(dependencies.conditions(), Condition::VARIABLE_NAMES, &Condition::kind) != 0;
}

}  // namespace archmux::cache
