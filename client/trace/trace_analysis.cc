#include "client/trace/trace_analysis.h"

#include <fcntl.h>

#include <unordered_set>
#include <utility>

#include "client/process/files.h"
#include "client/trace/conditions.h"
#include "client/trace/loader_search.h"
#include "client/trace/volatile_inputs.h"
#include "toolchains/source_scan.h"
#include "toolchains/tool_traits.h"

namespace archmux::cache {
namespace {

// The loader and the C library read these without a call that can be interposed.
constexpr const char* kUntracedVariables[] = {"LD_PRELOAD", "LD_AUDIT", "LANG",       "LANGUAGE",
                                              "LC_ALL",     "LC_CTYPE", "LC_MESSAGES"};

bool is_kernel_file(std::string_view path) {
  return starts_with_any(path, {"/proc/", "/sys/", "/dev/"}) && !path.starts_with("/dev/shm/");
}

// Files that allocators, thread pools and temporary-name generators read.
bool is_irrelevant_kernel_file(std::string_view path) {
  return is_any_of(path, {"/dev/null", "/dev/tty", "/dev/urandom", "/proc/meminfo", "/proc/stat",
                          "/proc/filesystems", "/proc/mounts", "/proc/self/exe", "/proc/self/maps",
                          "/proc/self/status", "/proc/self/statm", "/proc/self/cgroup"}) ||
         starts_with_any(path, {"/proc/sys/", "/sys/devices/system/", "/sys/kernel/mm/", "/sys/fs/cgroup/"});
}

class TraceAnalyzer {
 public:
  TraceAnalyzer(const TracedRun& run, const FileScope& scope, const Environment& environment,
                DependencyCollector& collector)
      : run_(run),
        scope_(scope),
        environment_(environment),
        collector_(collector),
        path_directories_(split_search_path(environment.get("PATH"))),
        output_paths_(scope.outputs.begin(), scope.outputs.end()) {}

  Reason analyze() {
    for (std::string& path : run_.get_texts(Access::kRead)) read_paths_.insert(std::move(path));
    if (Reason reason = analyze_options()) return reason;
    for (std::string& path : run_.get_texts(Access::kCreated)) output_paths_.insert(std::move(path));
    std::vector<Invocation> invocations = run_.get_invocations();
    scan_sources(invocations);
    std::vector<Invocation> wrappers;
    std::ranges::copy_if(invocations, std::back_inserter(wrappers), is_wrapper);
    for (const Invocation& wrapper : wrappers) {
      // A shell can only compare mtimes, which the scan of its script detects.
      if (get_interpreter(wrapper.program) != Interpreter::kShell)
        time_readers_.insert(wrapper.events.front());
    }
    for (const TraceEvent& event : run_.trace) {
      if (Reason reason = analyze_event(event)) return reason;
    }
    for (const char* name : kUntracedVariables) collector_.add(Condition::VARIABLE, name);
    if (run_.has_output()) collector_.add(Condition::TERMINAL);
    if (Reason reason = add_loader_search(invocations, collector_)) return reason;
    collector_.add_pragma_once_conditions(has_import_);
    return check_volatile_inputs(wrappers, collector_);
  }

 private:
  Reason analyze_options() {
    Strings options = run_.get_texts(Access::kArgument);
    for (const Strings& more : {read_indirect_options(run_, environment_), list_linker_options(options)})
      options.insert(options.end(), more.begin(), more.end());
    options_ = get_option_traits(options);
    uses_precompiled_header_ = uses_precompiled_header(options, run_.get_texts(Access::kRead));
    if (options_.queries_cpu) collector_.add(Condition::CPU);
    return options_.is_unrepeatable ? UNCACHEABLE_OPTION : NO_REASON;
  }

  void scan_sources(const std::vector<Invocation>& invocations) {
    for (const std::string& path : list_read_sources(invocations)) {
      if (scope_.is_private(path)) continue;
      TimeDirectives directives = find_time_directives(read_file(path).value_or(""));
      has_dependency_pragma_ |= directives.has_dependency_pragma;
      has_import_ |= directives.has_import;
    }
  }

