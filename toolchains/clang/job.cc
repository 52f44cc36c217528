#include "toolchains/clang/job.h"

#include "toolchains/clang/rewrite.h"
#include "toolchains/clang/stages.h"

namespace archmux::clang {
namespace {

using enum TypedPath::Role;

Strings find_source(const Command& command) {
  bool has_source = command.tool.starts_with("cc1") && !contains(command.inputs, command.arguments.back());
  return has_source ? Strings{command.arguments.back()} : Strings{};
}

// All of clang's temporary names are random, so each is mapped as a whole.
PathMapper make_path_mapper(const Listing& listing, const Step& step, const Job& job) {
  Strings mapped;
  for (const File& file : listing.jobs[step.line()].outputs) {
    std::string path = get_output_path(listing, step, file);
    if (file.is_staged()) mapped.push_back(path.substr(0, path.rfind('/') + 1));
  }
  for (const auto& [role, path] : job.paths) {
    if (role != kSource && path.starts_with(listing.scratch)) mapped.push_back(path);
  }
  mapped.push_back(listing.scratch);
  return PathMapper(mapped);
}

}  // namespace

Job make_job(const Listing& listing, const Step& step, unsigned slot_count) {
  const Command& command = listing.jobs[step.line()];
  Job job{.kind = step.kind() == EARLY_HOST || step.kind() == BIND ? HOST_COMPILE : step.kind(),
          .tool = command.tool,
          .program = command.arguments.front(),
          .arguments = make_arguments(listing, step, slot_count),
          .scratch_directory = listing.scratch,
          .key_parts = make_arguments(listing, step, 1)};
  Strings inputs = command.inputs;
  if (step.kind() == EARLY_HOST)
    std::ranges::replace(inputs, command.gpu_binary->path, get_placeholder_path(listing, step));
  job.add_paths(kSource, find_source(command));
  job.add_paths(kScratchInput, inputs);
  for (const File& file : command.outputs) job.add_paths(kOutput, {get_output_path(listing, step, file)});
  if (contains(step.rewrites(), PRIVATE_DEPFILE)) job.add_paths(kOutput, {*get_depfile_path(listing, step)});
  // A link is stored only as part of its command.
  if (command.kind == LINK) return job;
  if (command.needs_all_earlier) {
    // Its inputs are named in a file that the driver wrote.
    job.uncacheable_reason = LINKS;
    return job;
  }
  job.key_specs.push_back({make_path_mapper(listing, step, job)});
  StageSplit split = get_stage_split(command, step.kind());
  if (split != StageSplit::kNone)
    job.bitcode_path = listing.scratch + "/" + std::to_string(step.line()) + ".stage.bc";
  job.has_backend_stage = split == StageSplit::kBoth;
  return job;
}

Job make_frontend_job(Job job) {
  job.arguments = make_frontend_arguments(job.arguments, job.bitcode_path);
  std::ranges::find(job.paths, kOutput, &TypedPath::role)->path = job.bitcode_path;
  return job;
}

Job make_backend_job(Job job, bool has_all_warnings) {
  job.arguments = make_backend_arguments(job.arguments, job.bitcode_path);
  if (has_all_warnings) job.arguments = enable_all_warnings(job.arguments);
  job.key_parts = job.arguments;
  job.paths = {{kScratchInput, job.bitcode_path}, {kOutput, job.get_paths(kOutput).front()}};
  Strings mapped = job.key_specs.front().path_mapper.get_paths();
  mapped.insert(mapped.begin(), job.bitcode_path);
  job.key_specs = {{PathMapper(mapped)}};
  job.version_options = {"-cc1", "-version"};
  return job;
}

Strings list_sources(const Listing& listing) {
  Strings paths;
  for (const Command& command : listing.jobs)
    std::ranges::move(find_source(command), std::back_inserter(paths));
  return paths;
}

std::vector<OutputLocation> list_outputs(const Listing& listing, const Step& step) {
  std::vector<OutputLocation> outputs;
  for (const File& file : listing.jobs[step.line()].outputs) {
    bool is_report = file.role == File::Role::kReport || file.role == File::Role::kDepfile;
    if (file.role != File::Role::kScratch)
      outputs.push_back({file.path, get_output_path(listing, step, file), is_report});
  }
  return outputs;
}

}  // namespace archmux::clang
