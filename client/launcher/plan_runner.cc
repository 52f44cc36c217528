#include "client/launcher/plan_runner.h"

#include <ranges>

#include "client/launcher/cpu_reservation.h"
#include "client/launcher/daemon_session.h"
#include "client/launcher/jobserver_client.h"
#include "client/launcher/output_publisher.h"
#include "client/launcher/split_result.h"
#include "client/process/signals.h"

namespace archmux {
namespace {

// Returns the message of a step's process, or what its exit shows if it was killed before sending one.
StepResult parse_step_result(const ProcessResult& process) {
  StepResult result;
  if (process.succeeded() && result.ParseFromString(process.out)) return result;
  result = make_error_result(process.signal == 0 ? SYSTEM_ERROR : NO_REASON);
  if (process.signal != 0) result.set_status(process.status);
  result.set_signal(process.signal);
  return result;
}

class PlanRunner {
 public:
  PlanRunner(RequestState& request, Compilation& compilation, Executor& executor, bool is_silent)
      : request_(request),
        compilation_(compilation),
        executor_(executor),
        daemon_(request.daemon),
        session_(daemon_, compilation),
        jobserver_(request.build, 1 + count_extra_slots(request.threads.threads_per_job)),
        machine_(compilation.get_plan(), compilation.get_dry_run().request),
        plan_state_(machine_.get_plan_state()),
        publisher_(compilation, machine_, {is_silent, !request.settings.raw_diagnostics, request.printed}) {}
  PlanRunner(const PlanRunner&) = delete;
  PlanRunner& operator=(const PlanRunner&) = delete;

  ~PlanRunner() {
    // All are cancelled first, since each destructor waits for its process.
    for (const RunningStep& running : std::views::values(running_steps_)) {
      if (running.process) running.process->cancel();
    }
    if (publisher_.has_printed_more()) request_.printed = publisher_.get_output();
  }

  SplitResult run() {
    if (Reason reason = session_.open()) return std::unexpected(SplitError{reason});
    Finished& outcome = request_.outcome;
    *outcome.mutable_plain_order() = compilation_.get_plan().plain_order();
    outcome.set_bound_late(0);
    if (compilation_.count_speculative_steps() != 0) outcome.set_module_id(Finished::PREDICTED);
    // Otherwise each step's process would inherit the unsaved counts and save them too.
    if (request_.command_cache) request_.command_cache->get_cache().get_statistics().save();
    // The plan replaces the dry run's slot.
    daemon_.set_slot_count(0);
    publisher_.print_finished_output();
    for (;;) {
      while (auto message = daemon_.poll_message()) handle_message(*message);
      if (daemon_.try_rejoin()) session_.resume(machine_.make_resumption());
      if (!daemon_.is_connected()) start_step_without_daemon();
      if (running_steps_.empty() && publisher_.is_complete()) return finish_plan();
      wait_for_event();
      if (auto error = poll_processes()) return std::unexpected(*error);
    }
  }

 private:
  struct RunningStep {
    // Set if the step may start more threads than it has slots.
    std::optional<CpuReservation> cpus;
    std::optional<Subprocess> process;
  };

  void handle_message(const ToLauncher& message) {
    using enum PlanStateMachine::GrantStatus;
    if (message.has_cancel()) {
      StepId step = message.cancel();
      if (running_steps_.contains(step) &&
          std::holds_alternative<PlanStateMachine::Terminate>(
              machine_.transition(step, PlanStateMachine::CancelRequested{})))
        running_steps_.at(step).process->cancel();
      return;
    }
    const Start& grant = message.start();
    switch (message.has_start() ? machine_.check_grant(grant) : kInvalid) {
      case kAccepted:
        if (grant.is_remote()) return start_process(grant.step(), 0);
        return start_with_tokens(
            grant.step(), std::clamp(grant.slots(), 1U, 1 + plan_state_.step(grant.step()).extra_slots()));
      case kNeedsSlot:
        return session_.return_step(grant.step(), StepReturned::NEEDS_SLOT);
      case kObsolete:
        return session_.report_step(grant.step(), false, {});
      case kInvalid:
        return daemon_.disconnect();
    }
  }

