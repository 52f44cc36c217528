#include <gtest/gtest.h>

#include "tests/unit/nvcc_listing.h"
#include "toolchains/gnu/arguments.h"
#include "toolchains/gnu/options.h"
#include "toolchains/gnu/relocation.h"
#include "toolchains/nvcc/host_flags.h"
#include "toolchains/outputs.h"
#include "toolchains/tool_traits.h"

namespace archmux::gnu {
namespace {

Strings split_arguments(std::string_view text) {
  auto pieces = split(text, ' ');
  return {pieces.begin(), pieces.end()};
}

void expect_property(Properties property, std::string_view matching, std::string_view not_matching) {
  for (std::string_view option : split(matching, ' ')) EXPECT_TRUE(has_property(option, property)) << option;
  for (std::string_view option : split(not_matching, ' '))
    EXPECT_FALSE(has_property(option, property)) << option;
}

nvcc::Command parse_host_compile(std::string_view flags) {
  auto listing = nvcc::parse_listing(replace_all(kNvccListing, "-m64", flags), "/t").value();
  return *std::ranges::find(listing.commands, HOST_COMPILE, &nvcc::Command::kind);
}

TEST(GnuOptions, UnlistedArgumentsHaveNoProperties) {
  for (const char* argument : {"", "-", "a.c", "-zzz", "~", "\xff", "-\xc3\xa9", "-cx", "l1"})
    EXPECT_EQ(get_properties(argument), 0U) << argument;
}

TEST(GnuOptions, Syntax) {
  expect_property(kTakesValue, "-D -I -x -o -isystem --param -target -MF", "-DX -I. -xc -c --param=a");
  expect_property(kNamesOutput, "-o -MF --output-file --dependency-output", "-oa.o -MFa.d -MT");
  expect_property(kWritesDepfile, "-MD -MMD", "-M -MM -MF -MP");
  expect_property(kNamesDepfileTarget, "-MT -MQ -MTa.o", "-MF");
  for (auto [argument, expected] :
       {std::pair{"-I/a", 2U}, {"-isystem", 8U}, {"-ffile-prefix-map=/a=b", 18U}, {"-D/a", 0U}})
    EXPECT_EQ(get_path_offset(argument), expected) << argument;
}

TEST(GnuOptions, DriverModes) {
  expect_property(kQuery, "-v --verbose -### --version --help", "-verify -c");
  expect_property(kPreprocessOnly, "-E -M -MM", "-MD -MMD");
  expect_property(kSkipsLink, "-c -S -E -M -MM -fsyntax-only -dc --compile", "-MD -shared -coverage");
  expect_property(kMayAddJobs,
                  "-xhip -xcuda @f --config=a --offload-arch=a --cuda-path=a --hip-link -fopenmp-targets=a",
                  "-xc++ -fopenmp -fgpu-rdc");
  expect_property(kLinksDeviceCode, "--hip-link -fgpu-rdc --offload-arch=a -fopenmp-targets=a",
                  "--cuda-path=a -fopenmp");
}

TEST(GnuOptions, ResultDependencies) {
  expect_property(kDebugInfo, "-g -g1 -g3 -ggdb -gdwarf-4 -gsplit-dwarf", "-g0 -O2");
  expect_property(
      kRecordsPaths,
      "-g3 -gz -gsplit-dwarf @f -xc -Xclang -Wa,--noexecstack -Wp,-DX -S --sysroot=a --coverage -coverage "
      "-specs=a -mllvm "
      "-save-temps -fsanitize=address -fprofile-use -flto -frecord-gcc-switches -fopenmp -fwhole-program",
      "-g -g0 -g2 -ggdb -ggdb2 -gdwarf-3 -gdwarf-5 -gline-tables-only -gcolumn-info -O2 -c -MD -Wall -fPIC "
      "-std=c11");
  expect_property(kRecordsInodes, "-fuse-cuid=none -fopenmp -fopenmp=libomp",
                  "-fopenmp-simd -fuse-cuid=hash");
  expect_property(kUnrepeatable,
                  "-Q -load -fuse-cuid=random -stats -ftime-report -fmem-report -time -fplugin=a "
                  "-fpass-plugin=a -fcompare-debug "
                  "-fmodules -fmodule-file=a --stats --shuffle-sections=a --incremental",
                  "-Qunused-arguments -loader -stats-file=a -fuse-cuid=hash");
}

TEST(GnuOptions, TraitsThatDependOnValues) {
  for (const char* text : {"--build-id=uuid", "--build-id uuid"})
    EXPECT_TRUE(get_option_traits(split_arguments(text)).is_unrepeatable) << text;
  EXPECT_FALSE(get_option_traits({"uuid", "--build-id=sha1"}).is_unrepeatable);
  for (const char* argument : {"-march=native", "-mcpu=native+sve", "l1-cache-size=32", "-mno-lwp"})
    EXPECT_TRUE(get_option_traits({argument}).queries_cpu) << argument;
  EXPECT_FALSE(get_option_traits({"-march=x86-64"}).queries_cpu);
}

TEST(GnuOptions, ClangJobs) {
  expect_property(
      kNamesReport,
      "-serialize-diagnostic-file -split-dwarf-output -ftime-trace=a -stack-usage-file -opt-record-file",
      "-ftime-trace -split-dwarf-file -ftime-trace-granularity=1");
  expect_property(kWritesUnlistedFile,
                  "-ftime-trace -MV -header-include-file -stats-file=a -emit-pch -emit-module-interface "
                  "-fmodule-output=a",
                  "-ftime-trace=a -emit-obj");
  expect_property(kPreventsLateBinding,
                  "-fsanitize=address -flto=thin -fembed-bitcode=all -mcmodel=large -load -debug-info-macro "
                  "--compress-debug-sections=zlib",
                  "-fsanitize-recover=all -debug-info-kind=limited -fembed-offload-object=a");
  expect_property(kNeedsSource,
                  "-Rpass=a -fsanitize=address -fprofile-instrument=clang -coverage-notes-file=a -flto=full "
                  "-fopenmp -mlink-builtin-bitcode-postopt -verify",
                  "-mlink-builtin-bitcode -O3");
  expect_property(kTunesBackend,
                  "-ffp-contract=fast -ffast-math -menable-no-nans -fno-builtin-abs -exception-model=sjlj",
                  "-ffp-contract=fast-honor-pragmas -ffp-contract=on");
  expect_property(
      kFrontendOnly,
      "-mlink-builtin-bitcode -fcuda-include-gpubinary -dependency-file -MT -fembed-offload-object=a",
      "-mlink-builtin-bitcode-postopt -MP");
  expect_property(kBackendReadsFile,
                  "@f -ivfsoverlay -fbasic-block-sections=a -fthinlto-index=a -plugin -include-pch",
                  "-include -ffunction-sections");
}

TEST(GnuOptions, LineNumbersBeyondTheKeyAreExposed) {
  EXPECT_TRUE(exposes_line_numbers({"-g"}, false));
  EXPECT_FALSE(exposes_line_numbers({"-g"}, true));
  EXPECT_FALSE(exposes_line_numbers({"-g0", "-O2"}, false));
  for (const char* option :
       {"-g3", "-ggdb3", "-fsanitize=undefined", "-fprofile-arcs", "-ftest-coverage", "-flto"})
    EXPECT_TRUE(exposes_line_numbers({option}, true)) << option;
}

TEST(NvccHostFlags, OnlyKnownHarmlessFlagsAreMovable) {
  for (const char* flags : {"-O2", "-g", "-g0", "-gdwarf-2", "-Wall", "-fPIC", "-Wp,-DX", "-Wa,--noexecstack",
                            "-pthread", "-iquote -MD", "-include a.h", "--param a=1", "--sysroot /a",
                            "-target a", "--gcc-toolchain=a", "-std=c++17"})
    EXPECT_TRUE(nvcc::classify_host_flags(parse_host_compile(flags)).movable) << flags;
  for (const char* flags : {"-g3", "-gsplit-dwarf", "-MD", "-MF a.d", "--coverage", "-Wp,-DX,-MD,a.d",
                            "-Wa,-a", "-flto", "-fstack-usage", "-fdump-tree-all", "-Wpedantic",
                            "-Werror=larger-than=1", "-iquotea", "-unknown", "@f"})
    EXPECT_FALSE(nvcc::classify_host_flags(parse_host_compile(flags)).movable) << flags;
}

TEST(NvccHostFlags, LevelZeroEnablesNoDebugInfo) {
  EXPECT_FALSE(nvcc::classify_host_flags(parse_host_compile("-g0")).debug_info);
  EXPECT_TRUE(nvcc::classify_host_flags(parse_host_compile("-g0 -g")).debug_info);
  for (const char* flags : {"-g0", "-g -g0"})
    EXPECT_FALSE(
        nvcc::contradicts_listing(parse_host_compile(flags), split_arguments(flags), split_arguments(flags)))
        << flags;
  EXPECT_TRUE(nvcc::contradicts_listing(parse_host_compile("-g0"), {"-g0", "-g"}, {}));
}

TEST(NvccHostFlags, UnknownFlagsContradictTheListingOnlyOnTheDriver) {
  nvcc::Command command = parse_host_compile("-O2");
  EXPECT_FALSE(
      nvcc::contradicts_listing(command, split_arguments("-c -x c++ -D -g a.cpp -o a.o"), {"-quiet"}));
  EXPECT_TRUE(nvcc::contradicts_listing(command, {"-quiet"}, {}));
  EXPECT_TRUE(nvcc::contradicts_listing(command, {"-MF", "a.d"}, {}));
  EXPECT_TRUE(nvcc::contradicts_listing(command, {}, {"-fstack-usage"}));
}

TEST(GnuArguments, CompilesAndLinksAreClassified) {
  for (const char* text : {"-c a.c", "-S a.c -o a.s", "-MD -c a.c"})
    EXPECT_EQ(classify_arguments(split_arguments(text)), DriverMode::kCompile) << text;
  EXPECT_EQ(classify_arguments({"a.o", "-o", "a"}), DriverMode::kLink);
  for (const char* text :
       {"a.o", "a.c -o a", "-c -E a.c", "-c -xc -", "-S a.c -o-", "-v -c a.c", "--version -c a.c"})
    EXPECT_EQ(classify_arguments(split_arguments(text)), DriverMode::kOther) << text;
}

TEST(GnuArguments, ResponseFilesAreAppendedAndMayRecurse) {
  auto read = [](const std::string& path) {
    return std::optional<std::string>(path == "a" ? "-c @b" : path == "b" ? "-O2" : "@loop");
  };
  EXPECT_EQ(append_response_files(Strings{"@a", "k.c"}, read), split_arguments("@a k.c -c @b -O2"));
  EXPECT_EQ(append_response_files(Strings{"@loop"}, read).back(), "@loop");
}

TEST(GnuArguments, StandardInputIsFoundOnlyAsAnInput) {
  for (const char* text : {"-", "-x c /dev/stdin", "-include /dev/fd/0 a.c"})
    EXPECT_TRUE(names_standard_input(split_arguments(text))) << text;
  for (const char* text : {"a.c", "-o - a.c", "-MF - a.c", "-I - a.c"})
    EXPECT_FALSE(names_standard_input(split_arguments(text))) << text;
  expect_property(kAllowsPipedSource, "-E -x -xc --x=cu", "-c -M -Xlinker");
}

TEST(GnuArguments, LtoJobsAreCounted) {
  for (auto [text, expected] : {std::pair{"-flto", 1U},
                                {"-flto=4", 4U},
                                {"-flto=auto", 0U},
                                {"-flto=4 -fno-lto", 1U},
                                {"-flto=4 -c", 1U},
                                {"-Wl,--thinlto-jobs=3 -flto=thin", 3U},
                                {"-Xcompiler=-O2,-flto=2", 2U}})
    EXPECT_EQ(count_lto_jobs(split_arguments(text), false), expected) << text;
  EXPECT_EQ(count_lto_jobs({"-flto"}, true), 0U);
}

TEST(GnuRelocation, DebugInfoNeedsAPrefixMap) {
  auto is_relocatable = [](const std::string& flags) {
    return Relocation::create(split_arguments("-I /src/i -I/src/j -c /src/a.c -o a.o " + flags),
                              {"/build", "/src"})
        .has_value();
  };
  EXPECT_TRUE(is_relocatable("-g -g0"));
  EXPECT_FALSE(is_relocatable("-g0 -g"));
  EXPECT_TRUE(is_relocatable("-g -ffile-prefix-map=/build=b -ffile-prefix-map=/src=s"));
  EXPECT_FALSE(is_relocatable("-DROOT=/src"));
}

TEST(CompilerOutputs, OnlyNamedAndDerivedPathsMayBeWritten) {
  Strings arguments = split_arguments("-c src/a.c -MT deps/t.d -MF deps/t.d -o out/b.o");
  for (const char* path : {"out/b.o", "./out/b.o", "deps/t.d", "out/b.dwo", "out/b.o.d", "a.su"})
    EXPECT_TRUE(may_write_output(arguments, path)) << path;
  for (const char* path : {"src/a.c", "src/a.o", "out/b.sh", "out/c.o", "../b.o", "/b.o"})
    EXPECT_FALSE(may_write_output(arguments, path)) << path;
}

TEST(CompilerOutputs, ClangPrecompiledHeadersAreUncacheable) {
  EXPECT_FALSE(is_cacheable_output("CPCH\1"));
  EXPECT_TRUE(is_cacheable_output("\177ELF"));
}

}  // namespace
}  // namespace archmux::gnu
