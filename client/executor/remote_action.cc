#include "client/executor/remote_action.h"

#include <filesystem>
#include <ranges>
#include <set>

#include "client/cache/result_codec.h"
#include "client/executor/local_executor.h"
#include "client/process/files.h"
#include "proto/base/shell.h"
#include "toolchains/tool_traits.h"

namespace archmux {
namespace {

constexpr std::string_view kNeutralPrefix = "archmux-file-";

// On a terminal the diagnostics would have colour, and a worker does not keep the order of the two streams.
bool is_portable_output(std::string_view out, std::string_view err) {
  return out.empty() && (err.empty() || ::isatty(STDERR_FILENO) == 0);
}

// Returns the digests of the files in `dependencies`, and of the variables that are set.
std::set<std::string> collect_digests(const cache::Dependencies& dependencies) {
  std::set<std::string> digests;
  for (const cache::Condition& condition : dependencies.conditions()) {
    if (condition.kind() == cache::Condition::VARIABLE && !condition.value().empty())
      digests.insert(condition.value());
  }
  for (const cache::Directory& directory : dependencies.directories()) {
    for (const cache::Entry& entry : directory.entries()) {
      if (entry.type() == cache::Entry::FILE || entry.type() == cache::Entry::PROGRAM)
        digests.insert(entry.value());
    }
  }
  return digests;
}

// Returns the path of the program that started last in `run`, followed by those of its libraries.
Strings list_tool_files(const cache::TracedRun& run) {
  std::vector<cache::Invocation> invocations = run.get_invocations();
  if (invocations.empty()) return {};
  Strings paths{invocations.back().program};
  for (const cache::TraceEvent* event : invocations.back().events) {
    if (event->access == Access::kLibrary && !mentions_preloaded_library(event->text) &&
        !contains(paths, event->text))
      paths.push_back(event->text);
  }
  return paths;
}

// Traces a start of the job's tool, unless the cache has that result. Its output lists the tool's files.
std::optional<cache::Hit> probe_tool(Job probe, const ExecutorConfig& config) {
  probe.arguments.resize(1);
  if (!probe.shell_command.empty())
    probe.shell_command = quote_for_shell(probe.arguments[0]) + " " + join(probe.version_options, " ");
  std::ranges::copy(probe.version_options, std::back_inserter(probe.arguments));
  Environment environment = make_job_environment(probe, config.environment);
  cache::KeyBuilder key("tools");
  key.add(probe.program)
      .add(probe.arguments)
      .add(environment.get("PATH"))
      .add(environment.get("LD_LIBRARY_PATH"));
  for (const std::string& name : probe.expanded_variables) key.add(environment.get(name));
  if (auto hit = config.cache->find(cache::Tier::kLocal, key.digest())) return hit;

  cache::TracedRun run = LocalExecutor(config).trace_tool(probe, Streams::kPiped);
  run.process_result = {};
  std::ranges::copy(kBackendVariables, std::back_inserter(probe.expanded_variables));
  auto dependencies =
      config.cache->get_tracker().collect(run, {probe.scratch_directory}, probe.expanded_variables);
  if (!dependencies) return std::nullopt;
  cache::Hit hit{std::move(*dependencies)};
  hit.result.set_out(join(list_tool_files(run), "\n"));
  config.cache->store(cache::Tier::kLocal, key.digest(), hit.dependencies, hit.result);
  return hit;
}

}  // namespace

std::unique_ptr<RemoteAction> RemoteAction::create(const Job& job, const ExecutorConfig& config) {
  RemoteClient* client = config.cache->get_remote_client();
  auto is_set = [&](const char* name) { return config.cache->get_tracker().get_environment().has(name); };
  if (client == nullptr || job.program.empty() || std::ranges::any_of(kBackendVariables, is_set))
    return nullptr;
  const remote::State& state = client->get_state();
  if (!state.can_read() && !state.can_write() && state.pool().slots() == 0) return nullptr;
  auto action = std::make_unique<RemoteAction>(*config.cache, get_file_scope(job));
  return action->add_tool(job, config) && action->add_files_and_arguments(job) ? std::move(action) : nullptr;
}

bool RemoteAction::add_tool(const Job& job, const ExecutorConfig& config) {
  auto probed = probe_tool(job, config);
  if (!probed) return false;
  tool_dependencies_ = std::move(probed->dependencies);
  auto paths = split(probed->result.out(), '\n');
  auto loader = std::ranges::find_if(
      paths, [](std::string_view path) { return get_base_name(path).starts_with("ld-"); });
  auto is_portable_path = [](std::string_view path) {
    return path.starts_with('/') && escape_unprintable(get_base_name(path)) == get_base_name(path);
  };
  // A wrapper in the tool's place may do anything.
  if (cache::depends_on_all_variables(tool_dependencies_) || loader == paths.end() ||
      !std::ranges::all_of(paths, is_portable_path))
    return false;
  for (std::string_view path : paths) task_.add_tools(std::string(path));
  auto get_worker_path = [](std::string_view path) { return "tools/" + std::string(get_base_name(path)); };
  for (std::string argument : Strings{get_worker_path(*loader), "--inhibit-cache", "--library-path", "tools",
                                      get_worker_path(paths.front())})
    task_.add_arguments(std::move(argument));
  return true;
}

bool RemoteAction::add_files_and_arguments(const Job& job) {
  Strings paths = scope_.inputs;
  paths.insert(paths.end(), scope_.outputs.begin(), scope_.outputs.end());
  Strings names;
  for (const std::string& path : paths) {
    names.push_back(std::string(kNeutralPrefix) + std::to_string(names.size()) + "-" +
                    std::filesystem::path(path).extension().native());
    path_mapper_.add(path, "./" + names.back());
  }
  for (size_t index = 0; index < paths.size(); ++index) {
    std::string base_name(get_base_name(paths[index]));
    if (contains(job.key_specs.front().path_mapper.get_paths(), base_name))
      path_mapper_.add(base_name, names[index]);
    if (index >= scope_.inputs.size()) {
      task_.add_outputs(names[index]);
      continue;
    }
    remote::File& input = *task_.add_inputs();
    input.set_name(names[index]);
    input.set_contents(read_file_or_throw(paths[index]));
    if (contains_substring(input.contents(), kNeutralPrefix)) return false;
  }
  for (const std::string& argument : std::views::drop(job.arguments, 1)) {
    std::string mapped = path_mapper_.map(argument);
    // Servers differ in how they encode unprintable text.
    if (mapped != escape_unprintable(mapped) || argument.contains(kNeutralPrefix) ||
        mapped.contains(scope_.temp_directory))
      return false;
    task_.add_arguments(std::move(mapped));
  }
  return true;
}

std::optional<JobResult> RemoteAction::look_up() const {
  return client_.get_state().can_read() ? restore(client_.look_up(task_), cache::StepReport::CACHED)
                                        : std::nullopt;
}

std::optional<JobResult> RemoteAction::execute(const std::function<void()>& heartbeat) const {
  return restore(client_.execute(task_, heartbeat), cache::StepReport::RAN);
}

std::optional<JobResult> RemoteAction::restore(std::optional<cache::Result> result,
                                               cache::StepReport::Outcome outcome) const {
  cache::Dependencies dependencies = tool_dependencies_;
  if (!result || !is_portable_output(result->out(), result->err()) || !is_text(result->err()) ||
      !cache_.get_tracker().validate(dependencies).changes.empty())
    return std::nullopt;
  for (cache::Output& output : *result->mutable_outputs()) {
    if (!contains_substring(output.contents(), kNeutralPrefix)) continue;
    if (!is_text(output.contents())) return std::nullopt;
    output.set_contents(path_mapper_.unmap(output.contents()));
    // The tool has derived another name from a neutral one.
    if (contains_substring(output.contents(), kNeutralPrefix)) return std::nullopt;
  }
  auto printed = cache::restore_result(*result, scope_, path_mapper_);
  if (!printed) return std::nullopt;
  cache::DependencyCollector collector = cache_.get_tracker().make_collector();
  collector.add(dependencies);
  if (!printed->err.empty()) collector.add(cache::Condition::TERMINAL);
  return JobResult{outcome, {std::move(*printed)}, collector.take_dependencies()};
}

void RemoteAction::upload(const JobResult& result) const {
  const ProcessResult& printed = result.run.process_result;
  if (!client_.get_state().can_write() || !is_portable_output(printed.out, printed.err) ||
      !std::ranges::includes(collect_digests(tool_dependencies_), collect_digests(*result.dependencies)))
    return;
  auto captured = cache::capture_result(printed, scope_, result.output_checksums, path_mapper_);
  auto names_scratch = [&](const cache::Output& output) {
    return contains_substring(output.contents(), scope_.temp_directory);
  };
  if (captured && std::ranges::none_of(captured->outputs(), names_scratch))
    client_.store(task_, std::move(*captured));
}

}  // namespace archmux
