#include "client/ctl/slow_findings.h"

#include <map>
#include <unordered_map>

#include "toolchains/gpu_architecture.h"

namespace archmux {
namespace {

using StepRecord = control::Record::Step;

// Smaller differences are normal noise on a shared host.
constexpr double kMinSlowdownFactor = 1.5;
constexpr int64_t kMinSlowdownMs = 500;

void accumulate_step(ResourceTotal& total, const StepRecord& step) {
  total.cpu_ms += get_uncached_cpu_ms(step);
  total.peak_memory = std::max(total.peak_memory, get_uncached_peak_memory(step));
  ++total.steps;
}

template <typename Item, typename Weight>
std::vector<Item> select_largest(const std::vector<Item>& items, size_t limit, Weight get_weight) {
  std::vector<Item> largest(std::min(limit, items.size()));
  std::partial_sort_copy(
      items.begin(), items.end(), largest.begin(), largest.end(),
      [&](const Item& left, const Item& right) { return get_weight(left) > get_weight(right); });
  return largest;
}

template <typename Name>
std::vector<ResourceTotal> compute_totals(const std::vector<StepReference>& steps, size_t limit,
                                          Name get_name) {
  std::vector<ResourceTotal> totals;
  std::unordered_map<std::string_view, size_t> indices;
  size_t index = 0;
  for (const StepReference& reference : steps) {
    // Consecutive steps mostly have the same name, so this avoids hashing a long path for each.
    if (std::string_view name = get_name(reference); totals.empty() || name != totals[index].name) {
      index = indices.try_emplace(name, totals.size()).first->second;
      if (index == totals.size()) totals.push_back({name});
    }
    accumulate_step(totals[index], *reference.step);
  }
  return select_largest(totals, limit, [](const ResourceTotal& total) { return total.cpu_ms; });
}

// A record lists its steps in plan order, so each step follows its dependencies.
std::vector<StepReference> find_critical_path(const Records& records) {
  struct PathNode {
    int64_t length = 0;
    const StepRecord* step = nullptr;
    const PathNode* predecessor = nullptr;
  };
  std::vector<StepReference> path;
  int64_t longest = -1;
  std::vector<PathNode> nodes;
  for (const control::Record& record : records) {
    if (record.steps().empty()) continue;
    nodes.assign(record.steps().rbegin()->id() + 2, {});
    const PathNode* last = nullptr;
    for (const StepRecord& step : record.steps()) {
      // Node 0 is the dry run, on which every other step depends.
      const PathNode* predecessor = step.has_id() && nodes[0].step != nullptr ? nodes.data() : nullptr;
      for (uint32_t dependency : step.needs()) {
        if (dependency < step.id() &&
            (predecessor == nullptr || nodes.at(dependency + 1).length > predecessor->length))
          predecessor = &nodes[dependency + 1];
      }
      const PathNode& node = nodes.at(step.has_id() ? step.id() + 1 : 0) = {
          (predecessor != nullptr ? predecessor->length : 0) + step.run_us(), &step, predecessor};
      if (last == nullptr || node.length >= last->length) last = &node;
    }
    if (last->length <= longest) continue;
    longest = last->length;
    for (path.clear(); last != nullptr && last->step != nullptr; last = last->predecessor)
      path.insert(path.begin(), {&record, last->step});
  }
  return path;
}

std::vector<DuplicatePtx> find_duplicate_ptx(const Records& records, size_t limit) {
  std::map<Strings, DuplicatePtx> found;
  for (const control::Record& record : records) {
    std::map<uint64_t, std::map<int64_t, const StepRecord*>> groups;
    for (const StepRecord& step : record.steps()) {
      if (step.code() != 0 && is_plain_sm(step.arch()))
        groups[step.code()][parse_leading_number(step.arch().substr(3)).value_or(0)] = &step;
    }
    for (const auto& [code, steps] : groups) {
      if (steps.size() < 2) continue;
      Strings arches;
      int64_t saved = -get_uncached_cpu_ms(*steps.begin()->second);
      for (const auto& [number, step] : steps) {
        arches.push_back(step->arch());
        saved += get_uncached_cpu_ms(*step);
      }
      DuplicatePtx& duplicate = found.try_emplace(arches, arches).first->second;
      duplicate.sources.push_back(record.source());
      duplicate.saved_cpu_ms += saved;
    }
  }
  std::vector<DuplicatePtx> all;
  all.reserve(found.size());
  for (auto& [arches, duplicate] : found) all.push_back(std::move(duplicate));
  return select_largest(all, limit, [](const DuplicatePtx& duplicate) { return duplicate.saved_cpu_ms; });
}

}  // namespace

int64_t get_uncached_cpu_ms(const StepRecord& step) {
  return step.cached() ? std::max(step.cpu_ms(), step.earlier_cpu_ms()) : step.cpu_ms();
}

int64_t get_uncached_peak_memory(const StepRecord& step) {
  return step.cached() ? std::max(step.peak_memory(), step.earlier_peak_memory()) : step.peak_memory();
}

bool has_toolchain_changed(const StepRecord& step) {
  const auto& current = step.version();
  const auto& earlier = step.earlier_version();
  return current.compiler() != earlier.compiler() ||
         (current.tools() != 0 && earlier.tools() != 0 && current.tools() != earlier.tools());
}

SlowFindings analyze_build(const Records& records, size_t limit) {
  SlowFindings findings;
  std::vector<StepReference> steps;
  int64_t start = INT64_MAX;
  int64_t end = 0;
  for (const control::Record& record : records) {
    for (const StepRecord& step : record.steps()) {
      start = std::min(start, record.start_us());
      end = std::max(end, record.start_us() + step.start_us() + step.run_us());
      if (step.kind() == "listing") continue;
      steps.push_back({&record, &step});
      accumulate_step(findings.all, step);
      int64_t earlier = step.earlier_cpu_ms();
      bool is_slower =
          earlier > 0 && step.cpu_ms() - earlier >= kMinSlowdownMs &&
          static_cast<double>(step.cpu_ms()) >= kMinSlowdownFactor * static_cast<double>(earlier);
      if (is_slower && !step.failed()) findings.slower_steps.push_back(steps.back());
    }
  }
  findings.wall_us = std::max<int64_t>(end - start, 0);
  findings.files = compute_totals(
      steps, limit, [](StepReference reference) -> std::string_view { return reference.record->source(); });
  findings.arches = compute_totals(steps, limit, [](StepReference reference) {
    return reference.step->arch().empty() ? std::string_view("host") : reference.step->arch();
  });
  findings.kinds = compute_totals(
      steps, limit, [](StepReference reference) -> std::string_view { return reference.step->kind(); });
  findings.longest_steps = select_largest(
      steps, limit, [](StepReference reference) { return get_uncached_cpu_ms(*reference.step); });
  findings.largest_steps = select_largest(
      steps, limit, [](StepReference reference) { return get_uncached_peak_memory(*reference.step); });
  findings.slower_steps = select_largest(findings.slower_steps, limit, [](StepReference reference) {
    return reference.step->cpu_ms() - reference.step->earlier_cpu_ms();
  });
  findings.critical_path = find_critical_path(records);
  findings.duplicate_ptx = find_duplicate_ptx(records, limit);
  return findings;
}

}  // namespace archmux
