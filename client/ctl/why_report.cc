#include "client/ctl/why_report.h"

#include <fmt/chrono.h>

#include "client/ctl/cache_report.h"
#include "client/ctl/json.h"
#include "client/drivers/command_line.h"
#include "client/drivers/compiler_lookup.h"
#include "client/drivers/driver.h"
#include "client/launcher/command_cache.h"
#include "client/process/files.h"
#include "toolchains/source_files.h"

namespace archmux {
namespace {

using cache::MissRecord;

constexpr size_t kMaxChanges = 50;

Command find_compiler_or_throw(Strings argv, const Settings& settings) {
  auto command = find_compiler(std::move(argv));
  if (!command) throw std::runtime_error(command.error().message);
  apply_settings(settings, *command);
  return std::move(*command);
}

Strings subtract_strings(Strings strings, const Strings& others) {
  for (const std::string& other : others) {
    if (auto found = std::ranges::find(strings, other); found != strings.end()) strings.erase(found);
  }
  return strings;
}

Strings list_command_changes(const Command& command, const MissRecord& record) {
  Strings last(record.argv().begin(), record.argv().end());
  Strings changes;
  if (Strings added = subtract_strings(command.argv, last); !added.empty())
    changes.push_back("the command has gained " + join(added, " "));
  if (Strings removed = subtract_strings(last, command.argv); !removed.empty())
    changes.push_back("the command has lost " + join(removed, " "));
  if (changes.empty() && command.argv != last) changes.emplace_back("the order of the arguments has changed");
  if (get_working_directory() != record.directory())
    changes.push_back("the working directory was " + record.directory());
  if (changes.empty())
    changes.emplace_back("the compiler's path, ARCHMUX_DIAGNOSTICS or ARCHMUX_DISABLE has changed");
  return changes;
}

// Each step's `next` is `runs`, `cached`, or `depends` if it runs only when its command or the outputs of
// earlier steps differ.
Json make_step_list(cache::Cache& cache, MissRecord& record, bool is_hit, bool is_same_command,
                    Strings& changes) {
  Json steps = Json::array();
  std::vector<bool> may_differ;
  for (MissRecord::Step& step : *record.mutable_steps()) {
    Strings step_changes =
        cache.get_tracker().validate(*step.mutable_report()->mutable_dependencies(), kMaxChanges).changes;
    std::ranges::move(subtract_strings(step_changes, changes), std::back_inserter(changes));
    bool is_changed = !step_changes.empty() || step.report().uncached() != NO_REASON;
    bool depends = !is_same_command ||
                   std::ranges::any_of(step.needs(), [&](uint32_t need) { return may_differ.at(need); });
    bool always_runs = contains(std::array{PREPROCESS, DEPFILE, BIND}, step.kind());
    may_differ.push_back(is_changed || depends);
    steps.push_back({{"step", step.name()},
                     {"kind", get_public_name(step.kind())},
                     {"next", is_hit                      ? "cached"
                              : is_changed || always_runs ? "runs"
                              : depends                   ? "depends"
                                                          : "cached"},
                     {"last", step.report().outcome() == cache::StepReport::CACHED ? "cached" : "ran"}});
  }
  return steps;
}

Json make_why_report(const CommandCache& command_cache) {
  cache::Cache& cache = command_cache.get_cache();
  bool is_hit = cache.find(cache::Tier::kLocal, command_cache.get_key()).has_value();
  std::optional<MissRecord> record = command_cache.find_miss_record();
  bool is_same_command = record.has_value();
  for (const std::string& argument : command_cache.get_command().args()) {
    if (!record && looks_like_source(argument)) record = CommandCache::find_miss_record(cache, argument);
  }
  Strings changes = cache.list_changes(command_cache.get_key(), kMaxChanges);
  if (!record)
    return {{"cached", is_hit},
            {"changes", is_hit ? Strings() : changes},
            {"steps", Json::array()},
            {"last", nullptr}};
  if (!is_same_command) changes = list_command_changes(command_cache.get_command(), *record);
  if (get_working_directory() != record->directory()) record->clear_steps();
  Json steps = make_step_list(cache, *record, is_hit, is_same_command, changes);
  return {
      {"cached", is_hit},
      {"changes", is_hit ? Strings() : changes},
      {"steps", steps},
      {"last",
       {{"time", record->time()},
        {"folder", record->directory()},
        {"command", Strings(record->argv().begin(), record->argv().end())},
        {"changes", Strings(record->changes().begin(), record->changes().end())},
        {"uncached", record->uncached() == NO_REASON ? Json() : Json(get_public_name(record->uncached()))}}}};
}

void print_steps(const Json& steps, const char* when, const char* state, const char* title) {
  Strings names;
  for (const Json& step : steps) {
    if (step[when] == state)
      names.push_back(step["step"].get<std::string>() + (step["kind"] == "preprocess" ? " -E" : ""));
  }
  if (!names.empty()) fmt::print("  {}: {}\n", title, escape_unprintable(join(names, ", ")));
}

void print_text(const Json& report) {
  const Json& last = report["last"];
  if (report["cached"]) {
    fmt::print("The next compile is a hit: the cache has its result.\n");
  } else if (!report["cacheable"]) {
    fmt::print(
        "Such a command is never cached: it is no compile by nvcc, clang or gcc, or a wrapper runs it.\n");
  } else if (last.is_null() && report["changes"].empty()) {
    fmt::print("The cache knows no earlier compile of this. Another checkout's may still serve.\n");
  } else {
    fmt::print("The next compile is a miss:\n");
    for (const std::string change : report["changes"]) fmt::print("  {}\n", escape_unprintable(change));
    if (report["changes"].empty())
      fmt::print("  nothing has changed, but the last result is not in the cache\n");
    print_steps(report["steps"], "next", "runs", "runs");
    print_steps(report["steps"], "next", "depends", "runs if its input turns out different");
    print_steps(report["steps"], "next", "cached", "cached");
  }
  if (last.is_null()) return;
  fmt::print("\nThe last miss was at {:%F %T}:\n", fmt::localtime(last["time"].get<time_t>()));
  fmt::print("  {}\n", escape_unprintable(join(last["command"], " ")));
  for (const std::string change : last["changes"]) fmt::print("  because {}\n", escape_unprintable(change));
  print_steps(report["steps"], "last", "ran", "ran");
  print_steps(report["steps"], "last", "cached", "cached");
  if (!last["uncached"].is_null()) fmt::print("  not stored: {}\n", last["uncached"].get<std::string>());
}

}  // namespace

void print_why_report(Strings argv, const std::string& source, bool json) {
  Environment environment = Environment::current();
  Settings settings = Settings::read(environment);
  // The working directory may change below.
  if (!settings.cache_directory.empty() && !settings.cache_directory.starts_with('/'))
    settings.cache_directory.insert(0, get_working_directory() + "/");
  auto cache = open_cache_or_throw(settings, environment);
  if (argv.empty()) {
    auto record = CommandCache::find_miss_record(*cache, source);
    if (!record) throw std::runtime_error("the cache knows no compile of " + source);
    check_syscall(::chdir(record->directory().c_str()), "cannot enter " + record->directory());
    argv.assign(record->argv().begin(), record->argv().end());
  }
  Command command = find_compiler_or_throw(std::move(argv), settings);
  Json report = make_why_report(CommandCache(*cache, command, settings));
  cache->get_statistics().save();
  report["cacheable"] =
      get_driver_mode(command) != DriverMode::kOther || Driver::create(command, {settings}).has_value();
  json ? print_json(report) : print_text(report);
}

}  // namespace archmux
