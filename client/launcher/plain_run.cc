#include "client/launcher/plain_run.h"

#include <cstring>

#include "client/drivers/command_line.h"
#include "client/drivers/compiler_lookup.h"
#include "client/executor/memory_tuning.h"
#include "client/launcher/checkout_sharing.h"
#include "client/launcher/command_slots.h"
#include "client/process/files.h"
#include "client/process/output_streams.h"
#include "client/process/signals.h"

namespace archmux {
namespace {

class PlainRun {
 public:
  PlainRun(RequestState& request, Command command, Reason reason)
      : request_(request), command_(std::move(command)), reason_(reason) {}

  ProcessResult run() {
    heartbeat_ = acquire_command_slots(request_, command_, reason_);
    // After any other reason, such as a missing daemon, the compiler runs without a trace.
    if (reason_ == OTHER_COMPILER || reason_ == ONE_JOB) mode_ = get_driver_mode(command_);
    if (auto result = run_with_collected_output()) return std::move(*result);
    if (needs_fewer_processes_) return exec_in_place();
    try {
      Subprocess process(command_, Streams::kInherited);
      // After a signal, a compiler's driver would leave its tools running. Any other program handles it
      // itself.
      return detect_toolchain(command_) ? process.wait(heartbeat_)
                                        : process.wait_forwarding_signals(heartbeat_);
    } catch (const std::exception&) {
      return exec_in_place();
    }
  }

 private:
  // Returns nullopt, and prints nothing, if the output need not or cannot be collected.
  std::optional<ProcessResult> run_with_collected_output() try {
    if (mode_ != DriverMode::kOther) return run_traced_compiler();
    if ((request_.printed.out.empty() && request_.printed.err.empty()) || reason_ == TOO_MUCH_OUTPUT)
      return std::nullopt;
    ProcessResult result = Subprocess(command_, Streams::kMirrored).wait(heartbeat_);
    result.remove_output_prefix(request_.printed);
    print_output(result.out, result.err);
    return result;
  } catch (const OutputLimitExceeded&) {
    request_.outcome.set_unsplit(TOO_MUCH_OUTPUT);
    return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;
  }

  // Runs the compiler with the malloc settings, and through the cache if that is on. Returns nullopt, and
  // prints nothing, if the command must run again without them.
  std::optional<ProcessResult> run_traced_compiler() {
    bool is_cached = request_.command_cache && (mode_ == DriverMode::kCompile || has_new_output(command_));
    if (!is_cached && !request_.settings.memory_tuning) return std::nullopt;
    cache::FileScope scope{command_.environment.get_temp_directory(), false};
    if (auto restored = is_cached && !request_.settings.verify
                            ? restore_from_other_checkout(*request_.command_cache, scope)
                            : std::nullopt) {
      print_output(restored->out, restored->err);
      request_.outcome.set_cached(true);
      return restored;
    }
    Command tuned = command_;
    if (request_.settings.memory_tuning) tune_memory(tuned);
    cache::TracedRun run =
        cache::run_traced(tuned, Streams::kMirrored, is_cached ? scope.get_private_prefix() : "", heartbeat_);
    if (needs_untraced_rerun(run)) {
      request_.outcome.set_uncached(SYSTEM_ERROR);
      needs_fewer_processes_ = run.process_result.err.contains(std::strerror(EAGAIN));
      return std::nullopt;
    }
    print_output(run.process_result.out, run.process_result.err);
    if (is_cached && mode_ == DriverMode::kLink &&
        !should_store_link_outputs(cache::list_written_files(run, scope).value_or(Strings()), command_)) {
      request_.outcome.set_uncached(LINKS);
    } else if (is_cached) {
      store_unsplit_result(request_, run, scope);
    }
    return std::move(run.process_result);
  }

  // Replaces the launcher, so that the command has every process and descriptor that it would have had.
  ProcessResult exec_in_place() const {
    restore_signal_mask();
    return {.status = command_.exec()};
  }

  RequestState& request_;
  Command command_;
  Reason reason_;
  DriverMode mode_ = DriverMode::kOther;
  bool needs_fewer_processes_ = false;
  std::function<void()> heartbeat_;
};

}  // namespace

ProcessResult run_unsplit(RequestState& request, Command command, Reason reason) {
  request.outcome.Clear();
  request.outcome.set_unsplit(reason);
  return PlainRun(request, std::move(command), reason).run();
}

bool needs_untraced_rerun(const cache::TracedRun& run) {
  return run.needs_plain_rerun() || (!run.get_texts(Access::kWriteFailed).empty() &&
                                     std::ranges::none_of(run.get_texts(Access::kRead), is_pipe));
}

void store_unsplit_result(RequestState& request, const cache::TracedRun& run,
                          const cache::FileScope& scope) try {
  if (!run.process_result.succeeded()) return;
  request.command_cache->get_cache().count_lookup(WHOLE_COMMAND, false);
  auto stored = request.command_cache->store_run(run, scope);
  request.outcome.set_uncached(stored ? NO_REASON : stored.error());
  if (stored) store_for_other_checkouts(*request.command_cache, run, std::move(*stored));
} catch (const std::exception&) {
  request.outcome.set_uncached(SYSTEM_ERROR);
}

}  // namespace archmux
