// The last five minutes of activity, for the dashboard. It holds step kinds, architectures and numbers, and
// no user data.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <string>

#include "daemon/broker/broker.h"

namespace archmux {

class Timeline {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using BarId = uint64_t;

  // `arch` is a result of `Metrics::get_arch_label`.
  BarId begin_bar(StepKind kind, std::string arch, Time now);
  void end_bar(BarId bar, Time now, bool cached);
  // Records the maximum of each value within each second.
  void add_sample(const Broker& broker, Time now);

  // Returns the document at /state.json. Its times are in seconds before `now`.
  std::string render_json(const Broker& broker, const Counters::Values& counters, Time now) const;

 private:
  struct Bar {
    StepKind kind;
    std::string arch;
    Time start;
    Time end;
    bool cached = false;
  };
  struct Sample {
    Time time;
    unsigned queue = 0;
    unsigned slots = 0;
    Bytes memory = 0;
  };

  std::map<BarId, Bar> running_;
  std::deque<Bar> ended_;
  std::deque<Sample> samples_;
  BarId last_bar_ = 0;
};

}  // namespace archmux
