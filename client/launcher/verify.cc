#include "client/launcher/verify.h"

#include <fcntl.h>

#include <array>
#include <map>
#include <ranges>

#include "client/cache/result_codec.h"
#include "client/process/files.h"
#include "client/process/output_streams.h"
#include "toolchains/diagnostics.h"
#include "toolchains/outputs.h"

namespace archmux {
namespace {

struct SavedFile {
  std::string contents;
  mode_t mode;
  timespec modified;

  bool operator==(const SavedFile& other) const { return contents == other.contents && mode == other.mode; }
};

// By path. A missing file is nullopt.
using SavedFiles = std::map<std::string, std::optional<SavedFile>>;

// Returns the current state of the paths in `files`.
SavedFiles save_files(SavedFiles files) {
  for (auto& [path, file] : files) {
    auto info = get_lstat(path);
    file = info ? std::optional(SavedFile{read_file_or_throw(path), info->st_mode & ALLPERMS, info->st_mtim})
                : std::nullopt;
  }
  return files;
}

void restore_files(const SavedFiles& files, const std::string& suffix = "") {
  for (const auto& [name, file] : files) {
    std::string path = name + suffix;
    ::unlink(path.c_str());
    if (!file) continue;
    write_file(path, file->contents);
    ::chmod(path.c_str(), file->mode);
    std::array times{file->modified, file->modified};
    ::utimensat(AT_FDCWD, path.c_str(), times.data(), 0);
  }
}

// What one run of a command has printed and written.
struct RunOutput {
  ProcessResult process;
  SavedFiles files;
};

RunOutput normalize_run_output(RunOutput run) {
  auto normalize = [&](std::string& text) { text = normalize_temp_names(text, run.process.process); };
  normalize(run.process.out);
  normalize(run.process.err);
  for (auto& file : std::views::values(run.files)) {
    if (file) normalize(file->contents);
  }
  return run;
}

Strings list_differences(const RunOutput& first, const RunOutput& second) {
  Strings differences;
  if (first.process.status != second.process.status) differences.emplace_back("the exit status");
  if (remove_timings(first.process.out) != remove_timings(second.process.out))
    differences.emplace_back("standard output");
  if (remove_timings(first.process.err) != remove_timings(second.process.err))
    differences.emplace_back("the diagnostics");
  for (const auto& [path, file] : first.files) {
    if (file != second.files.at(path)) differences.push_back(escape_unprintable(path));
  }
  return differences;
}

void mark_verified(RequestState& request) {
  request.unverified_cause.clear();
  request.outcome.set_verified(true);
}

std::string describe_nondeterminism(const Strings& differences) {
  return "two runs of the plain compiler differ in " + join(differences, ", ");
}

// `kind` is `split` or `cached`.
ProcessResult report_mismatch(RequestState& request, const std::string& kind, const Strings& differences,
                              const RunOutput& expected, const RunOutput& actual) {
  request.outcome.set_differed(true);
  restore_files(expected.files, ".archmux-plain");
  restore_files(actual.files, ".archmux-" + kind);
  for (const std::string& path : std::views::keys(expected.files)) ::unlink(path.c_str());
  print_error("the " + kind + " compile differs from the plain one in " + join(differences, ", ") +
              "; the outputs of both are kept as *.archmux-plain and *.archmux-" + kind);
  if (expected.process.err != actual.process.err) {
    print_error("the plain compiler printed:");
    write_all(STDERR_FILENO, expected.process.err);
  }
  return {.status = 1};
}

class Verifier {
 public:
  Verifier(RequestState& request, Driver& driver, const Compilation& compilation)
      : request_(request), driver_(driver) {
    // Reports are left out, since they contain times, or intentionally more than the plain compiler's.
    for (const OutputLocation& output : compilation.list_all_outputs()) {
      if (!output.is_report) initial_files_.try_emplace(output.path);
    }
    initial_files_ = save_files(initial_files_);
  }

  SplitResult run() {
    if (auto error = run_both(false)) return std::unexpected(*error);
    RunOutput first_run = split_;
    Strings differences = list_differences(plain_, split_);
    Strings unverified;
    if (!differences.empty() && !find_nondeterminism().empty()) {
      driver_.make_deterministic();
      if (auto error = run_both(true)) {
        restore_files(initial_files_);
        return std::unexpected(*error);
      }
      differences = list_differences(plain_, split_);
      Strings nondeterministic = differences.empty() ? differences : find_nondeterminism();
      auto is_nondeterministic = [&](const std::string& difference) {
        return contains(nondeterministic, difference);
      };
      std::ranges::copy_if(differences, std::back_inserter(unverified), is_nondeterministic);
      std::erase_if(differences, is_nondeterministic);
      restore_files(first_run.files);
    }
    if (differences.empty() && !unverified.empty()) {
      request_.unverified_cause = describe_nondeterminism(unverified) + "; everything else is the same";
    } else {
      mark_verified(request_);
    }
    return differences.empty() ? first_run.process
                               : report_mismatch(request_, "split", differences, plain_, split_);
  }

