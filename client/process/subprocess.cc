#include "client/process/subprocess.h"

#include <fcntl.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <stdexcept>

#include "client/process/files.h"
#include "client/process/signals.h"
#include "client/process/supervisor.h"

namespace archmux {
void ProcessResult::remove_output_prefix(const ProcessResult& earlier) {
  if (out.starts_with(earlier.out)) out.erase(0, earlier.out.size());
  if (err.starts_with(earlier.err)) err.erase(0, earlier.err.size());
}

Usage convert_usage(const rusage& usage) {
  timeval cpu{};
  timeradd(&usage.ru_utime, &usage.ru_stime, &cpu);
  Usage result;
  result.set_cpu_ms(cpu.tv_sec * 1000 + cpu.tv_usec / 1000);
  result.set_peak_memory(usage.ru_maxrss * 1024);
  return result;
}

Subprocess::Subprocess(const std::function<int()>& body, Streams streams) {
  if (streams != Streams::kInherited) {
    bool is_mirrored = streams == Streams::kMirrored;
    err_ = is_mirrored ? OutputCapture::create_mirror(STDERR_FILENO) : OutputCapture::create_pipe();
    if (!is_mirrored || !is_stdout_same_as_stderr()) out_ = OutputCapture::create_pipe();
  }
  auto run_redirected = [&] {
    if (err_) {
      ::dup2((out_ ? out_ : err_)->write_end(), STDOUT_FILENO);
      ::dup2(err_->write_end(), STDERR_FILENO);
    }
    return body();
  };
  start(run_redirected, "");
}

Subprocess::Subprocess(uint32_t step, const std::function<std::string()>& compute_message)
    : out_(OutputCapture::create_pipe()) {
  start([&] { return write_all(out_->write_end(), compute_message()) ? 0 : 1; }, std::to_string(step));
}

void Subprocess::start(const std::function<int()>& body, const std::string& name_suffix) {
  Pipe ends;
  report_pipe_ = std::move(ends.read_end);
  ::fcntl(report_pipe_.get(), F_SETFL, O_NONBLOCK);
  supervisor_ = start_supervisor(body, std::move(ends.write_end), name_suffix);
  if (out_) out_->close_write_end();
  if (err_) err_->close_write_end();
}

Subprocess::~Subprocess() {
  if (supervisor_ == 0) return;
  cancel();
  ::waitpid(supervisor_, nullptr, 0);
}

void Subprocess::add_descriptors(std::vector<pollfd>& descriptors) const {
  descriptors.push_back({report_pipe_.get(), POLLIN, 0});
  if (out_) descriptors.push_back({out_->read_end(), POLLIN, 0});
  if (err_) descriptors.push_back({err_->read_end(), POLLIN, 0});
}

std::optional<ProcessResult> Subprocess::poll() {
  SupervisorReport report;
  ssize_t size = ::read(report_pipe_.get(), &report, sizeof report);
  if (out_) out_->drain(result_.out, kMaxOutput);
  if (err_) err_->drain(result_.err, kMaxOutput);
  if (get_output_size() >= kMaxOutput) throw OutputLimitExceeded();
  if (size < 0) return std::nullopt;
  if (size != sizeof report) kill_orphans(supervisor_);
  int supervisor_status = 0;
  ::waitpid(std::exchange(supervisor_, 0), &supervisor_status, 0);
  if (size != sizeof report) {
    if (!WIFSIGNALED(supervisor_status)) throw std::runtime_error("cannot start a process");
    report.wait_status = supervisor_status;
  }
  result_.process = report.child;
  result_.usage = convert_usage(report.usage);
  result_.signal = WIFSIGNALED(report.wait_status) ? WTERMSIG(report.wait_status) : 0;
  result_.status = result_.signal != 0 ? 128 + result_.signal : WEXITSTATUS(report.wait_status);
  return std::move(result_);
}

ProcessResult Subprocess::wait(const std::function<void()>& heartbeat) {
  for (;;) {
    std::vector<pollfd> descriptors;
    add_descriptors(descriptors);
    wait_for_events(std::move(descriptors),
                    heartbeat ? std::optional(std::chrono::seconds(1)) : std::nullopt);
    if (heartbeat) heartbeat();
    if (auto result = poll()) return std::move(*result);
  }
}

ProcessResult Subprocess::wait_forwarding_signals(const std::function<void()>& heartbeat) {
  for (;;) {
    try {
      return wait(heartbeat);
    } catch (const Interrupted& interrupted) {
      forward_signal(supervisor_, interrupted.signal);
    }
  }
}

void Subprocess::cancel() const {
  if (supervisor_ != 0) terminate_subprocess(supervisor_, get_interrupting_signal());
}

}  // namespace archmux
