#include "client/launcher/request.h"

#include <fcntl.h>

#include <filesystem>

#include "client/cache/result_codec.h"
#include "client/drivers/command_line.h"
#include "client/launcher/cache_maintenance.h"
#include "client/launcher/log.h"
#include "client/launcher/plain_run.h"
#include "client/launcher/verify.h"
#include "client/process/files.h"
#include "client/process/output_streams.h"
#include "client/process/signals.h"
#include "proto/base/resource_limits.h"
#include "toolchains/source_files.h"

namespace archmux {
namespace {

Hello make_hello(const Command& command, const RequestState& state, uint64_t parent_request) {
  auto source = std::ranges::find_if(command.args(), looks_like_source);
  bool has_source = source != command.args().end();
  std::filesystem::path directory = get_working_directory();
  Hello hello;
  hello.set_label(std::string(get_base_name(command.path)) + (has_source ? " " + *source : ""));
  hello.set_directory(directory);
  hello.set_source(has_source ? (directory / *source).lexically_normal().string()
                              : std::to_string(compute_stable_hash(join(command.argv, " "))));
  if (std::string output = find_output_path(command.argv); !output.empty())
    hello.set_output((directory / output).lexically_normal());
  hello.set_build(state.build.key);
  hello.set_job_limit(state.build.jobs * state.threads.threads_per_job);
  *hello.mutable_resource_limits() = get_own_resource_limits();
  hello.set_parent_request(parent_request);
  if (auto compiler = FileStatus::read(AT_FDCWD, command.path, true))
    hello.set_compiler(compiler->size * 1'000'003 + compiler->modified.tv_sec);
  return hello;
}

class RequestHandler {
 public:
  RequestHandler(const Command& command, const Settings& settings, uint64_t parent_request)
      : command_(command), state_{.settings = settings}, parent_request_(parent_request) {}

  ProcessResult run() {
    auto start_time = std::chrono::steady_clock::now();
    ProcessResult result;
    try {
      bool is_hit = try_restore_from_cache();
      if (!is_hit) result = compile();
      // The compiler decides what a failure to write its output means.
      if (has_lost_output() && result.succeeded()) result = Subprocess(command_, Streams::kInherited).wait();
      report_unverified(state_);
      if (!is_hit) report_finished(result);
      if (cache_ && cache_->get_remote_client() != nullptr) cache_->get_remote_client()->print_warning();
    } catch (const Interrupted& interrupted) {
      result = {.status = 128 + interrupted.signal, .signal = interrupted.signal};
    }
    const std::string& log_path = state_.settings.log;
    if (!log_path.empty() && (parent_request_ == 0 || state_.outcome.unsplit() == NO_REASON)) {
      log_request(
          log_path, command_, state_.outcome, result.status,
          std::chrono::round<std::chrono::milliseconds>(std::chrono::steady_clock::now() - start_time));
    }
    return result;
  }

 private:
  bool try_restore_from_cache() try {
    cache_ = cache::Cache::open(state_.settings, command_.environment);
    if (!cache_) return false;
    hit_ = state_.command_cache.emplace(*cache_, command_, state_.settings).find();
    auto printed =
        hit_ && !state_.settings.verify ? cache::restore_command_result(hit_->result) : std::nullopt;
    if (!printed) return false;
    print_output(printed->out, printed->err);
    state_.outcome.set_cached(true);
    cache_->count_lookup(WHOLE_COMMAND, true);
    if (!report_hits(1)) cache_->get_statistics().add(cache::CacheStatistics::kUnreported);
    // A hit in the shared tier has added to the local one.
    cache_->has_shared_tier() ? trim_in_background(*cache_) : cache_->get_statistics().save();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  ProcessResult compile() {
    if (state_.settings.disabled) return run_unsplit(state_, command_, DISABLED);
    state_.threads = CommandThreads::from_command(command_);
    state_.build = Build::find_current(command_.environment.get("MAKEFLAGS"));
    state_.daemon = {make_hello(command_, state_, parent_request_),
                     parent_request_ == 0 ? IfAbsent::kStart : IfAbsent::kFail};
    if (!state_.daemon.is_connected()) return run_unsplit(state_, command_, NO_DAEMON);
    if (cache_) report_earlier_hits(*cache_);
    if (auto verified = hit_ && state_.settings.verify ? verify_hit(state_, command_, *hit_) : std::nullopt)
      return *verified;
    DriverOptions options{state_.settings, cache_.get(), [this] { state_.daemon.run_heartbeat(); }};
    for (;;) {
      SplitResult result = try_split(options);
      if (result) return std::move(*result);
      auto [reason, misprediction] = result.error();
      if (misprediction == Misprediction::kNone) return run_unsplit(state_, command_, reason);
      if (misprediction == Misprediction::kModuleId) state_.outcome.set_module_id(Finished::MISPREDICTED);
      options.mispredictions.push_back(misprediction);
    }
  }

  SplitResult try_split(const DriverOptions& options) try {
    auto refuse = [](Reason reason) { return std::unexpected(SplitError{reason}); };
    auto driver = Driver::create(command_, options);
    if (!driver) return refuse(driver.error());
    // The driver would run the link in the dry run's one slot.
    if (state_.threads.has_lto_jobs && is_host_only_link(command_)) return refuse(ONE_JOB);
    if (!state_.daemon.acquire_slots()) return refuse(state_.daemon.get_disconnect_reason());

    Driver::DryRunResult compilation = (*driver)->make_compilation();
    if (compilation && state_.settings.verify) return run_verified(state_, **driver, **compilation);
    if (compilation)
      return run_plan(state_, **compilation, *make_executor((*compilation)->get_dry_run().executor_config));
    auto& [reason, run] = compilation.error();
    if (!run || run->needs_plain_rerun()) return refuse(reason);
    if (needs_untraced_rerun(*run)) return refuse(SYSTEM_ERROR);
    state_.outcome.set_unsplit(reason);
    print_output(run->process_result.out, run->process_result.err);
    if (cache_ && get_driver_mode(command_) == DriverMode::kCompile)
      store_unsplit_result(state_, *run, {(*driver)->get_scratch().path()});
    return std::move(run->process_result);
  } catch (const OutputLimitExceeded&) {
    return std::unexpected(SplitError{TOO_MUCH_OUTPUT});
  } catch (const std::exception&) {
    // Descriptors, processes or disk space have run out. The plain compiler needs fewer, or says what is
    // wrong.
    return std::unexpected(SplitError{SYSTEM_ERROR});
  }

  void report_finished(const ProcessResult& result) {
    // The parent request continues in this slot.
    if (parent_request_ != 0 && state_.outcome.unsplit() == NO_REASON) state_.daemon.acquire_slots();
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    ToDaemon message;
    Finished& finished = *message.mutable_finished() = state_.outcome;
    finished.set_succeeded(result.succeeded());
    *finished.mutable_usage() = convert_usage(usage);
    state_.daemon.send_message(message);
    if (!cache_) return;
    bool was_split = state_.outcome.unsplit() == NO_REASON && result.succeeded();
    if (state_.outcome.cached() || was_split) cache_->count_lookup(WHOLE_COMMAND, state_.outcome.cached());
    trim_in_background(*cache_);
  }

  const Command& command_;
  std::unique_ptr<cache::Cache> cache_;
  RequestState state_;
  uint64_t parent_request_;
  std::optional<cache::Hit> hit_;
};

}  // namespace

ProcessResult run_request(const Command& command, const Settings& settings, uint64_t parent_request) {
  return RequestHandler(command, settings, parent_request).run();
}

}  // namespace archmux
