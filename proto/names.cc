#include "proto/names.h"

#include <span>

#include "proto/base/strings.h"

namespace archmux {
namespace {

template <typename Enum>
struct EnumName {
  Enum value;
  const char* name;
};

constexpr EnumName<Reason> kReasonNames[] = {
    {NO_REASON, "no-reason"},
    {DISABLED, "disabled"},
    {NO_DAEMON, "no-daemon"},
    {OTHER_COMPILER, "other-compiler"},
    {WRAPPED_COMPILER, "wrapped-compiler"},
    {QUERY, "query"},
    {PREPROCESS_ONLY, "preprocess-only"},
    {SIDE_FILES, "side-files"},
    {RUNS_PROGRAM, "runs-program"},
    {STANDARD_INPUT, "standard-input"},
    {UNUSUAL_ARGUMENT, "unusual-argument"},
    {UNREADABLE_OPTIONS_FILE, "unreadable-options-file"},
    {LISTING_FAILED, "listing-failed"},
    {UNKNOWN_LISTING, "unknown-listing"},
    {SPECIAL_OUTPUT, "special-output"},
    {NO_SCRATCH, "no-scratch"},
    {INVALID_PLAN, "invalid-plan"},
    {SYSTEM_ERROR, "system-error"},
    {ONE_JOB, "one-job"},
    {NO_LIBRARY, "no-library"},
    {LISTING_TOO_LARGE, "listing-too-large"},
    {TOO_MANY_STEPS, "too-many-steps"},
    {TOO_MUCH_OUTPUT, "too-much-output"},
    {TOO_MANY_CONNECTIONS, "too-many-connections"},
    {HOST_FLAG, "host-flag"},
    {FATBIN_SIZE_UNSURE, "fatbin-size-unsure"},
    {FATBIN_SIZE_MISSED, "fatbin-size-missed"},
    {UNKNOWN_FATBIN_SOURCE, "unknown-fatbin-source"},
    {UNKNOWN_OBJECT_LAYOUT, "unknown-object-layout"},
    {UNKNOWN_DEBUG_INFO, "unknown-debug-info"},
    {EARLY_HOST_FAILED, "early-host-failed"},
    {TIME_MACRO, "time-macro"},
    {UNDECLARED_OUTPUT, "undeclared-output"},
    {INPUT_CHANGED, "input-changed"},
    {UNTRACED_TOOL, "untraced-tool"},
    {SPECIAL_INPUT, "special-input"},
    {UNCACHEABLE_OPTION, "uncacheable-option"},
    {RANDOM_MODULE_ID, "random-module-id"},
    {NATIVE_GPU, "native-gpu"},
    {LINKS, "links"},
    {CACHE_UNWRITABLE, "cache-unwritable"},
};

constexpr EnumName<StepKind> kStepKindNames[] = {
    {PREPROCESS, "preprocess"},
    {DEPFILE, "depfile"},
    {FRONT_END, "front-end"},
    {DEVICE_COMPILE, "device-compile"},
    {DEVICE_ASSEMBLE, "device-assemble"},
    {DEVICE_LINK, "device-link"},
    {BUNDLE, "bundle"},
    {HOST_COMPILE, "host-compile"},
    {EARLY_HOST, "early-host"},
    {BIND, "bind"},
    {LINK, "link"},
    {LISTING, "listing"},
    {WHOLE_COMMAND, "whole-command"},
};

constexpr EnumName<StepKind> kStepKindHistoryKeys[] = {
    {PREPROCESS, "PREPROCESS"},
    {DEPFILE, "DEPFILE"},
    {FRONT_END, "FRONT_END"},
    {DEVICE_COMPILE, "DEVICE_COMPILE"},
    {DEVICE_ASSEMBLE, "DEVICE_ASSEMBLE"},
    {DEVICE_LINK, "DEVICE_LINK"},
    {BUNDLE, "BUNDLE"},
    {HOST_COMPILE, "HOST_COMPILE"},
    {EARLY_HOST, "EARLY_HOST"},
    {BIND, "BIND"},
    {LINK, "LINK"},
    {LISTING, "LISTING"},
    {WHOLE_COMMAND, "WHOLE_COMMAND"},
};

constexpr EnumName<Finished::Speculation> kSpeculationNames[] = {
    {Finished::NOT_SPECULATED, "not_guessed"},
    {Finished::PREDICTED, "guessed"},
    {Finished::MISPREDICTED, "misguessed"},
};

template <typename Enum>
std::string find_enum_name(std::span<const EnumName<Enum>> table, Enum value) {
  auto found = std::ranges::find(table, value, &EnumName<Enum>::value);
  return found != table.end() ? found->name : "unknown";
}

}  // namespace

std::string get_public_name(Reason reason) { return find_enum_name<Reason>(kReasonNames, reason); }

std::string get_public_name(StepKind kind) { return find_enum_name<StepKind>(kStepKindNames, kind); }

std::string get_public_name(Finished::Speculation speculation) {
  return find_enum_name<Finished::Speculation>(kSpeculationNames, speculation);
}

std::string get_history_key(StepKind kind) { return find_enum_name<StepKind>(kStepKindHistoryKeys, kind); }

const char* get_outcome_name(bool cached, bool succeeded, bool is_remote) {
  return cached ? "cached" : !succeeded ? "failed" : is_remote ? "remote" : "run";
}

std::string describe(const Step& step) {
  return escape_unprintable(step.arch().empty() ? step.tool() : step.tool() + " " + step.arch());
}

}  // namespace archmux
