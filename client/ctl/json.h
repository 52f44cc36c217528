#pragma once

#include <fmt/core.h>

#include <nlohmann/json.hpp>

namespace archmux {

using Json = nlohmann::ordered_json;

// Replaces invalid UTF-8, which paths may contain but JSON may not.
inline void print_json(const Json& value) {
  fmt::print("{}\n", value.dump(2, ' ', true, Json::error_handler_t::replace));
}

}  // namespace archmux
