#include "toolchains/diagnostic_merger.h"

#include "proto/base/strings.h"
#include "toolchains/diagnostics.h"

namespace archmux {
namespace {

// A fragment's text and its index among the step's equal fragments, so that only different steps are merged.
using Occurrence = std::pair<std::string_view, unsigned>;

struct NumberedFragment {
  DiagnosticFragment::Kind kind;
  Occurrence occurrence;
};

std::vector<NumberedFragment> number_fragments(const std::vector<DiagnosticFragment>& unnumbered) {
  std::map<std::string_view, unsigned> counts;
  std::vector<NumberedFragment> fragments;
  fragments.reserve(unnumbered.size());
  for (const DiagnosticFragment& fragment : unnumbered)
    fragments.push_back({fragment.kind, {fragment.text, counts[fragment.text]++}});
  return fragments;
}

std::string format_arches_note(const PlanState& plan_state, const std::vector<StepId>& steps) {
  Strings arches;
  for (StepId id : steps) {
    const std::string& arch = plan_state.step(id).arch();
    std::string label = arch.empty() ? "host" : escape_unprintable(arch);
    if (!contains(arches, label)) arches.push_back(label);
  }
  return "archmux: reported for " + join(arches, ", ") + "\n";
}

// Inserts `note` before the blank line with which EDG ends a diagnostic.
std::string insert_note(std::string_view diagnostic, const std::string& note) {
  size_t end = diagnostic.find_last_not_of('\n') + 1;
  std::string_view blank_lines = diagnostic.substr(std::min(end + 1, diagnostic.size()));
  return std::string(diagnostic.substr(0, end)).append("\n").append(note).append(blank_lines);
}

}  // namespace

DiagnosticMerger::DiagnosticMerger(const PlanState& plan_state, bool is_raw)
    : plan_state_(plan_state), is_raw_(is_raw), fragments_(plan_state.size()), may_merge_(plan_state.size()) {
  for (StepId id = 0; id < plan_state.size(); ++id)
    last_step_by_group_[plan_state.step(id).diagnostic_group()] = id;
}

void DiagnosticMerger::record_diagnostics(StepId step, std::string_view diagnostics) {
  bool is_verbatim = is_raw_ || plan_state_.step(step).diagnostic_group() == 0;
  fragments_.at(step) = is_verbatim
                            ? std::vector{DiagnosticFragment{DiagnosticFragment::Kind::kOther, diagnostics}}
                            : split_diagnostics(diagnostics);
  may_merge_[step] = std::ranges::count(fragments_[step], DiagnosticFragment::Kind::kDiagnostic,
                                        &DiagnosticFragment::kind) != 0;
}

std::vector<DiagnosticMerger::Block> DiagnosticMerger::release_blocks() {
  while (finished_count_ < plan_state_.size() && plan_state_.is_finished(finished_count_)) ++finished_count_;
  std::vector<Block> blocks;
  for (; released_count_ < finished_count_; ++released_count_) {
    if (!plan_state_.is_required(released_count_)) continue;
    if (!merged_.contains(released_count_) && may_merge_[released_count_]) {
      StepId last = last_step_by_group_.at(plan_state_.step(released_count_).diagnostic_group());
      if (last >= finished_count_) break;
      merge_group(released_count_, last);
    }
    auto [text, is_unmerged] = merged_.try_emplace(released_count_);
    if (is_unmerged) {
      for (const DiagnosticFragment& fragment : fragments_[released_count_]) text->second += fragment.text;
    }
    blocks.push_back({released_count_, std::move(merged_.extract(text).mapped())});
  }
  return blocks;
}

void DiagnosticMerger::merge_group(StepId first, StepId last) {
  uint32_t group = plan_state_.step(first).diagnostic_group();
  std::map<StepId, std::vector<NumberedFragment>> members;
  std::map<Occurrence, std::vector<StepId>> reporters;
  for (StepId id = first; id <= last; ++id) {
    if (plan_state_.step(id).diagnostic_group() != group || !plan_state_.is_required(id)) continue;
    members[id] = number_fragments(fragments_[id]);
    for (const NumberedFragment& fragment : members[id]) reporters[fragment.occurrence].push_back(id);
  }
  for (const auto& [id, fragments] : members) {
    std::string& text = merged_[id];
    for (const auto& [kind, occurrence] : fragments) {
      const std::vector<StepId>& steps = reporters.at(occurrence);
      if (kind != DiagnosticFragment::Kind::kOther && steps.front() != id) continue;
      bool is_repeated = kind == DiagnosticFragment::Kind::kDiagnostic && steps.size() > 1;
      text += is_repeated ? insert_note(occurrence.first, format_arches_note(plan_state_, steps))
                          : occurrence.first;
    }
  }
}

}  // namespace archmux