  Reason analyze_event(const TraceEvent& event) {
    const std::string& text = event.text;
    switch (event.access) {
      case Access::kProgram:
        return analyze_program_start(event);
      case Access::kVariable:
        // A linker searches LD_LIBRARY_PATH for the libraries that its inputs need.
        if (is_relevant_variable(text) || (text == "LD_LIBRARY_PATH" && tools_[event.process].is_linker))
          collector_.add(Condition::VARIABLE, text);
        if (text == "PWD") collector_.add(Condition::WORKING_DIRECTORY);
        return NO_REASON;
      case Access::kResolved:
      case Access::kWorkingDirectory:
        if (!text.starts_with('/')) collector_.add(Condition::WORKING_DIRECTORY);
        return NO_REASON;
      case Access::kClock:
        return tools_[event.process].always_reads_clock ? NO_REASON : TIME_MACRO;
      case Access::kOpaque:
        return SPECIAL_INPUT;
      case Access::kWriteFailed:
        return SYSTEM_ERROR;
      case Access::kChecksum:
        // With the same stat data, the contents may still have changed since the tool read them.
        if (output_paths_.contains(text) || is_kernel_file(text)) return NO_REASON;
        return get_checksum(collector_.get_digest(text)) == event.fingerprint ? NO_REASON : INPUT_CHANGED;
      case Access::kLibrary:
        if (mentions_preloaded_library(text)) return NO_REASON;
        collector_.add(Condition::LIBRARY_SEARCH, std::string(get_base_name(text)));
        return analyze_path_access(event);
      case Access::kMissing:
      case Access::kFound:
      case Access::kRead:
      case Access::kListed:
      case Access::kStarted:
      case Access::kExecuting:
        return analyze_path_access(event);
      default:
        return NO_REASON;
    }
  }

  Reason analyze_program_start(const TraceEvent& event) {
    const TraceEvent* next = &event != &run_.trace.back() ? &event + 1 : nullptr;
    bool has_argument = next != nullptr && next->access == Access::kArgument;
    ToolTraits& traits = tools_[event.process];
    traits = get_tool_traits(get_base_name(event.text), has_argument ? next->text : "");
    traits.records_times |= time_readers_.contains(&event);
    if (traits.may_read_any_variable) {
      collector_.add(Condition::VARIABLE_NAMES);
      for (const std::string& name : list_relevant_variables(environment_))
        collector_.add(Condition::VARIABLE, name);
    }
    return analyze_path_access(event);
  }

  Reason analyze_path_access(const TraceEvent& event) {
    const std::string& path = event.text;
    bool is_open = event.access == Access::kRead || event.access == Access::kListed;
    if (event.access == Access::kExecuting && queries_gpu(get_base_name(path))) return NATIVE_GPU;
    if (tools_[event.process].is_linker && searches_past_output(event)) return INPUT_CHANGED;
    if (output_paths_.contains(path) ||
        (!is_open && (path == scope_.temp_directory || path == scope_.temp_directory + "/")))
      return NO_REASON;
    if (scope_.is_private(path))
      return event.access != Access::kRead || contains(scope_.inputs, path) ? NO_REASON : SPECIAL_INPUT;
    if (path == "/proc/cpuinfo") {
      collector_.add(Condition::CPU);
      return NO_REASON;
    }
    if (is_kernel_file(path)) {
      bool is_missing_file = event.access == Access::kMissing && path.starts_with("/proc/self/cwd");
      return (is_open && !is_irrelevant_kernel_file(path)) || is_missing_file ? SPECIAL_INPUT : NO_REASON;
    }
    const FileStatus* status = collector_.look_up(path);
    if (!is_open && (status == nullptr || !S_ISDIR(status->mode)) &&
        contains(path_directories_, get_parent_directory(path)))
      collector_.add(Condition::PROGRAM_SEARCH, std::string(get_base_name(path)));
    if (event.access == Access::kListed) {
      collector_.add(Condition::DIRECTORY_CONTENTS, path);
      // The listing is read now, and must equal the one that the tool read.
      auto directory = FileStatus::read(AT_FDCWD, path, true);
      if (event.fingerprint != kNoFingerprint &&
          (!directory || directory->fingerprint() != event.fingerprint))
        return INPUT_CHANGED;
    }
    return check_file_state(event, status);
  }

  // Whether a linker tries another library after its own missing output, which the next run would find.
  bool searches_past_output(const TraceEvent& event) {
    std::string_view name = strip_library_extension(get_base_name(event.text));
    std::string_view& missed = missed_outputs_[event.process];
    if (!output_paths_.contains(event.text)) return std::exchange(missed, {}) == name && !name.empty();
    missed = event.access == Access::kMissing ? name : "";
    return false;
  }