  void start_step_without_daemon() {
    for (StepId step = 0; running_steps_.empty() && step < plan_state_.size(); ++step) {
      if (!plan_state_.is_ready(step)) continue;
      if (!daemon_.try_acquire_without_daemon(1)) return;
      start_with_tokens(step, 1);
    }
  }

  void start_with_tokens(StepId step, unsigned granted_count) {
    unsigned used_count = machine_.count_used_slots();
    unsigned slot_count = jobserver_.cover_slots(used_count + granted_count) - used_count;
    if (slot_count != 0) return start_process(step, slot_count);
    awaits_token_ = true;
    session_.return_step(step, StepReturned::NO_TOKEN);
  }

  // With a `slot_count` of zero, the step's tool runs on a remote worker.
  void start_process(StepId step, unsigned slot_count) {
    machine_.transition(step, PlanStateMachine::Started{slot_count});
    daemon_.set_slot_count(machine_.count_used_slots());
    publisher_.prepare_files(step);
    const Step& planned = plan_state_.step(step);
    bool has_workers = compilation_.get_dry_run().request.remote().slots() != 0 && daemon_.is_connected();
    using enum ExecutionLocation;
    StepContext context{step,
                        slot_count,
                        plan_state_,
                        planned.kind() == BIND ? &machine_.get_state(step - 1).result : nullptr,
                        executor_,
                        {.location = slot_count == 0 ? kRemote
                                     : has_workers   ? kLocalAtFirst
                                                     : kLocal,
                         .checkpoint = machine_.get_state(step).checkpoint}};
    RunningStep& running = running_steps_[step];
    bool is_lto_link = planned.kind() == LINK && request_.threads.has_lto_jobs;
    if (slot_count != 0 && (slot_count <= planned.extra_slots() || is_lto_link))
      running.cpus.emplace(slot_count);
    running.process.emplace(step, [&] {
      if (running.cpus) running.cpus->apply();
      return compilation_.execute_step(context).SerializeAsString();
    });
  }

  void wait_for_event() {
    std::vector<pollfd> descriptors;
    for (const RunningStep& running : std::views::values(running_steps_))
      running.process->add_descriptors(descriptors);
    if (awaits_token_) descriptors.push_back({jobserver_.get_descriptor(), POLLIN, 0});
    daemon_.wait_for_activity(std::move(descriptors));
    if (!awaits_token_ || !jobserver_.has_available_token()) return;
    awaits_token_ = false;
    session_.report_free_token();
  }

  std::optional<SplitError> poll_processes() {
    size_t pending_size = 0;
    for (auto next = running_steps_.begin(); next != running_steps_.end();) {
      auto& [step, running] = *next++;
      auto process_result = running.process->poll();
      if (!process_result) pending_size += running.process->get_output_size();
      if (auto error = process_result ? handle_exit(StepId{step}, *process_result) : std::nullopt)
        return error;
      if (machine_.get_output_size() + pending_size >= kMaxOutput) return SplitError{TOO_MUCH_OUTPUT};
    }
    return std::nullopt;
  }

  // Returns why the files that `step` has left rule out going on with the plan, or NO_REASON.
  Reason check_files(StepId step, const StepResult& result) const {
    const auto& files = publisher_.get_files(step);
    if (machine_.get_state(step).phase == StepState::Phase::kCancelling || result.signal() != 0)
      std::ranges::for_each(files, &OutputFile::remove_side_files);
    if (result.abort_reason() != NO_REASON) return result.abort_reason();
    if (compilation_.is_unreliable(step, result)) return SYSTEM_ERROR;
    // Only a plain run puts files that the plan does not know where the caller expects them.
    return std::ranges::any_of(files, &OutputFile::has_side_files) ? SIDE_FILES : NO_REASON;
  }

