#include "daemon/telemetry/recorder.h"

#include "proto/names.h"

namespace archmux {
namespace {

constexpr size_t kMaxNameLength = 100;

template <typename Interval>
int64_t to_microseconds(Interval duration) {
  return std::chrono::duration_cast<std::chrono::microseconds>(duration).count();
}

}  // namespace

void Recorder::on_step_ready(const Request& request, StepId step) {
  requests_[request.id].steps.try_emplace(step, Clock::now());
}

void Recorder::on_step_started(const Request& request, StepId step) {
  StepTimes& times = requests_.at(request.id).steps.at(step);
  times.start = Clock::now();
  times.bar = timeline_.begin_bar(request.get_step(step).kind(),
                                  metrics_.get_arch_label(request.get_step(step).arch()), times.start);
}

void Recorder::on_step_ended(const Request& request, StepId step, const StepEnded& result) {
  OpenRequest& open_request = requests_.at(request.id);
  StepTimes times = open_request.steps.extract(step).mapped();
  const Step& planned = request.get_step(step);
  Clock::time_point now = Clock::now();
  timeline_.end_bar(*times.bar, now, result.cached());
  metrics_.observe_wait(planned, times.start - times.ready);
  metrics_.observe_run(planned, now - times.start, result.cached(), result.succeeded(),
                       request.is_remote(step));

  // A connection may run any number of plans.
  if (open_request.record.steps_size() >= static_cast<int>(2 * kMaxSteps)) return;
  control::Record::Step& entry = *open_request.record.add_steps();
  if (step != kNoStep) entry.set_id(step);
  *entry.mutable_needs() = planned.needs();
  entry.set_kind(get_public_name(planned.kind()));
  entry.set_tool(step != kNoStep             ? escape_unprintable(planned.tool().substr(0, kMaxNameLength))
                 : planned.kind() == LISTING ? "listing"
                                             : request.label.substr(0, request.label.find(' ')));
  entry.set_arch(escape_unprintable(planned.arch().substr(0, kMaxNameLength)));
  entry.set_start_us(to_microseconds(times.start - request.opened_at));
  entry.set_wait_us(to_microseconds(times.start - times.ready));
  entry.set_run_us(to_microseconds(now - times.start));
  entry.set_cpu_ms(clamp_usage(result.usage()).time.count());
  entry.set_peak_memory(clamp_usage(result.usage()).memory);
  entry.set_is_remote(request.is_remote(step) && !result.cached());
  if (entry.is_remote()) entry.set_cpu_ms(entry.run_us() / 1000);
  entry.set_cached(result.cached());
  entry.set_failed(!result.succeeded());
  entry.set_code(result.code());
  entry.mutable_version()->set_compiler(request.compiler);
  entry.mutable_version()->set_tools(result.tools());
}

void Recorder::on_step_returned(const Request& request, StepId step) {
  timeline_.end_bar(*requests_.at(request.id).steps.extract(step).mapped().bar, Clock::now(), false);
}

void Recorder::on_request_released(const Request& request) {
  auto& steps = requests_[request.id].steps;
  // No message reports the end of a dry run.
  if (steps.contains(kNoStep) && steps[kNoStep].bar && request.command.kind() == LISTING) {
    StepEnded dry_run_result;
    dry_run_result.set_succeeded(true);
    on_step_ended(request, kNoStep, dry_run_result);
  }
  for (const auto& [step, times] : std::exchange(steps, {})) {
    if (times.bar) timeline_.end_bar(*times.bar, Clock::now(), false);
  }
}

void Recorder::on_request_closed(const Request& request) {
  on_request_released(request);
  control::Record record = std::move(requests_.extract(request.id).mapped().record);
  if (record.steps().empty()) return;
  const std::string& source = request.subject.source;
  record.set_source(source.starts_with('/')          ? source
                    : request.subject.output.empty() ? request.label
                                                     : request.subject.output);
  // All records use one clock offset, so that their steps align. It changes only if the wall clock jumps, as
  // after a suspend.
  auto offset = std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  if (std::chrono::abs(offset - wall_offset_) > std::chrono::seconds(1)) wall_offset_ = offset;
  record.set_start_us(to_microseconds(request.opened_at.time_since_epoch() + wall_offset_));
  record.set_allowance(request.job_limit);
  journal_.add(request.subject, request.build, std::move(record));
}

}  // namespace archmux
