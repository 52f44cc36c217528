#include "daemon/telemetry/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "proto/names.h"
#include "toolchains/gpu_architecture.h"

namespace archmux {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

constexpr size_t kMaxArches = 64;

prometheus::Histogram::BucketBoundaries get_bucket_boundaries() {
  return {0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000};
}

template <typename Values>
MetricFamily make_family(MetricType type, const std::string& name, const char* help, const char* label,
                         const Values& values) {
  MetricFamily family{"archmux_" + name, help, type, {}};
  for (const auto& [key, value] : values) {
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    if (label != nullptr) metric.label = {{label, key}};
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
  }
  return family;
}

MetricFamily make_gauge(const std::string& name, const char* help, int64_t value) {
  return make_family(MetricType::Gauge, name, help, nullptr, std::map<std::string, int64_t>{{"", value}});
}

// Returns the `counters` whose names start with `prefix`, keyed by the rest of the name. If `allowed_names`
// is not empty, returns only those.
Counters::Values select_counters(const Counters::Values& counters, const std::string& prefix,
                                 const Strings& allowed_names = {}) {
  Counters::Values values;
  for (const auto& [name, value] : counters) {
    std::string suffix = name.starts_with(prefix) ? name.substr(prefix.size()) : "";
    if (!suffix.empty() && (allowed_names.empty() || contains(allowed_names, suffix)))
      values[replace_all(suffix, "_", "-")] = value;
  }
  return values;
}

// Adds a zero for each missing reason from `first` to `last`. PromQL's `increase` misses the first event of a
// series that starts at one.
Counters::Values add_missing_reasons(Counters::Values values, Reason first, Reason last) {
  for (int reason = first; reason <= last; ++reason) {
    if (Reason_IsValid(reason)) values.try_emplace(get_public_name(static_cast<Reason>(reason)));
  }
  return values;
}

}  // namespace

struct Metrics::Families {
  prometheus::Registry registry;
  prometheus::Family<prometheus::Histogram>& waits = prometheus::BuildHistogram()
                                                         .Name("archmux_step_wait_seconds")
                                                         .Help("From when a step is ready until it starts")
                                                         .Register(registry);
  prometheus::Family<prometheus::Histogram>& runs =
      prometheus::BuildHistogram()
          .Name("archmux_step_duration_seconds")
          .Help("How long steps ran, apart from cached and failed ones")
          .Register(registry);
  prometheus::Family<prometheus::Counter>& steps =
      prometheus::BuildCounter()
          .Name("archmux_steps_total")
          .Help("Steps that ended: run, cached, remote or failed")
          .Register(registry);
};

Metrics::Metrics() : families_(std::make_unique<Families>()) {
  for (int kind = 0; kind <= StepKind_MAX; ++kind) {
    for (const char* outcome : {"run", "cached", "remote", "failed"})
      families_->steps.Add({{"kind", get_public_name(static_cast<StepKind>(kind))}, {"outcome", outcome}});
  }
}

Metrics::~Metrics() = default;

std::string Metrics::get_arch_label(const std::string& arch) {
  if (arch.empty()) return "host";
  if (arches_.size() < kMaxArches && is_gpu_architecture(arch)) arches_.insert(arch);
  return arches_.contains(arch) ? arch : "other";
}

void Metrics::observe_wait(const Step& step, Seconds time) {
  families_->waits
      .Add({{"kind", get_public_name(step.kind())}, {"arch", get_arch_label(step.arch())}},
           get_bucket_boundaries())
      .Observe(time.count());
}

void Metrics::observe_run(const Step& step, Seconds time, bool cached, bool succeeded, bool is_remote) {
  std::string kind = get_public_name(step.kind());
  families_->steps.Add({{"kind", kind}, {"outcome", get_outcome_name(cached, succeeded, is_remote)}})
      .Increment();
  if (succeeded && !cached)
    families_->runs.Add({{"kind", kind}, {"arch", get_arch_label(step.arch())}}, get_bucket_boundaries())
        .Observe(time.count());
}

std::string Metrics::render_text(const Broker& broker, const Counters::Values& counters) const {
  const Scheduler& scheduler = broker.get_scheduler();
  const Limits& budget = scheduler.get_budget();
  std::vector<MetricFamily> families{
      make_family(MetricType::Gauge, "build_info", "The daemon's version", "version",
                  Counters::Values{{ARCHMUX_VERSION, 1}}),
      make_gauge("queue_depth", "Steps that are ready and waiting", scheduler.get_waiting_count()),
      make_family(MetricType::Gauge, "steps_waiting", "Steps that have not started, by what they wait for",
                  "reason", broker.count_wait_reasons()),
      make_gauge("slots_used", "Slots that running steps hold", scheduler.get_used_slots()),
      make_gauge("slots_remote", "Steps that run on remote workers",
                 static_cast<int64_t>(scheduler.get_remote_step_count())),
      make_gauge("slots_budget", "Slots of the host", budget.slots),
      make_gauge("slots_foreign", "Slots that other programs have taken", scheduler.get_foreign_slots()),
      make_gauge("memory_used_bytes", "Memory that running steps hold", broker.get_held_memory()),
      make_gauge("memory_budget_bytes", "Memory that steps may hold", budget.memory),
      make_gauge("memory_available_bytes", "The part of the budget that other programs leave",
                 scheduler.get_available().memory),
      make_family(
          MetricType::Counter, "requests_total", "Commands, by how they were served", "outcome",
          select_counters(counters, "requests.", {"cached", "expanded", "passed_through", "abandoned"})),
      make_family(MetricType::Counter, "request_failures_total",
                  "Commands that ended with an error, or differed under ARCHMUX_VERIFY", "cause",
                  select_counters(counters, "requests.", {"failed", "differed"})),
      make_family(MetricType::Counter, "fallbacks_total", "Commands that were not split", "reason",
                  add_missing_reasons(select_counters(counters, "reasons."), DISABLED, TOO_MANY_CONNECTIONS)),
      make_family(MetricType::Counter, "uncached_total", "Commands whose result was not stored", "reason",
                  add_missing_reasons(select_counters(counters, "uncached."), TIME_MACRO, CACHE_UNWRITABLE)),
      make_family(MetricType::Counter, "remote_calls_total",
                  "Lookups in the shared cache, writes to it, and failed calls", "outcome",
                  select_counters(counters, "remote.", {"hits", "misses", "stored", "failures"})),
      make_family(MetricType::Counter, "remote_bytes_total", "Blobs' bytes to and from remote servers",
                  "direction", select_counters(counters, "remote.bytes_")),
      make_family(MetricType::Counter, "step_retries_total", "Steps that had to run again", "cause",
                  select_counters(counters, "steps.",
                                  {"cancelled_for_memory", "cancelled_for_share", "returned_from_remote",
                                   "retried_alone"}))};
  std::ranges::move(families_->registry.Collect(), std::back_inserter(families));
  return prometheus::TextSerializer().Serialize(families);
}

}  // namespace archmux
