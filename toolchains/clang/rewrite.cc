#include "toolchains/clang/rewrite.h"

namespace archmux::clang {
namespace {

std::string get_private_path(const Listing& listing, const Step& step, const std::string& suffix) {
  return listing.scratch + "/" + std::to_string(step.line()) + "." + suffix;
}

}  // namespace

std::string get_output_path(const Listing& listing, const Step& step, const File& output) {
  if (!output.is_staged()) return output.path;
  return get_private_path(listing, step, std::to_string(output.argument_index))
      .append("/")
      .append(get_base_name(output.path));
}

std::optional<std::string> get_depfile_path(const Listing& listing, const Step& step) {
  if (contains(step.rewrites(), PRIVATE_DEPFILE)) return get_private_path(listing, step, "d");
  const File* depfile = listing.jobs[step.line()].find_depfile();
  return depfile != nullptr ? std::optional(get_output_path(listing, step, *depfile)) : std::nullopt;
}

std::string get_placeholder_path(const Listing& listing, const Step& step) {
  return get_private_path(listing, step, "placeholder");
}

Strings make_arguments(const Listing& listing, const Step& step, unsigned slot_count) {
  const Command& job = listing.jobs[step.line()];
  Strings arguments = job.arguments;
  auto redirect = [&](const File& file, const std::string& path) {
    std::string& argument = arguments[file.argument_index];
    argument.replace(argument.size() - file.path.size(), file.path.size(), path);
  };
  for (const File& output : job.outputs) redirect(output, get_output_path(listing, step, output));
  if (step.kind() == EARLY_HOST) redirect(*job.gpu_binary, get_placeholder_path(listing, step));
  if (contains(step.rewrites(), PRIVATE_DEPFILE)) {
    arguments.insert(arguments.end(), {"-dependency-file", *get_depfile_path(listing, step)});
  }
  if (contains(step.rewrites(), TELL_SLOTS))
    arguments.push_back("--wrapper-jobs=" + std::to_string(slot_count));
  return arguments;
}

}  // namespace archmux::clang
