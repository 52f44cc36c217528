// Golden values: users' scripts, alerts and stored state depend on these numbers and names. Add entries, but
// do not change one.
#include "proto/names.h"

#include <gmock/gmock.h>

#include <map>

namespace archmux {
namespace {

using NamesByNumber = std::map<int, std::string>;

// Returns the name of every enumerator, so one that a table lacks appears as `unknown`.
template <typename Enum>
NamesByNumber list_enum_names(bool (*is_valid)(int), int max_number, std::string (*get_name)(Enum)) {
  NamesByNumber names;
  for (int number = 0; number <= max_number; ++number) {
    if (is_valid(number)) names[number] = get_name(static_cast<Enum>(number));
  }
  return names;
}

TEST(PublicNames, Reasons) {
  NamesByNumber expected{{0, "no-reason"},
                         {1, "disabled"},
                         {2, "no-daemon"},
                         {3, "other-compiler"},
                         {4, "wrapped-compiler"},
                         {5, "query"},
                         {6, "preprocess-only"},
                         {7, "side-files"},
                         {8, "runs-program"},
                         {9, "standard-input"},
                         {10, "unusual-argument"},
                         {11, "unreadable-options-file"},
                         {12, "listing-failed"},
                         {13, "unknown-listing"},
                         {14, "special-output"},
                         {16, "no-scratch"},
                         {17, "invalid-plan"},
                         {18, "system-error"},
                         {20, "one-job"},
                         {21, "no-library"},
                         {22, "listing-too-large"},
                         {23, "too-many-steps"},
                         {24, "too-much-output"},
                         {25, "too-many-connections"},
                         {40, "host-flag"},
                         {41, "fatbin-size-unsure"},
                         {42, "fatbin-size-missed"},
                         {43, "unknown-fatbin-source"},
                         {44, "unknown-object-layout"},
                         {45, "unknown-debug-info"},
                         {46, "early-host-failed"},
                         {60, "time-macro"},
                         {61, "undeclared-output"},
                         {62, "input-changed"},
                         {63, "untraced-tool"},
                         {64, "special-input"},
                         {65, "uncacheable-option"},
                         {66, "random-module-id"},
                         {67, "native-gpu"},
                         {68, "links"},
                         {69, "cache-unwritable"}};
  EXPECT_EQ(list_enum_names<Reason>(Reason_IsValid, Reason_MAX, get_public_name), expected);
}

TEST(PublicNames, StepKinds) {
  NamesByNumber expected{{0, "preprocess"},      {1, "depfile"},     {2, "front-end"}, {3, "device-compile"},
                         {4, "device-assemble"}, {5, "device-link"}, {6, "bundle"},    {7, "host-compile"},
                         {8, "early-host"},      {9, "bind"},        {10, "link"},     {11, "listing"},
                         {12, "whole-command"}};
  EXPECT_EQ(list_enum_names<StepKind>(StepKind_IsValid, StepKind_MAX, get_public_name), expected);
}

TEST(PublicNames, HistoryKeys) {
  NamesByNumber expected{{0, "PREPROCESS"},      {1, "DEPFILE"},     {2, "FRONT_END"}, {3, "DEVICE_COMPILE"},
                         {4, "DEVICE_ASSEMBLE"}, {5, "DEVICE_LINK"}, {6, "BUNDLE"},    {7, "HOST_COMPILE"},
                         {8, "EARLY_HOST"},      {9, "BIND"},        {10, "LINK"},     {11, "LISTING"},
                         {12, "WHOLE_COMMAND"}};
  EXPECT_EQ(list_enum_names<StepKind>(StepKind_IsValid, StepKind_MAX, get_history_key), expected);
}

TEST(PublicNames, ModuleIdSpeculation) {
  NamesByNumber expected{{0, "not_guessed"}, {1, "guessed"}, {2, "misguessed"}};
  EXPECT_EQ(list_enum_names<Finished::Speculation>(Finished::Speculation_IsValid, Finished::Speculation_MAX,
                                                   get_public_name),
            expected);
}

TEST(PublicNames, ValueOutsideTheEnumIsUnknown) {
  // NOLINTNEXTLINE(clang-analyzer-optin.core.EnumCastOutOfRange): a later version may send such a value.
  EXPECT_EQ(get_public_name(static_cast<Reason>(Reason_MAX + 1)), "unknown");
}

}  // namespace
}  // namespace archmux
