#include "toolchains/source_scan.h"

#include <gtest/gtest.h>

namespace archmux {
namespace {

TEST(TimeDirectives, AllowAnySpacing) {
  for (const char* source : {"#pragma GCC dependency \"a\"", "# pragma clang\t\\\r\n dependency \"a\""})
    EXPECT_TRUE(find_time_directives(source).has_dependency_pragma) << source;
  for (const char* source : {"#import <a>", "#  import <a>"})
    EXPECT_TRUE(find_time_directives(source).has_import) << source;
  TimeDirectives none = find_time_directives("dependency; // GCC dependency_tree, #important, import");
  EXPECT_FALSE(none.has_dependency_pragma || none.has_import);
}

TEST(ScriptInputs, CountOnlyExpandedVariables) {
  for (const char* script :
       {"a=$RANDOM", "a=${SRANDOM}", "let a=SECONDS", "a=$((1 + EPOCHSECONDS))", "a >/tmp/$$"})
    EXPECT_TRUE(find_script_inputs(script, Interpreter::kShell).has_volatile_variable) << script;
  for (const char* script : {"  # $RANDOM", "g++ -D \"SECONDS=1\" $RANDOM_SEED", ""})
    EXPECT_FALSE(find_script_inputs(script, Interpreter::kShell).has_volatile_variable) << script;
  EXPECT_TRUE(find_script_inputs("a=$HOSTNAME", Interpreter::kShell).has_host_name);
}

}  // namespace
}  // namespace archmux
