#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <string_view>

#include "toolchains/job.h"

namespace archmux {

// One of the caller's files, from the start of the step that writes it. A staged file is written in a
// directory of its own inside the scratch directory, and gets its real name by a rename. Any other is written
// in place, and is removed if its step is interrupted or turns out to be unreachable.
class OutputFile {
 public:
  // `unique_name` is the name of no other writer's temporary file.
  OutputFile(OutputLocation location, std::string_view unique_name);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::string& get_path() const { return path_; }
  bool is_report() const { return is_report_; }
  // Whether the step has created, changed or removed the file.
  bool is_modified() const;
  // Whether the step wrote other files beside a staged output, where the caller would expect them.
  bool has_side_files() const { return !list_side_files().empty(); }
  // Removes them, as for the temporary file of a tool that was killed.
  void remove_side_files() const;

  void publish();
  // After the step has failed: removes the caller's old file, if the tool has modified its copy of that.
  void discard(bool was_killed);

 private:
  Strings list_side_files() const;
  bool is_staged() const { return written_path_ != path_; }

  std::string path_;
  std::string written_path_;
  std::string temporary_path_;
  bool is_report_;
  // The stat data of `written_path_` before the step.
  std::optional<struct stat> initial_info_;
  bool is_pending_ = true;
};

}  // namespace archmux
