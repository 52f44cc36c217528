// A condition is a dependency other than a file, such as an environment variable or the CPU model.
#pragma once

#include <string>

#include "client/process/environment.h"
#include "proto/cache.pb.h"

namespace archmux::cache {

// Returns the condition's current value, for storing and for validation. `environment` is the caller's.
std::string evaluate_condition(Condition::Kind kind, const std::string& name, const Environment& environment);
// Returns a phrase for messages, such as `the variable CPATH`.
std::string describe_condition(const Condition& condition);

// Whether a tool that reads the variable `name` gets a VARIABLE condition for it.
bool is_relevant_variable(std::string_view name);
// Returns the sorted names in `environment` that `is_relevant_variable` accepts.
Strings list_relevant_variables(const Environment& environment);

}  // namespace archmux::cache
