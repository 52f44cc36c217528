// A `-f…-prefix-map` option of gcc or clang, which replaces a prefix of the paths that an object records.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

struct PrefixMap {
  std::string_view kind;  // `file`, `debug` or `macro`.
  std::string from;
  std::string to;

  static std::optional<PrefixMap> parse(std::string_view argument) {
    if (!starts_with_any(argument, {"-ffile-prefix-map=", "-fdebug-prefix-map=", "-fmacro-prefix-map="}))
      return std::nullopt;
    size_t first_equals = argument.find('=');
    size_t last_equals = argument.rfind('=');
    if (first_equals == last_equals) return std::nullopt;
    return PrefixMap{argument.substr(2, argument.find('-', 2) - 2),
                     std::string(argument.substr(first_equals + 1, last_equals - first_equals - 1)),
                     std::string(argument.substr(last_equals + 1))};
  }
};

}  // namespace archmux
