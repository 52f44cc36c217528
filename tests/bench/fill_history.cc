// Fills a daemon's history quickly, by simulating launchers whose steps finish immediately.
#include <iostream>

#include "client/launcher/daemon_connection.h"
#include "client/process/files.h"
#include "toolchains/expand.h"

namespace archmux {
namespace {

void simulate_launcher(const Expand& expand, int step_count, int file, int build) {
  Hello hello;
  hello.set_directory("/home/user/project/build");
  hello.set_source("/home/user/project/src/kernels/file" + std::to_string(file) + ".cu");
  hello.set_build(build);
  DaemonConnection link(hello, IfAbsent::kFail);
  link.acquire_slots();
  ToDaemon message;
  *message.mutable_expand() = expand;
  link.send_message(message);
  if (!link.receive_message().value().has_plan_digest())
    throw std::runtime_error("the daemon rejected the listing");
  for (int left = step_count; left > 0;) {
    ToLauncher reply = link.receive_message().value();
    if (!reply.has_start()) continue;
    StepEnded& ended = *message.mutable_step_ended();
    ended.set_step(reply.start().step());
    ended.set_succeeded(true);
    ended.mutable_usage()->set_cpu_ms(100 + (file * 37 + left * 101) % 3000);
    ended.mutable_usage()->set_peak_memory(int64_t{20 + file % 300} << 20);
    link.send_message(message);
    --left;
  }
  message.mutable_finished()->set_succeeded(true);
  link.send_message(message);
}

}  // namespace
}  // namespace archmux

int main(int argc, char** argv) try {
  if (argc != 5) throw std::runtime_error("usage: fill_history LISTING ITS_TMPDIR STEPS BUILDS");
  archmux::Expand expand;
  expand.set_listing(archmux::read_file_or_throw(argv[1]));
  expand.set_scratch(argv[2]);
  expand.set_early_host(true);
  int step_count = archmux::expand_listing(expand).value().steps_size();
  int total_steps = std::stoi(argv[3]);
  for (int file = 0, done = 0; done < total_steps; ++file, done += step_count)
    archmux::simulate_launcher(expand, step_count, file, done * std::stoi(argv[4]) / total_steps);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
