#include <gtest/gtest.h>

#include "toolchains/detection.h"
#include "toolchains/thread_usage.h"

namespace archmux {
namespace {

TEST(ToolchainDetection, UsesTheNameAndTheExecutable) {
  EXPECT_EQ(identify_toolchain("/bin/nvcc", "/cuda/bin/nvcc").value(), NVCC);
  EXPECT_EQ(identify_toolchain("/bin/c++", "/llvm/bin/clang-19").value(), CLANG);
  EXPECT_EQ(identify_toolchain("/bin/hipcc", "/bin/perl").value(), CLANG);
  EXPECT_EQ(identify_toolchain("/bin/g++", "/bin/g++-12").error(), OTHER_COMPILER);
}

TEST(ToolchainDetection, RecognizesWrappers) {
  for (auto [path, real_path] : {std::pair{"/bin/nvcc", "/bin/dash"},
                                 {"/bin/clang", ""},
                                 {"/bin/hipcc", "/bin/ccache"},
                                 {"/bin/sccache", "/bin/sccache"}})
    EXPECT_EQ(identify_toolchain(path, real_path).error(), WRAPPED_COMPILER) << path;
}

TEST(ThreadUsage, CountOnTheCommandLineIsReplaced) {
  Strings argv{"ccache", "/cuda/bin/nvcc", "-c", "--threads=8"};
  ASSERT_EQ(find_nvcc_index(argv), 1U);
  nvcc::Invocation invocation = nvcc::parse_invocation(std::span(argv).subspan(2), {});
  ThreadUsage usage = compute_thread_usage(1, &invocation, 1);
  EXPECT_EQ(usage.count, 8U);
  EXPECT_FALSE(usage.needs_cpu_limit);
  set_thread_count(usage, argv, 3);
  EXPECT_EQ(argv.back(), "--threads=3");
}

TEST(ThreadUsage, OtherCountsNeedACpuLimit) {
  nvcc::Invocation invocation = nvcc::parse_invocation({}, {.append_flags = "-t4"});
  EXPECT_TRUE(compute_thread_usage(1, &invocation, 0).needs_cpu_limit);
  ThreadUsage lto_usage = compute_thread_usage(0, nullptr, 0);
  EXPECT_EQ(lto_usage.count, 0U);
  EXPECT_TRUE(lto_usage.has_lto_jobs && lto_usage.needs_cpu_limit);
}

}  // namespace
}  // namespace archmux
