// nvcc writes the depfile itself, from the line markers of every preprocessing pass. This class produces the
// same bytes, including the quirks: `#` and `$` are never escaped, nor is a space in the target.
#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "proto/base/strings.h"
#include "toolchains/nvcc/options.h"

namespace archmux::nvcc {

class Depfile {
 public:
  Depfile(DepfileOptions options, std::string source);

  // Adds the files that `preprocessed` names. Call it for each pass, in the listing's order.
  void add_pass(std::string_view preprocessed);
  std::string format_text() const;

 private:
  void add_file(std::string_view name);
  std::string get_target() const;

  DepfileOptions options_;
  std::string source_;
  Strings files_;
  std::unordered_set<std::string> seen_;
};

}  // namespace archmux::nvcc
