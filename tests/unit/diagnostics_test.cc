#include "toolchains/diagnostics.h"

#include <gtest/gtest.h>

#include "proto/base/strings.h"

namespace archmux {
namespace {

TEST(Diagnostics, QuotedSourceIsNotASystemError) {
  for (const char* format : {
           "k.cu(1): error: expected a \";\"\n  puts(\"@\")\n      ^\n\n",
           "k.cu(1): catastrophic error: #error directive: @\n",
           "k.c:1:2: error: #error @\n    1 | #error @\n      |  ^~~~~\n",
           "k.c:100000:2: error: expected ';'\n100000 | puts(\"@\")\n",
           "k.c:1:2: error: expected ';'\nputs(\"@\")\n    ^\n",
           "\x1b[1mk.c:1:2: \x1b[0m\x1b[0;1;31merror: \x1b[0mstatic assertion failed: @\n",
           "k.c:1:2: note: '#pragma message: @'\n",
           "k.c:1:10: fatal error: v.h: No such file or directory\n    1 | #include \"v.h\" // @\n",
           "k.s:3: Error: @\n",
       }) {
    EXPECT_FALSE(reports_resource_exhaustion(replace_all(format, "@", "error while writing"))) << format;
    EXPECT_FALSE(reports_killed_child(replace_all(format, "@", "error: unable to execute command: Killed")))
        << format;
  }
}

TEST(Diagnostics, SystemErrorAfterASourceDiagnosticIsFound) {
  std::string warning = "k.c:1:2: warning: unused\n    1 | int v;\n      |     ^\n";
  for (const char* message : {
           "k.c:5:1: fatal error: error writing to /t/k.s: No space left on device\n",
           "k.cu(9): catastrophic error: error while writing generated C++ file\n",
           "clang: error: unable to make temporary file: Too many open files\n",
           "sh: 1: Cannot fork\n",
           "terminate called after throwing an exception\n  what():  Resource temporarily unavailable\n",
       })
    EXPECT_TRUE(reports_resource_exhaustion(warning + message)) << message;
  EXPECT_TRUE(reports_killed_child(warning + "g++: fatal error: Killed signal terminated program cc1plus\n"));
}

}  // namespace
}  // namespace archmux