 private:
  void reset_files() const {
    restore_files(initial_files_);
    driver_.get_scratch().clear();
  }

  RunOutput run_plain() const {
    request_.daemon.acquire_for_command();
    reset_files();
    return {driver_.run_plain(), save_files(initial_files_)};
  }

  std::optional<SplitError> run_both(bool is_silent) {
    plain_ = run_plain();
    reset_files();
    Driver::DryRunResult compilation = driver_.make_compilation(&plain_.process);
    if (!compilation) return SplitError{compilation.error().reason};
    auto result = run_plan(request_, **compilation,
                           *make_executor((*compilation)->get_dry_run().executor_config), is_silent);
    if (!result) return result.error();
    split_ = {std::move(*result), save_files(initial_files_)};
    // Keeping going intentionally prints more than the plain compiler.
    if (request_.settings.keep_going && !split_.process.succeeded() &&
        split_.process.err.starts_with(plain_.process.err))
      split_.process.err = plain_.process.err;
    return std::nullopt;
  }

  // Returns what a second plain run does not repeat.
  Strings find_nondeterminism() const {
    return list_differences(normalize_run_output(plain_), normalize_run_output(run_plain()));
  }

  RequestState& request_;
  Driver& driver_;
  SavedFiles initial_files_;
  RunOutput plain_;
  RunOutput split_;
};

}  // namespace

SplitResult run_verified(RequestState& request, Driver& driver, const Compilation& compilation) {
  // This remains if the verifier returns an error or throws.
  request.unverified_cause = "the split compile was abandoned";
  return Verifier(request, driver, compilation).run();
}

// Only the files are compared, since the stored diagnostics are merged.
std::optional<ProcessResult> verify_hit(RequestState& request, const Command& command, cache::Hit& hit) try {
  // A split compile that follows replaces `cause` with its own verdict.
  auto skip_comparison = [&](std::string cause) {
    request.unverified_cause = std::move(cause);
    return std::nullopt;
  };
  // Temporary names order the strings of debug info, so only a compile with the plain run's names can be
  // compared.
  if (std::ranges::count(hit.dependencies.conditions(), "TMPDIR", &cache::Condition::name) != 0)
    return skip_comparison("the cached result contains temporary file names");
  SavedFiles compared_files;
  for (const cache::Output& output : hit.result.outputs()) {
    if (!output.is_report()) compared_files.try_emplace(output.path());
  }
  auto run_plain = [&] {
    request.daemon.acquire_for_command();
    ProcessResult process = Subprocess(command, Streams::kMirrored).wait();
    return normalize_run_output(
        {{.status = process.status, .process = process.process}, save_files(compared_files)});
  };
  RunOutput plain = run_plain();
  auto printed = cache::restore_command_result(hit.result);
  if (!printed) return skip_comparison("the cached outputs cannot be restored");
  RunOutput cached{{}, save_files(compared_files)};
  Strings differences = list_differences(plain, cached);
  // What two plain runs disagree on is left to the split compile's check, which can fix their seed.
  Strings nondeterministic = differences.empty() ? differences : list_differences(plain, run_plain());
  if (!nondeterministic.empty()) return skip_comparison(describe_nondeterminism(nondeterministic));
  request.outcome.set_cached(true);
  mark_verified(request);
  if (!differences.empty()) return report_mismatch(request, "cached", differences, plain, cached);
  print_output(printed->out, printed->err);
  return ProcessResult{};
} catch (const std::exception& error) {
  request.unverified_cause = escape_unprintable(error.what());
  return std::nullopt;
}

void report_unverified(RequestState& request) {
  if (request.unverified_cause.empty()) return;
  request.outcome.set_unverified(true);
  std::string message = "warning: ARCHMUX_VERIFY could not check this command: " + request.unverified_cause;
  if (Reason reason = request.outcome.unsplit())
    message += "; the result is the plain compiler's (" + get_public_name(reason) + ")";
  print_error(message);
}

}  // namespace archmux
