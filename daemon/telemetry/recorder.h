// Times each step, and reports it to the journal, the metrics and the dashboard's timeline.
#pragma once

#include <map>

#include "daemon/broker/request_observer.h"
#include "daemon/storage/journal.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/telemetry/timeline.h"

namespace archmux {

class Recorder final : public RequestObserver {
 public:
  Recorder(Journal& journal, Metrics& metrics, Timeline& timeline)
      : journal_(journal), metrics_(metrics), timeline_(timeline) {}

  void on_step_ready(const Request& request, StepId step) override;
  void on_step_started(const Request& request, StepId step) override;
  void on_step_ended(const Request& request, StepId step, const StepEnded& result) override;
  void on_step_returned(const Request& request, StepId step) override;
  void on_request_released(const Request& request) override;
  void on_request_closed(const Request& request) override;

 private:
  using Clock = std::chrono::steady_clock;
  struct StepTimes {
    Clock::time_point ready;
    Clock::time_point start;
    std::optional<Timeline::BarId> bar;  // Set while the step runs.
  };
  struct OpenRequest {
    control::Record record;
    std::map<StepId, StepTimes> steps;
  };

  Journal& journal_;
  Metrics& metrics_;
  Timeline& timeline_;
  std::map<RequestId, OpenRequest> requests_;
  Clock::duration wall_offset_{};
};

}  // namespace archmux
