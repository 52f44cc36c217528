#pragma once

#include <poll.h>
#include <sys/resource.h>
#include <sys/types.h>

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "client/process/capture.h"
#include "client/process/command.h"
#include "proto/wire.pb.h"

namespace archmux {

// How a subprocess ended, and what it printed.
struct ProcessResult {
  int status = 0;  // As a shell reports it: 128 plus the signal, if one ended the process.
  int signal = 0;
  std::string out;
  std::string err;
  pid_t process = 0;
  Usage usage;

  bool succeeded() const { return status == 0; }
  // Removes what `earlier` has printed already, if this output starts with it.
  void remove_output_prefix(const ProcessResult& earlier);
};

// The most bytes of output that are collected for one command.
inline constexpr size_t kMaxOutput = size_t{256} << 20;

struct OutputLimitExceeded : std::runtime_error {
  OutputLimitExceeded() : std::runtime_error("the compiler prints too much to collect") {}
};

Usage convert_usage(const rusage& usage);

enum class Streams {
  kInherited,
  kPiped,
  // Collected, and set up like this process's: as a terminal, or with both streams in `err`.
  kMirrored,
};

// A child process with all its descendants. None outlives this object, even if this program is killed.
class Subprocess {
 public:
  // `body` runs in the child, and returns its exit status.
  Subprocess(const std::function<int()>& body, Streams streams);
  Subprocess(const Command& command, Streams streams) : Subprocess([&] { return command.exec(); }, streams) {}
  // The process of the plan's step `step`. It inherits the streams, and what `compute_message` returns in the
  // child becomes `ProcessResult::out`.
  Subprocess(uint32_t step, const std::function<std::string()>& compute_message);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  // Adds the descriptors that become readable when `poll` has something to do.
  void add_descriptors(std::vector<pollfd>& descriptors) const;
  // Collects output without blocking, and returns the result once. Throws OutputLimitExceeded.
  std::optional<ProcessResult> poll();
  size_t get_output_size() const { return result_.out.size() + result_.err.size(); }
  // Calls `heartbeat`, if it is set, every second until the process has ended.
  ProcessResult wait(const std::function<void()>& heartbeat = {});
  // Like `wait`, but a signal to this program is forwarded to the child, as if the caller had started that.
  ProcessResult wait_forwarding_signals(const std::function<void()>& heartbeat);
  // Sends the signal that interrupted this program, or else SIGTERM. SIGKILL follows.
  void cancel() const;

 private:
  void start(const std::function<int()>& body, const std::string& name_suffix);

  std::optional<OutputCapture> out_;
  std::optional<OutputCapture> err_;
  Fd report_pipe_;
  pid_t supervisor_ = 0;
  ProcessResult result_;
};

}  // namespace archmux
