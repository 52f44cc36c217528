// The options of make and ninja that limit a build's parallelism.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

struct BuildFlags {
  // Zero for a bare `-j`.
  std::optional<unsigned> jobs;
  // `R,W` or `fifo:PATH`.
  std::string jobserver;

  static BuildFlags parse_make_arguments(std::span<const std::string> args);
  static BuildFlags parse_ninja_arguments(std::span<const std::string> args);
  static BuildFlags parse_makeflags(std::string_view text);
};

}  // namespace archmux
