#include "client/launcher/daemon_session.h"

namespace archmux {
namespace {

// Returns a hash that changes when any program in `dependencies` does.
uint64_t compute_tools_hash(const cache::Dependencies& dependencies) {
  uint64_t sum = 0;
  for (const cache::Directory& directory : dependencies.directories()) {
    for (const cache::Entry& entry : directory.entries()) {
      if (entry.type() == cache::Entry::PROGRAM) sum += compute_stable_hash(entry.value());
    }
  }
  return sum;
}

}  // namespace

Reason DaemonSession::open() {
  ToDaemon message;
  *message.mutable_expand() = compilation_.get_dry_run().request;
  connection_.send_message(message);
  auto reply = connection_.receive_message();
  // A daemon that was rejoined during the dry run first confirms that slot.
  if (reply && reply->has_acquired()) reply = connection_.receive_message();
  if (!reply) return NO_REASON;
  if (reply->unsplit() != NO_REASON) return reply->unsplit();
  // A daemon of another version could make another plan, whose grants would not fit this one.
  return reply->plan_digest() == compute_plan_digest(compilation_.get_plan()) ? NO_REASON : INVALID_PLAN;
}

void DaemonSession::resume(const Resumption& resumption) {
  ToDaemon message;
  *message.mutable_expand() = compilation_.get_dry_run().request;
  *message.mutable_expand()->mutable_resumption() = resumption;
  connection_.send_message(message);
}

void DaemonSession::report_step(StepId step, bool succeeded, const StepState& state) {
  ToDaemon message;
  StepEnded& ended = *message.mutable_step_ended();
  ended.set_step(step);
  ended.set_succeeded(succeeded);
  ended.set_cached(state.result.report().outcome() == cache::StepReport::CACHED);
  *ended.mutable_usage() = state.usage;
  ended.set_tools(compute_tools_hash(state.result.report().dependencies()));
  if (succeeded) ended.set_code(state.result.code_hash());
  connection_.send_message(message);
}

void DaemonSession::return_step(StepId step, StepReturned::Cause cause) {
  ToDaemon message;
  message.mutable_step_returned()->set_step(step);
  message.mutable_step_returned()->set_cause(cause);
  connection_.send_message(message);
}

void DaemonSession::report_free_token() {
  ToDaemon message;
  message.mutable_token_seen();
  connection_.send_message(message);
}

}  // namespace archmux