  std::optional<SplitError> handle_exit(StepId step, const ProcessResult& process_result) {
    running_steps_.erase(step);
    StepResult result = parse_step_result(process_result);
    if (plan_state_.is_required(step)) result.set_abort_reason(check_files(step, result));
    if (request_.command_cache)
      request_.command_cache->get_cache().get_tracker().import_digests(result.report().dependencies());
    auto action =
        machine_.transition(step, PlanStateMachine::Exited{std::move(result), process_result.usage});
    daemon_.set_slot_count(machine_.count_used_slots());
    jobserver_.cover_slots(machine_.count_used_slots());
    if (const auto* error = std::get_if<SplitError>(&action)) return *error;
    if (const auto* cause = std::get_if<StepReturned::Cause>(&action)) {
      // A daemon would pace the retries.
      if (*cause == StepReturned::DUPLICATE && !daemon_.is_connected())
        wait_for_events({}, std::chrono::milliseconds(100));
      session_.return_step(step, *cause);
      return std::nullopt;
    }
    return finish_step(step);
  }

  std::optional<SplitError> finish_step(StepId step) {
    const StepState& state = machine_.get_state(step);
    if (plan_state_.step(step).kind() == BIND && state.result.has_late_binding()) {
      Reason reason = state.result.late_binding();
      reason == NO_REASON ? request_.outcome.set_bound_late(request_.outcome.bound_late() + 1)
                          : request_.outcome.add_plain_order(reason);
    }
    session_.report_step(step, plan_state_.state(step) == PlanState::State::kSucceeded, state);
    if (!publisher_.publish_files(step)) return SplitError{.misprediction = Misprediction::kModuleId};
    for (const auto& [other, running] : running_steps_) {
      if (!plan_state_.is_required(other)) running.process->cancel();
    }
    publisher_.print_finished_output();
    return std::nullopt;
  }

  SplitResult finish_plan() {
    publisher_.publish_reports();
    // A file that was removed with the directory would be mistaken for one that was never written.
    if (!compilation_.get_dry_run().scratch->exists()) return std::unexpected(SplitError{SYSTEM_ERROR});
    auto results = machine_.list_reachable_results();
    bool has_failed = std::ranges::any_of(std::views::values(results), &StepResult::status);
    ProcessResult epilogue;
    if (has_failed || compilation_.always_needs_epilogue()) {
      daemon_.acquire_slots();
      epilogue = compilation_.run_epilogue(results);
      publisher_.print(epilogue.out, epilogue.err, epilogue.err);
    }
    const ProcessResult& output = publisher_.get_output();
    // A verified compile has the plain run's temporary names.
    if (request_.command_cache && epilogue.succeeded() && !request_.settings.verify) {
      request_.outcome.set_uncached(
          store_split_result(*request_.command_cache, compilation_, machine_,
                             {.out = output.out, .err = publisher_.get_merged_diagnostics()}));
    }
    // From version 23, clang's driver dies of the signal that ended its job.
    return ProcessResult{epilogue.status, epilogue.signal, output.out, output.err};
  }

  RequestState& request_;
  Compilation& compilation_;
  Executor& executor_;
  DaemonConnection& daemon_;
  DaemonSession session_;
  JobserverClient jobserver_;
  bool awaits_token_ = false;
  PlanStateMachine machine_;
  const PlanState& plan_state_;
  OutputPublisher publisher_;
  // Declared last, so that the processes end before the publisher removes their files.
  std::map<StepId, RunningStep> running_steps_;
};

}  // namespace

SplitResult run_plan(RequestState& request, Compilation& compilation, Executor& executor, bool is_silent) {
  return PlanRunner(request, compilation, executor, is_silent).run();
}

}  // namespace archmux
