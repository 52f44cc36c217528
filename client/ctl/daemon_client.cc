#include "client/ctl/daemon_client.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>

#include "client/launcher/cache_maintenance.h"
#include "client/process/heap.h"
#include "proto/control.grpc.pb.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;
using Stub = control::Control::Stub;

Fd connect_or_throw(IfAbsent if_absent) {
  auto socket = connect_to_daemon(if_absent);
  if (!socket) throw std::runtime_error(socket.error());
  return std::move(*socket);
}

template <typename Request, typename Reply>
Reply call_daemon(Fd socket, grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Reply*),
                  const Request& request = {}) {
  ::fcntl(socket.get(), F_SETFL, O_NONBLOCK);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  Stub stub(grpc::CreateCustomInsecureChannelFromFd("archmuxd", socket.release(), arguments));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + 5s);
  Reply reply;
  grpc::Status status = (stub.*method)(&context, request, &reply);
  if (status.error_code() == grpc::StatusCode::DEADLINE_EXCEEDED)
    throw std::runtime_error("the daemon did not respond within 5 s");
  if (!status.ok()) throw std::runtime_error(status.error_message());
  return reply;
}

}  // namespace

control::Status get_status() { return call_daemon(connect_or_throw(IfAbsent::kFail), &Stub::GetStatus); }

control::Stats get_stats(bool zero) {
  control::StatsRequest request;
  request.set_zero(zero);
  connect_or_throw(IfAbsent::kStart);
  Environment environment = Environment::current();
  if (auto cache = cache::Cache::open(Settings::read(environment), environment)) report_earlier_hits(*cache);
  // Reconnects, because the daemon serves connections in order and an earlier one could miss the reported
  // hits.
  return call_daemon(connect_or_throw(IfAbsent::kFail), &Stub::GetStats, request);
}

const Records& get_records(const control::RecordsRequest& request) {
  // Never freed, because freeing a long history would take as long as printing the report.
  static auto* arena = new google::protobuf::Arena();
  enable_huge_page_heap();
  control::Records stored = call_daemon(connect_or_throw(IfAbsent::kStart), &Stub::GetRecords, request);
  Records& records = *google::protobuf::Arena::CreateMessage<Records>(arena);
  for (const std::string& bytes : stored.records()) {
    if (!records.Add()->ParseFromString(bytes)) records.RemoveLast();
  }
  return records;
}

control::Status set_budget(const control::SetRequest& request) {
  return call_daemon(connect_or_throw(IfAbsent::kFail), &Stub::Set, request);
}

void request_stop(Fd socket, unsigned drain_seconds) {
  control::StopRequest request;
  request.set_drain_seconds(drain_seconds);
  call_daemon(std::move(socket), &Stub::Stop, request);
}

}  // namespace archmux
