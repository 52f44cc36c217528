// The Prometheus metrics at /metrics. Each label has a bounded set of values, whatever launchers send.
#pragma once

#include <chrono>
#include <memory>
#include <set>
#include <string>

#include "daemon/broker/broker.h"

namespace archmux {

class Metrics {
 public:
  using Seconds = std::chrono::duration<double>;

  Metrics();
  ~Metrics();

  // Returns `host` if `arch` is empty, `arch` if it is one of the first 64 GPU architectures seen, or else
  // `other`.
  std::string get_arch_label(const std::string& arch);
  void observe_wait(const Step& step, Seconds time);
  void observe_run(const Step& step, Seconds time, bool cached, bool succeeded, bool is_remote);

  // Returns all metrics in Prometheus's text format.
  std::string render_text(const Broker& broker, const Counters::Values& counters) const;

 private:
  struct Families;

  std::unique_ptr<Families> families_;
  std::set<std::string> arches_;
};

}  // namespace archmux
