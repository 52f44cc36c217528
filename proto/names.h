// The names of enumerators in counters, metrics, logs and stored state. They come from explicit tables, so
// that renaming an enumerator does not change them. tests/unit/names_test.cc fails if a table lacks an
// enumerator.
#pragma once

#include <expected>
#include <string>

#include "proto/wire.pb.h"

namespace archmux {

// A value, or the reason to fall back to the plain compiler.
template <typename T>
using OrReason = std::expected<T, Reason>;

// Returns a name such as `no-daemon` or `early-host`, or `unknown` for a value that is not an enumerator.
std::string get_public_name(Reason reason);
std::string get_public_name(StepKind kind);
std::string get_public_name(Finished::Speculation speculation);

// Returns the string that represents `kind` in the hashed keys of the history database.
std::string get_history_key(StepKind kind);

// Returns a step's outcome: `cached`, `failed`, `remote` or `run`.
const char* get_outcome_name(bool cached, bool succeeded, bool is_remote);

// Returns the step's tool and architecture, such as `cicc sm_80`.
std::string describe(const Step& step);

}  // namespace archmux
