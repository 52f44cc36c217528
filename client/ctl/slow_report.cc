#include "client/ctl/slow_report.h"

#include <fmt/chrono.h>

#include "client/ctl/json.h"
#include "client/process/files.h"
#include "toolchains/gpu_architecture.h"
#include "toolchains/source_files.h"

namespace archmux {
namespace {

double to_seconds(int64_t milliseconds) { return static_cast<double>(milliseconds) / 1000; }

Json to_json(const ResourceTotal& total) {
  return {{"name", total.name},
          {"cpu_seconds", to_seconds(total.cpu_ms)},
          {"peak_memory", total.peak_memory},
          {"steps", total.steps}};
}

Json to_json(const StepReference& reference) {
  const control::Record::Step& step = *reference.step;
  Json json = {{"source", reference.record->source()},
               {"kind", step.kind()},
               {"tool", step.tool()},
               {"arch", step.arch().empty() ? Json() : Json(step.arch())},
               {"seconds", to_seconds(step.run_us() / 1000)},
               {"waited_seconds", to_seconds(step.wait_us() / 1000)},
               {"cpu_seconds", to_seconds(get_uncached_cpu_ms(step))},
               {"peak_memory", get_uncached_peak_memory(step)},
               {"cached", step.cached()}};
  if (step.earlier_cpu_ms() > 0)
    json.update({{"earlier_cpu_seconds", to_seconds(step.earlier_cpu_ms())},
                 {"toolchain_changed", has_toolchain_changed(step)}});
  return json;
}

Json to_json(const DuplicatePtx& duplicate) {
  return {{"arches", duplicate.arches},
          {"sources", duplicate.sources},
          {"saved_cpu_seconds", to_seconds(duplicate.saved_cpu_ms)},
          {"gencode", format_gencode(duplicate.arches)}};
}

template <typename Item>
Json to_json(const std::vector<Item>& items) {
  Json list = Json::array();
  for (const Item& item : items) list.push_back(to_json(item));
  return list;
}

// Makes `path` relative if it is under the working directory or its parent, which is usually the source root.
std::string shorten_path(std::string_view path) {
  for (const auto& [directory, prefix] :
       {std::pair{get_working_directory(), ""}, {get_parent_directory(get_working_directory()), "../"}}) {
    if (path.starts_with(directory + "/"))
      return prefix + escape_unprintable(path.substr(directory.size() + 1));
  }
  return escape_unprintable(path);
}

std::string format_step_name(const control::Record::Step& step) {
  return escape_unprintable(step.tool() + (step.kind() == "preprocess" ? " -E" : "") +
                            (step.arch().empty() ? "" : " " + step.arch()));
}

void print_totals(const char* title, const std::vector<ResourceTotal>& totals, const ResourceTotal& all) {
  fmt::print("\n{:>9} {:>6} {:>11}  {}\n", "CPU s", "Share", "Peak memory", title);
  for (const ResourceTotal& total : totals) {
    fmt::print("{:>9.1f} {:>5}% {:>11}  {}\n", to_seconds(total.cpu_ms),
               100 * total.cpu_ms / std::max<int64_t>(all.cpu_ms, 1), format_size(total.peak_memory),
               shorten_path(total.name));
  }
}

void print_steps(const char* title, const std::vector<StepReference>& steps) {
  fmt::print("\n{:>9} {:>18}  {}\n", "CPU s", "Peak memory", title);
  for (const auto& [record, step] : steps) {
    fmt::print("{:>9.1f} {:>18}  {} of {}\n", to_seconds(get_uncached_cpu_ms(*step)),
               format_size(get_uncached_peak_memory(*step)), format_step_name(*step),
               shorten_path(record->source()));
  }
}

void print_critical_path(const std::vector<StepReference>& path) {
  int64_t length = 0;
  for (const StepReference& reference : path) length += reference.step->run_us();
  fmt::print("\nThe critical path takes {:.1f} s, in {}\n", to_seconds(length / 1000),
             shorten_path(path.front().record->source()));
  for (const auto& [record, step] : path)
    fmt::print("{:>9.2f}  {}\n", to_seconds(step->run_us() / 1000), format_step_name(*step));
  if (looks_like_source(path.front().record->source()))
    fmt::print("  More cores cannot shorten it. To shorten it, split that file.\n");
}

void print_advice(const SlowFindings& findings) {
  if (!findings.slower_steps.empty()) fmt::print("\nMuch slower than in the previous compile:\n");
  for (const auto& [record, step] : findings.slower_steps) {
    fmt::print("  {} of {}: {:.1f} s, was {:.1f} s. {}\n", format_step_name(*step),
               shorten_path(record->source()), to_seconds(step->cpu_ms()), to_seconds(step->earlier_cpu_ms()),
               has_toolchain_changed(*step)
                   ? "The toolchain changed in between: try the old one."
                   : "The toolchain is the same: see archmuxctl why for what changed.");
  }
  for (const DuplicatePtx& duplicate : findings.duplicate_ptx) {
    fmt::print("\n{} have the same PTX in {}{}.\n  {} would compile it once, and save {:.1f} CPU s.\n",
               escape_unprintable(join(duplicate.arches, ", ")), shorten_path(duplicate.sources.front()),
               duplicate.sources.size() > 1 ? fmt::format(" and {} more", duplicate.sources.size() - 1) : "",
               escape_unprintable(format_gencode(duplicate.arches)), to_seconds(duplicate.saved_cpu_ms));
  }
  if (!findings.duplicate_ptx.empty())
    fmt::print("  Use that only for those files, and keep any code=compute_NN that embeds PTX.\n");
}

}  // namespace

void print_slow_report(const Records& records, size_t limit, bool json) {
  SlowFindings findings = analyze_build(records, limit);
  if (json) {
    return print_json({{"commands", records.size()},
                       {"seconds", to_seconds(findings.wall_us / 1000)},
                       {"cpu_seconds", to_seconds(findings.all.cpu_ms)},
                       {"files", to_json(findings.files)},
                       {"arches", to_json(findings.arches)},
                       {"kinds", to_json(findings.kinds)},
                       {"longest_steps", to_json(findings.longest_steps)},
                       {"largest_steps", to_json(findings.largest_steps)},
                       {"critical_path", to_json(findings.critical_path)},
                       {"slower_steps", to_json(findings.slower_steps)},
                       {"same_ptx", to_json(findings.duplicate_ptx)}});
  }
  if (findings.critical_path.empty())
    return fmt::print("The daemon has no record of that build. Cache hits are not recorded.\n");
  fmt::print(
      "Started {:%F %T}. Commands: {}. Steps: {}. Time: {:.1f} s. CPU time, if nothing is cached: {:.1f} "
      "s.\n",
      fmt::localtime(static_cast<time_t>(records[0].start_us() / 1'000'000)), records.size(),
      findings.all.steps, to_seconds(findings.wall_us / 1000), to_seconds(findings.all.cpu_ms));
  print_totals("File", findings.files, findings.all);
  print_totals("Architecture", findings.arches, findings.all);
  print_totals("Kind of step", findings.kinds, findings.all);
  print_steps("Longest steps", findings.longest_steps);
  print_steps("Largest steps", findings.largest_steps);
  print_critical_path(findings.critical_path);
  print_advice(findings);
}

}  // namespace archmux
