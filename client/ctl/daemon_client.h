// The RPCs of the control API, which keep gRPC's headers out of the other sources. Each throws if no daemon
// is running or if it returns an error.
#pragma once

#include "client/ipc/daemon_socket.h"
#include "proto/control.pb.h"

namespace archmux {

using Records = google::protobuf::RepeatedPtrField<control::Record>;

control::Status get_status();
// These two start a daemon if needed, because only a daemon reads the persistent counters and records.
control::Stats get_stats(bool zero);
const Records& get_records(const control::RecordsRequest& request);

control::Status set_budget(const control::SetRequest& request);
void request_stop(Fd socket, unsigned drain_seconds);

}  // namespace archmux