  Reason check_file_state(const TraceEvent& event, const FileStatus* status) {
    if (event.access == Access::kMissing) return status == nullptr ? NO_REASON : INPUT_CHANGED;
    bool was_read =
        event.access == Access::kRead || event.access == Access::kProgram || event.access == Access::kLibrary;
    bool has_fingerprint =
        was_read || (event.fingerprint != kNoFingerprint && event.fingerprint != kExistsFingerprint);
    // lstat also succeeds for a dangling symlink.
    if (status == nullptr && event.fingerprint == kExistsFingerprint && !get_lstat(event.text))
      return INPUT_CHANGED;
    if (status == nullptr) return has_fingerprint ? INPUT_CHANGED : NO_REASON;
    if (S_ISDIR(status->mode)) return NO_REASON;
    if (!S_ISREG(status->mode)) return was_read ? SPECIAL_INPUT : NO_REASON;
    if (has_fingerprint && status->fingerprint() != event.fingerprint) return INPUT_CHANGED;
    const ToolTraits& tool = tools_[event.process];
    // nvlink records the times of sources, which it never opens.
    bool records_time = tool.records_times && !(tool.is_linker && read_paths_.contains(event.text));
    bool checks_time = tool.is_clang && uses_precompiled_header_;
    if ((event.access == Access::kRead && (has_dependency_pragma_ || checks_time)) ||
        (event.access == Access::kFound && (records_time || checks_time)))
      collector_.add(Condition::MODIFIED, event.text);
    if (event.access == Access::kRead && tool.is_clang && options_.records_inodes)
      collector_.add(Condition::INODE, event.text);
    return NO_REASON;
  }

  const TracedRun& run_;
  const FileScope& scope_;
  const Environment& environment_;
  DependencyCollector& collector_;
  Strings path_directories_;
  std::unordered_set<std::string> output_paths_;
  std::unordered_set<std::string> read_paths_;
  std::map<pid_t, ToolTraits> tools_;
  std::map<pid_t, std::string_view> missed_outputs_;
  // The kProgram events of wrappers that may use the mtimes of the files that they stat.
  std::set<const TraceEvent*> time_readers_;
  OptionTraits options_;
  bool uses_precompiled_header_ = false;  // clang then checks the mtimes of its sources.
  bool has_dependency_pragma_ = false;
  bool has_import_ = false;
};

}  // namespace

OrReason<Strings> list_written_files(const TracedRun& run, const FileScope& scope) {
  if (!run.is_fully_traced()) return std::unexpected(UNTRACED_TOOL);
  std::set<std::string> created;
  std::set<std::string> removed;
  std::unordered_set<std::string_view> read;
  for (const TraceEvent& event : run.trace) {
    const std::string& path = event.text;
    if (scope.is_private(path) || is_irrelevant_kernel_file(path)) continue;
    if (event.access == Access::kRead && !created.contains(path)) read.insert(path);
    if (event.access == Access::kRemoved) removed.insert(path);
    if (event.access == Access::kCreated) created.insert(path);
    bool keeps_old_contents = (event.access == Access::kUpdated && !created.contains(path)) ||
                              (event.access == Access::kCreated && read.contains(path));
    if (keeps_old_contents) return std::unexpected(UNDECLARED_OUTPUT);
  }
  if (!std::ranges::includes(created, removed)) return std::unexpected(UNDECLARED_OUTPUT);
  Strings written;
  for (const std::string& path : created) {
    auto info = get_lstat(path);
    if (info && (!S_ISREG(info->st_mode) || is_kernel_file(path))) return std::unexpected(SPECIAL_OUTPUT);
    // Another process has removed the file.
    if (!info && !removed.contains(path)) return std::unexpected(INPUT_CHANGED);
    if (info) written.push_back(path);
  }
  return written;
}

Strings read_indirect_options(const TracedRun& run, const Environment& environment) {
  Strings options = run.get_texts(Access::kArgument);
  auto argument_count = std::ssize(options);
  auto append_options = [&](std::string_view text) {
    std::ranges::move(split_options_text(text), std::back_inserter(options));
  };
  for (const std::string& path : run.get_texts(Access::kRead)) {
    if (is_options_file(options, path)) append_options(read_file(path).value_or(""));
  }
  append_options(environment.get(kOverrideOptionsVariable));
  return {options.begin() + argument_count, options.end()};
}

Reason analyze_trace(const TracedRun& run, const FileScope& scope, const Environment& environment,
                     DependencyCollector& collector) {
  return TraceAnalyzer(run, scope, environment, collector).analyze();
}

}  // namespace archmux::cache
