// Runs a tool with archmux-trace.so preloaded, and returns the accesses of it and its descendants.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "client/process/subprocess.h"
#include "client/trace/preload/trace.h"

namespace archmux::cache {

struct TraceEvent {
  Access access;
  std::string text;
  uint64_t fingerprint = 0;
  pid_t process = 0;
};

// One execution of a program.
struct Invocation {
  // The path of the ELF executable: the interpreter, for a script.
  std::string program;
  Strings arguments;
  // Includes the events of forked children until they execute another program.
  std::vector<const TraceEvent*> events;
};

// Returns the paths that `invocations` other than linkers opened for reading.
std::set<std::string> list_read_sources(const std::vector<Invocation>& invocations);

// By path, the checksum of each file that a run is known to have written.
using OutputChecksums = std::map<std::string, uint64_t>;

struct TracedRun {
  ProcessResult process_result;
  // Empty if there is no log, or records were lost.
  std::vector<TraceEvent> trace;

  bool has_output() const { return !process_result.out.empty() || !process_result.err.empty(); }
  bool is_fully_traced() const;
  // Returns the `text` of each event with that `access`, in order.
  Strings get_texts(Access access) const;
  // The result points into `trace`.
  std::vector<Invocation> get_invocations() const;
  // Whether `predicate` holds for the contents of a file in `list_read_sources`.
  bool has_read(const std::function<bool(std::string_view)>& predicate) const;
  // Whether the tool must run again without archmux's libraries and malloc settings. False if it has read a
  // pipe, which would be empty the second time.
  bool needs_plain_rerun() const;
  // Empty if another process changed an output before a later tool of this run had read it.
  OutputChecksums get_output_checksums() const;
};

// `private_prefix` is the path prefix of the tools' intermediate files, or empty for an uncached run.
TracedRun run_traced(const Command& command, Streams streams, const std::string& private_prefix,
                     const std::function<void()>& heartbeat = {});

}  // namespace archmux::cache
