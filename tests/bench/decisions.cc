// The time of one decision: a step ends, another becomes ready, and the scheduler picks the next.
#include <benchmark/benchmark.h>

#include <deque>
#include <random>

#include "scheduler/scheduler.h"

namespace archmux {
namespace {

constexpr unsigned kSlots = 64;
constexpr uint32_t kStepsPerRequest = 10;

// With `memory` at 100, only enough steps fit to fill half of the slots.
void measure_decision(benchmark::State& state, uint64_t builds, Bytes memory) {
  std::mt19937 random(1);
  auto demand = [&] { return Demand{Duration(random() % 10'000), 1 + static_cast<Bytes>(random() % 5)}; };
  Scheduler scheduler({kSlots, memory});
  for (uint64_t request = 0; request < static_cast<uint64_t>(state.range(0)) / kStepsPerRequest; ++request) {
    scheduler.open_request(RequestId{request}, {.user = request % builds % 20, .build = request % builds},
                           {});
    for (uint32_t step = 0; step < kStepsPerRequest; ++step)
      scheduler.enqueue_step(RequestId{request}, step, demand());
  }
  std::deque<Grant> running;
  for ([[maybe_unused]] auto iteration : state) {
    while (auto grant = scheduler.grant_next_step()) running.push_back(*grant);
    scheduler.release_step(running.front().request, running.front().step);
    scheduler.enqueue_step(running.front().request, running.front().step, demand());
    running.pop_front();
  }
}

void apply_sizes(benchmark::internal::Benchmark* benchmark) {
  benchmark->RangeMultiplier(10)->Range(1'000, 1'000'000)->Unit(benchmark::kMicrosecond);
}

BENCHMARK_CAPTURE(measure_decision, one_build, 1, kAllMemory)->Apply(apply_sizes);
BENCHMARK_CAPTURE(measure_decision, short_of_memory, 1, 100)->Apply(apply_sizes);
BENCHMARK_CAPTURE(measure_decision, a_build_for_each_request, UINT64_MAX, kAllMemory)->Apply(apply_sizes);

}  // namespace
}  // namespace archmux
