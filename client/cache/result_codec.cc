#include "client/cache/result_codec.h"

#include <sys/random.h>

#include "client/process/files.h"

namespace archmux::cache {
namespace {

mode_t get_requested_mode(const Output& output) { return output.is_program() ? ACCESSPERMS : DEFFILEMODE; }

bool has_default_mode(const Output& output, const struct stat& info) {
  return (info.st_mode & ALLPERMS) == get_new_file_mode(get_requested_mode(output));
}

OrReason<Output> capture_output(const std::string& path, const FileScope& scope,
                                const OutputChecksums& checksums) {
  auto info = get_lstat(path);
  auto contents = read_file(path);
  if (!info || !contents) return std::unexpected(SPECIAL_OUTPUT);
  Output output;
  output.set_contents(std::move(*contents));
  output.set_is_program((info->st_mode & S_IXUSR) != 0);
  if (!has_default_mode(output, *info)) return std::unexpected(SPECIAL_OUTPUT);
  if (scope.is_private(path)) return output;
  auto written = checksums.find(path);
  if (written == checksums.end()) return std::unexpected(SPECIAL_OUTPUT);
  if (written->second != get_checksum(compute_digest(output.contents())))
    return std::unexpected(INPUT_CHANGED);
  return output;
}

void restore_output(const Output& output, const std::string& path, const FileScope& scope) {
  auto write_to = [&](const std::string& target) {
    write_file(target, output.contents(), get_requested_mode(output));
  };
  if (scope.is_private(path) || must_keep_inode(path)) return write_to(path);
  std::string suffix(8, '\0');
  check_syscall(::getrandom(suffix.data(), suffix.size(), GRND_NONBLOCK), "cannot name a temporary file");
  std::string temporary = get_parent_directory(path) + "/.archmux-" + to_hex(suffix);
  replace_via_temporary(temporary, path, [&] { write_to(temporary); });
}

}  // namespace

OrReason<Result> capture_result(const ProcessResult& printed, const FileScope& scope,
                                const OutputChecksums& checksums, const PathMapper& mapper) {
  if (!mapper.get_paths().empty() && !(is_text(printed.out) && is_text(printed.err)))
    return std::unexpected(SPECIAL_OUTPUT);
  Result result;
  result.set_out(mapper.map(printed.out));
  result.set_err(mapper.map(printed.err));
  for (const std::string& path : scope.outputs) {
    auto output = capture_output(path, scope, checksums);
    if (!output) return std::unexpected(output.error());
    if (mapper.contains_path(output->contents())) {
      if (!is_text(output->contents())) return std::unexpected(SPECIAL_OUTPUT);
      output->set_contents(mapper.map(output->contents()));
      output->set_has_placeholders(true);
    }
    *result.add_outputs() = std::move(*output);
  }
  return result;
}

bool can_restore_result(const Result& result, const Strings& paths) {
  return std::ranges::equal(result.outputs(), paths, [](const Output& output, const std::string& path) {
    auto old = get_lstat(path);
    return is_replaceable(path) && (!old || has_default_mode(output, *old));
  });
}

std::optional<ProcessResult> restore_result(Result& result, const FileScope& scope,
                                            const PathMapper& mapper) try {
  if (!can_restore_result(result, scope.outputs)) return std::nullopt;
  for (auto path = scope.outputs.begin(); Output & output : *result.mutable_outputs()) {
    if (output.has_placeholders()) output.set_contents(mapper.unmap(output.contents()));
    output.clear_has_placeholders();
    restore_output(output, *path++, scope);
  }
  return ProcessResult{.out = mapper.unmap(result.out()), .err = mapper.unmap(result.err())};
} catch (const std::system_error&) {
  return std::nullopt;
}

Strings get_output_paths(const Result& result) {
  Strings paths;
  for (const Output& output : result.outputs()) paths.push_back(output.path());
  return paths;
}

std::optional<ProcessResult> restore_command_result(Result& result) {
  return restore_result(result, {.is_scratch = false, .outputs = get_output_paths(result)});
}

}  // namespace archmux::cache
