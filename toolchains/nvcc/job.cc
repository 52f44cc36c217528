#include "toolchains/nvcc/job.h"

#include <ranges>

#include "toolchains/gnu/options.h"
#include "toolchains/nvcc/hermetic.h"
#include "toolchains/nvcc/host_flags.h"
#include "toolchains/nvcc/host_unit.h"
#include "toolchains/nvcc/module_id.h"
#include "toolchains/nvcc/rewrite.h"
#include "toolchains/tool_traits.h"

namespace archmux::nvcc {
namespace {

using Role = TypedPath::Role;

// Returns the arguments that a shell would make of `text`, or none if that takes more than removing quotes
// and substituting the listing's own variable at the start of the program's path, as in "$CICC_PATH/cicc".
Strings expand_arguments(const std::string& text, const Listing& listing) {
  Strings arguments;
  for (ShellWord& word : split_shell_words(text).value_or(std::vector<ShellWord>())) {
    std::string_view spelling = std::string_view(text).substr(word.begin, word.end - word.begin);
    if (arguments.empty() && spelling.starts_with("\"$") &&
        spelling.find_first_of("$`\\'", 2) == std::string::npos) {
      size_t name_end = std::min(word.value.find('/'), word.value.size());
      std::string prefix = word.value.substr(1, name_end - 1) + "=";
      auto is_assignment = [&](const std::string& assignment) { return assignment.starts_with(prefix); };
      auto assignment =
          std::ranges::find_if(listing.environment.rbegin(), listing.environment.rend(), is_assignment);
      if (assignment == listing.environment.rend() || word.multiplies) return {};
      word.value.replace(0, name_end, assignment->substr(prefix.size()));
    } else if (word.expands || spelling.starts_with('~') || spelling.contains('{')) {
      return {};
    }
    arguments.push_back(std::move(word.value));
  }
  return arguments;
}

// The caller's part of the two search paths is left out of keys, because dependencies cover it.
std::string remove_caller_search_path(const std::string& assignment, const JobContext& context) {
  std::string name = assignment.substr(0, assignment.find('='));
  std::string suffix = is_any_of(name, {"PATH", "LD_LIBRARY_PATH"}) ? context.get_variable(name) : "";
  return assignment.ends_with(suffix) ? assignment.substr(0, assignment.size() - suffix.size()) : assignment;
}

bool has_hidden_flags(const Command& host_compile, const RunSummary& run) {
  Strings driver_arguments;
  Strings other_options = run.indirect_options;
  for (const auto& [program, arguments] : run.invocations) {
    std::string_view name = get_base_name(program);
    bool is_driver = is_gcc_driver(name) || get_tool_traits(name, "").is_clang;
    // A wrapper may also ask the driver for its version.
    if (is_driver && contains(arguments, "-c"))
      std::ranges::copy(arguments, std::back_inserter(driver_arguments));
    if (name.starts_with("cc1")) std::ranges::copy(arguments, std::back_inserter(other_options));
  }
  return contradicts_listing(host_compile, driver_arguments, other_options);
}

// Returns the key of a host compile that survives edits to device code. The job's inputs are the host source,
// its stubs and, last, the GPU binary's placeholder.
KeySpec make_normalized_host_key(const Command& command, const Strings& directories) {
  bool has_debug_info = classify_host_flags(command).debug_info;
  auto normalize = [keeps_lines = has_debug_info || uses_line_numbers(command.text)](
                       std::span<const std::string_view> inputs) -> std::optional<std::string> {
    bool needs_lines = keeps_lines || std::ranges::any_of(inputs, uses_line_numbers);
    std::string normalized(inputs.back());
    for (std::string_view input : inputs.first(inputs.size() - 1)) {
      auto text = normalize_host_source(input, needs_lines);
      if (!text) return std::nullopt;
      normalized.append("\f").append(*text);
    }
    return normalized;
  };
  // Only gcc qualifies: clang's warnings depend on the source's layout, and its debug info has the source's
  // checksum. A wrapper may have added flags that expose line numbers.
  auto accepts = [has_debug_info](const RunSummary& run) {
    auto exposes_lines = [&](auto& invocation) {
      return gnu::exposes_line_numbers(invocation.arguments, has_debug_info);
    };
    auto is_gcc = [](auto& invocation) { return get_base_name(invocation.program) == "cc1plus"; };
    return !run.has_output && std::ranges::none_of(run.invocations, exposes_lines) &&
           std::ranges::any_of(run.invocations, is_gcc);
  };
  return {PathMapper(directories), normalize, accepts};
}

// Two objects must not share a random module id, so the job that writes one is keyed by the command's
// outputs. A device link cannot take even two copies of one such object, so there the id is not stored at
// all.
void keep_module_id_unique(const Listing& listing, const Command& command, const JobContext& context,
                           Job& job) {
  job.key_parts.push_back(context.working_directory);
  for (const Command& other : listing.commands) {
    if (other.publishes && other.kind != DEPFILE) job.key_parts.push_back(other.result->path);
  }
  job.key_parts.push_back(std::to_string(command.unit));
  auto path = find_linked_module_id(command);
  if (!path) return;
  for (KeySpec& spec : job.key_specs)
    spec.accepts = [path, read = context.read_file](const RunSummary&) {
      return !is_random_module_id(read(*path));
    };
}

void add_keys(const Listing& listing, const Step& step, const JobContext& context, Job& job) {
  const Command& command = listing.commands[step.line()];
  job.key_parts = job.arguments.empty() ? Strings{job.shell_command} : job.arguments;
  for (const std::string& assignment : listing.environment)
    job.key_parts.push_back(remove_caller_search_path(assignment, context));
  Strings directories{get_private_directory(listing, step.line()) + "/", listing.scratch};
  if (command.kind == DEVICE_COMPILE || command.kind == DEVICE_ASSEMBLE) {
    // The file names are mapped too, because an added architecture renumbers those of the others.
    Strings mapped = directories;
    for (const Strings& paths : {job.get_paths(Role::kScratchInput), command.outputs}) {
      for (const std::string& path : paths) mapped.emplace_back(get_base_name(path));
    }
    job.key_specs.push_back({PathMapper(mapped)});
  } else if (command.bundle && classify_host_flags(command).movable) {
    job.key_specs.push_back(make_normalized_host_key(command, directories));
  }
  job.key_specs.push_back({PathMapper(directories)});
  if (command.module_id) keep_module_id_unique(listing, command, context, job);
}

}  // namespace

Job make_job(const Listing& listing, const Step& step, const JobContext& context) {
  const Command& command = listing.commands[step.line()];
  std::string text = make_command_text(listing, step, context.temp_directory);
  Job job{.kind = command.kind,
          .tool = command.tool,
          .arguments = expand_arguments(text, listing),
          .shell_command = text,
          .environment = listing.environment,
          .scratch_directory = listing.scratch};
  job.add_paths(Role::kScratchInput, get_input_paths(listing, step));
  job.add_paths(Role::kOutput, get_output_paths(listing, step));
  if (!command.source.empty() && !command.source.starts_with(listing.scratch))
    job.add_paths(Role::kSource, {command.source});
  if (command.kind == HOST_COMPILE) {
    job.detect_hidden_flags = [command](const RunSummary& run) { return has_hidden_flags(command, run); };
    job.allows_hidden_flags = command.has_hidden_flags;
  }
  auto variables = find_expanded_variables(command.words);
  job.expanded_variables = variables.value_or(Strings());
  if (!variables) job.uncacheable_reason = UNCACHEABLE_OPTION;
  // A preprocessor run and a link are stored only as parts of their command.
  if (!variables || command.kind == PREPROCESS || command.kind == LINK) return job;

  add_keys(listing, step, context, job);
  auto refers_to_sources = [&](const std::string& path) { return names_sources(context.read_file(path)); };
  job.is_hermetic =
      step.is_hermetic() && context.has_remote_server &&
      (command.kind != DEVICE_ASSEMBLE || std::ranges::none_of(command.inputs, refers_to_sources));
  job.version_options = {"--version"};
  return job;
}

Strings list_sources(const Listing& listing) {
  Strings paths;
  for (const Command& command : listing.commands) {
    for (size_t index = 1; index < command.words.size(); ++index) {
      const std::string& argument = command.words[index].value;
      bool is_result = command.result && command.result->word_index == index;
      if (!argument.starts_with('-') && !is_result) paths.push_back(argument);
    }
  }
  return paths;
}

std::optional<std::string> find_ptx_output(const Command& command) {
  bool writes_ptx = command.kind == DEVICE_COMPILE && command.result && !command.publishes &&
                    command.result->path.ends_with(".ptx");
  return writes_ptx ? std::optional(command.result->path) : std::nullopt;
}

uint64_t compute_code_hash(const Command& command, std::string_view ptx) {
  size_t target = ptx.find("\n.target ");
  size_t code = target != std::string::npos ? ptx.find('\n', target + 1) : target;
  return code != std::string::npos ? compute_stable_hash(ptx.substr(code)) + command.unit : 0;
}

std::optional<std::string> find_linked_module_id(const Command& command) {
  return command.module_id && command.has("--device-c") ? std::optional(command.module_id->path)
                                                        : std::nullopt;
}

}  // namespace archmux::nvcc
