#include "toolchains/clang/plan.h"

#include <ranges>
#include <set>

#include "toolchains/clang/late_binding.h"
#include "toolchains/plan_builder.h"

namespace archmux::clang {
namespace {

// Before clang 22, a link's listing does not name the architectures in its objects.
constexpr unsigned kAssumedArchitectureCount = 8;

// clang 15's linker wrapper, recognizable by `--` before the linker's arguments, is serial.
bool links_in_parallel(const Command& job) { return job.tool == "clang-linker-wrapper" && !job.has("--"); }

unsigned count_architectures(const Command& wrapper) {
  auto named_count = std::ranges::count_if(wrapper.arguments,
                                           [](auto& word) { return word.starts_with("--should-extract="); });
  return named_count != 0 ? named_count : kAssumedArchitectureCount;
}

class Planner {
 public:
  explicit Planner(const Listing& listing) : listing_(listing) {
    for (const Command& job : listing.jobs) {
      if (job.find_depfile() != nullptr) units_with_depfile_.insert(job.unit);
    }
  }

  Plan build_plan(bool early_host) && {
    for (uint32_t line = 0; line < listing_.jobs.size(); ++line) {
      const Command& job = listing_.jobs[line];
      bool is_early = early_host && can_bind_late(job);
      if (is_early) {
        Strings inputs = job.inputs;
        std::erase(inputs, job.gpu_binary->path);
        add_step(line, EARLY_HOST, inputs);
      } else if (job.gpu_binary) {
        builder_.plan().add_plain_order(early_host ? HOST_FLAG : DISABLED);
      }
      Step& step = add_step(line, is_early ? BIND : job.kind, job.inputs);
      if (is_early) builder_.depend_on_previous();
      if (job.needs_all_earlier) builder_.depend_on_all_earlier();
      // The main result is the step's last output, as in nvcc's plans.
      for (const File& file : std::views::reverse(job.outputs)) builder_.add_output(file.path);
      step.set_publishes(job.kind == LINK ||
                         std::ranges::count(job.outputs, File::Role::kResult, &File::role) != 0);
    }
    return std::move(builder_.plan());
  }

 private:
  Step& add_step(uint32_t line, StepKind kind, const Strings& inputs) {
    const Command& job = listing_.jobs[line];
    Step& step = builder_.add_step(line, kind, job.tool, job.arch, inputs);
    step.set_outlives_failures(!job.offloading);
    if (job.kind != LINK && job.kind != BUNDLE) {
      step.set_diagnostic_group(
          compute_diagnostic_group(job.unit, job.tool == "cc1" ? DEVICE_COMPILE : job.kind));
    }
    if (std::ranges::any_of(job.outputs, &File::is_staged)) step.add_rewrites(STAGE_OUTPUT);
    // In clang 22, HIP's device passes write no depfile.
    if (job.has("-MT") && job.find_depfile() == nullptr && units_with_depfile_.contains(job.unit)) {
      step.add_rewrites(PRIVATE_DEPFILE);
    }
    if (links_in_parallel(job)) {
      step.add_rewrites(TELL_SLOTS);
      step.set_extra_slots(count_architectures(job) - 1);
    }
    return step;
  }

  const Listing& listing_;
  PlanBuilder builder_;
  std::set<unsigned> units_with_depfile_;
};

}  // namespace

Plan make_plan(const Listing& listing, bool early_host) { return Planner(listing).build_plan(early_host); }

}  // namespace archmux::clang
