#include "client/trace/traced_run.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <cstring>

#include "client/process/files.h"
#include "client/process/injection.h"
#include "client/process/limits.h"
#include "client/process/program.h"
#include "client/trace/injection_failure.h"
#include "toolchains/tool_traits.h"

namespace archmux::cache {
namespace {

// Enough for about five million lookups. Only the used part takes memory.
constexpr uint64_t kLogSize = uint64_t{512} << 20;
// Under `ulimit -v`, the mapping counts against the tool's limit.
constexpr uint64_t kSmallLogSize = uint64_t{8} << 20;
// Above the descriptor numbers that MAKEFLAGS and scripts use.
constexpr rlim_t kLogDescriptor = 200;

Fd create_trace_log(const std::string& private_prefix) {
  uint64_t size = get_resource_limit(RLIMIT_AS) == RLIM_INFINITY ? kLogSize : kSmallLogSize;
  size = std::min(size, get_resource_limit(RLIMIT_FSIZE));
  TraceHeader header{kTraceMagic, size, sizeof header};
  private_prefix.copy(header.private_prefix, sizeof header.private_prefix - 1);
  Fd log(::memfd_create("archmux-trace", MFD_CLOEXEC));
  bool is_ready = log && size > sizeof header && ::ftruncate(log.get(), static_cast<off_t>(size)) == 0 &&
                  write_all(log.get(), {reinterpret_cast<char*>(&header), sizeof header});
  rlim_t descriptor = std::min(kLogDescriptor, get_resource_limit(RLIMIT_NOFILE) - 1);
  return is_ready ? Fd(::fcntl(log.get(), F_DUPFD_CLOEXEC, descriptor)) : Fd();
}

// Stops the recording and frees the records, since a server that a wrapper started may keep the log open.
class LogCloser {
 public:
  explicit LogCloser(const Fd& log) : log_(log.get()) {}
  LogCloser(const LogCloser&) = delete;
  LogCloser& operator=(const LogCloser&) = delete;
  ~LogCloser() {
    constexpr bool kIsClosed = true;
    if (::pwrite(log_, &kIsClosed, sizeof kIsClosed, offsetof(TraceHeader, is_closed)) < 0) return;
    ::fallocate(log_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, sizeof(TraceHeader), kLogSize);
  }

 private:
  int log_;
};

std::vector<TraceEvent> read_trace_events(const Fd& log, const std::string& program) {
  TraceHeader header{};
  if (::pread(log.get(), &header, sizeof header, 0) != sizeof header || header.used > header.size) return {};
  std::string bytes(header.used - sizeof header, '\0');
  if (::pread(log.get(), bytes.data(), bytes.size(), sizeof header) != std::ssize(bytes)) return {};
  std::vector<TraceEvent> events{{Access::kExecuting, program}};
  for (std::string_view rest = bytes; !rest.empty();) {
    TraceRecord record{};
    rest.copy(reinterpret_cast<char*>(&record), sizeof record);
    if (record.access == Access::kUnfinished || record.size() > rest.size()) return {};
    events.push_back({record.access, std::string(rest.substr(sizeof record, record.length)),
                      record.fingerprint, record.process});
    rest.remove_prefix(record.size());
  }
  return events;
}

}  // namespace

// A statically linked program, or one whose environment was cleared, does not record kStarted.
bool TracedRun::is_fully_traced() const {
  std::map<std::string, int> unreported_starts;
  for (const TraceEvent& event : trace) {
    if (event.access == Access::kExecuting) ++unreported_starts[event.text];
    if (event.access == Access::kNotExecuted || event.access == Access::kStarted)
      --unreported_starts[event.text];
  }
  // A nested launcher just runs the real tool.
  return !trace.empty() && std::ranges::all_of(unreported_starts, [](const auto& program) {
    return program.second <= 0 || is_launcher(program.first);
  });
}

Strings TracedRun::get_texts(Access access) const {
  Strings texts;
  for (const TraceEvent& event : trace) {
    if (event.access == access) texts.push_back(event.text);
  }
  return texts;
}

std::vector<Invocation> TracedRun::get_invocations() const {
  std::vector<Invocation> invocations;
  std::map<pid_t, size_t> index_by_process;
  for (const TraceEvent& event : trace) {
    if (event.access == Access::kProgram) {
      index_by_process[event.process] = invocations.size();
      invocations.push_back({event.text});
    }
    auto index = index_by_process.find(event.process);
    if (index == index_by_process.end()) continue;
    Invocation& invocation = invocations[index->second];
    event.access == Access::kArgument ? invocation.arguments.push_back(event.text)
                                      : invocation.events.push_back(&event);
  }
  return invocations;
}

std::set<std::string> list_read_sources(const std::vector<Invocation>& invocations) {
  std::set<std::string> paths;
  for (const Invocation& invocation : invocations) {
    if (get_tool_traits(get_base_name(invocation.program), "").is_linker) continue;
    for (const TraceEvent* event : invocation.events) {
      if (event->access == Access::kRead) paths.insert(event->text);
    }
  }
  return paths;
}

bool TracedRun::has_read(const std::function<bool(std::string_view)>& predicate) const {
  return std::ranges::any_of(list_read_sources(get_invocations()), [&](const std::string& path) {
    return predicate(read_file(path).value_or(""));
  });
}

bool TracedRun::needs_plain_rerun() const {
  return may_be_injection_failure(process_result) && std::ranges::none_of(get_texts(Access::kRead), is_pipe);
}

OutputChecksums TracedRun::get_output_checksums() const {
  OutputChecksums checksums;
  for (const TraceEvent& event : trace) {
    if (event.access == Access::kWritten) checksums[event.text] = event.fingerprint;
    auto written = event.access == Access::kChecksum ? checksums.find(event.text) : checksums.end();
    if (written != checksums.end() && written->second != event.fingerprint) return {};
  }
  return checksums;
}

TracedRun run_traced(const Command& command, Streams streams, const std::string& private_prefix,
                     const std::function<void()>& heartbeat) {
  Command traced = command;
  bool is_traceable = !is_foreign_program(command.path.c_str()) && traced.environment.preload("trace");
  Fd log = is_traceable ? create_trace_log(private_prefix) : Fd();
  if (!log) return {Subprocess(command, streams).wait(heartbeat), {}};
  LogCloser closer(log);
  traced.environment.inject(kTraceVariable, std::to_string(log.get()));
  auto run = [&] {
    ::fcntl(log.get(), F_SETFD, 0);
    return traced.exec();
  };
  ProcessResult process_result = Subprocess(run, streams).wait(heartbeat);
  return {std::move(process_result), read_trace_events(log, command.path)};
}

}  // namespace archmux::cache
