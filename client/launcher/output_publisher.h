// Gives the caller what a plan's steps have produced, in the compiler's serial order: their files under their
// real names, and their output with repeated diagnostics merged.
#pragma once

#include <deque>
#include <map>

#include "client/launcher/output_file.h"
#include "client/launcher/plan_state_machine.h"
#include "toolchains/diagnostic_merger.h"

namespace archmux {

struct PrintOptions {
  bool is_silent = false;
  bool merges_diagnostics = true;
  // The unmerged output of earlier attempts at this command, which is not printed again.
  ProcessResult already_printed;
};

class OutputPublisher {
 public:
  OutputPublisher(Compilation& compilation, const PlanStateMachine& machine, PrintOptions options);

  // Call it before the step's process starts.
  void prepare_files(StepId step);
  const std::deque<OutputFile>& get_files(StepId step) const {
    return files_.at(compilation_.get_step(step).line());
  }

  // Call it when `step` has finished. Returns false after a misprediction, with nothing printed.
  bool publish_files(StepId step);
  // Prints all output that no unfinished step can change.
  void print_finished_output();
  // Publishes the depfiles and other reports that later steps could have replaced.
  void publish_reports();
  // `merged_err` is printed in place of `err`.
  void print(std::string_view out, std::string_view err, std::string_view merged_err);

  // Whether the output of every step has been printed.
  bool is_complete() const { return merger_.is_complete(); }
  // Whether it has printed anything that an earlier attempt had not.
  bool has_printed_more() const;
  // All output so far, unmerged.
  const ProcessResult& get_output() const { return output_; }
  const std::string& get_merged_diagnostics() const { return merged_diagnostics_; }

 private:
  Compilation& compilation_;
  const PlanStateMachine& machine_;
  PrintOptions options_;
  // By dry-run line, because a BIND step finishes the files that its early compile began.
  std::map<uint32_t, std::deque<OutputFile>> files_;
  // The latest version of each report, by path. It is held back, so that no reader sees a partial depfile.
  std::map<std::string, OutputFile*> reports_;
  // All steps before this one are published.
  StepId next_step_ = 0;
  DiagnosticMerger merger_;
  bool has_begun_printing_ = false;
  ProcessResult output_;
  std::string merged_diagnostics_;
};

}  // namespace archmux
