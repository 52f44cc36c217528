#include "daemon/telemetry/timeline.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "proto/names.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetention = 300s;
constexpr size_t kMaxBars = 5000;

}  // namespace

Timeline::BarId Timeline::begin_bar(StepKind kind, std::string arch, Time now) {
  running_[++last_bar_] = {kind, std::move(arch), now};
  return last_bar_;
}

void Timeline::end_bar(BarId bar, Time now, bool cached) {
  Bar& ended = ended_.emplace_back(std::move(running_.extract(bar).mapped()));
  ended.end = now;
  ended.cached = cached;
  if (ended_.size() > kMaxBars) ended_.pop_front();
}

void Timeline::add_sample(const Broker& broker, Time now) {
  Time second = std::chrono::floor<std::chrono::seconds>(now);
  if (samples_.empty() || samples_.back().time != second) samples_.push_back({second});
  Sample& sample = samples_.back();
  sample.queue = std::max(sample.queue, broker.get_scheduler().get_waiting_count());
  sample.slots = std::max(sample.slots, broker.get_scheduler().get_used_slots());
  sample.memory = std::max(sample.memory, broker.get_held_memory());
  while (now - samples_.front().time > kRetention) samples_.pop_front();
  while (!ended_.empty() && now - ended_.front().end > kRetention) ended_.pop_front();
}

std::string Timeline::render_json(const Broker& broker, const Counters::Values& counters, Time now) const {
  using Json = nlohmann::json;
  // Ages are rounded to 0.1 ms, which keeps the document small.
  auto get_age = [&](Time time) {
    return std::round(std::chrono::duration<double>(now - time).count() * 1e4) / 1e4;
  };
  Json samples = Json::array();
  for (const Sample& sample : samples_) {
    samples.push_back({{"age", get_age(sample.time)},
                       {"queue", sample.queue},
                       {"slots", sample.slots},
                       {"memory", sample.memory}});
  }
  Json bars = Json::array();
  auto add_bar = [&](const Bar& bar, Time end) {
    bars.push_back({{"start", get_age(bar.start)},
                    {"end", get_age(end)},
                    {"kind", get_public_name(bar.kind)},
                    {"arch", bar.arch},
                    {"cached", bar.cached}});
  };
  for (const Bar& bar : ended_) add_bar(bar, bar.end);
  for (const auto& [id, bar] : running_) add_bar(bar, now);

  const Scheduler& scheduler = broker.get_scheduler();
  Json state{{"queue", scheduler.get_waiting_count()},
             {"waits", broker.count_wait_reasons()},
             {"slots", scheduler.get_used_slots()},
             {"slotsBudget", scheduler.get_budget().slots},
             {"slotsForeign", scheduler.get_foreign_slots()},
             {"memory", broker.get_held_memory()},
             {"memoryBudget", scheduler.get_budget().memory},
             {"commandsCached", counters.at("requests.cached")},
             {"commandsCompiled", counters.at("requests.expanded") + counters.at("requests.passed_through")},
             {"stepsCached", counters.at("steps.cached")},
             {"stepsRun", counters.at("steps.run")}};
  state["samples"] = std::move(samples);
  state["bars"] = std::move(bars);
  return state.dump();
}

}  // namespace archmux
