#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <map>

#include "tests/unit/nvcc_listing.h"
#include "toolchains/nvcc/depfile.h"
#include "toolchains/nvcc/fatbin_source.h"
#include "toolchains/nvcc/late_binding.h"
#include "toolchains/nvcc/plan.h"
#include "toolchains/nvcc/rewrite.h"

namespace archmux::nvcc {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::UnorderedElementsAre;

Listing parse_modified_listing(std::string_view from = "", std::string_view to = "") {
  return parse_listing(replace_all(kNvccListing, from, to), "/t").value();
}

Invocation parse_options(const Strings& arguments, std::map<std::string, std::string> files = {}) {
  return parse_invocation(arguments, {.read_file = [&](const std::string& path) {
                            return files.contains(path) ? std::optional(files[path]) : std::nullopt;
                          }});
}

TEST(NvccPlan, EdgesFollowFilesAndIncludes) {
  Plan plan = make_plan(parse_modified_listing(), false);
  EXPECT_THAT(plan.steps(3).needs(), ElementsAre(0, 1, 2));
  EXPECT_THAT(plan.steps(5).needs(), UnorderedElementsAre(0, 4));
  EXPECT_THAT(plan.steps(10).needs(), UnorderedElementsAre(4, 7, 9));
  EXPECT_EQ(describe(plan.steps(5)), "cicc sm_80");
}

TEST(NvccPlan, EarlyHostDependsOnAnImageOnlyWithDebugInfo) {
  Plan plan = make_plan(parse_modified_listing(), true);
  EXPECT_THAT(plan.steps(10).needs(), UnorderedElementsAre(4, 7));
  EXPECT_THAT(plan.steps(11).needs(), UnorderedElementsAre(9, 10));
  EXPECT_THAT(make_plan(parse_modified_listing("-m64", "-g"), true).steps(10).needs(),
              UnorderedElementsAre(4, 7, 8));
}

TEST(NvccPlan, SpeculatedModuleIdRemovesFrontendDependency) {
  Listing listing = parse_modified_listing();
  EXPECT_EQ(find_module_id_writer(listing), 4);
  Plan plan = make_plan(listing, true, true);
  EXPECT_THAT(plan.steps(5).needs(), ElementsAre(0));
  EXPECT_THAT(plan.steps(5).yields_to(), ElementsAre(4));
  std::string speculated_path = get_speculated_module_id_path(listing.commands[4].module_id->path);
  EXPECT_THAT(get_input_paths(listing, plan.steps(5)), testing::Contains(speculated_path));
  EXPECT_THAT(make_command_text(listing, plan.steps(5), "/tmp"), testing::HasSubstr(speculated_path));
}

TEST(NvccPlan, InPlaceHostCompileDependsOnAllEarlierSteps) {
  Plan plan = make_plan(parse_modified_listing("-m64", "-fstack-usage"), true);
  EXPECT_THAT(plan.plain_order(), ElementsAre(HOST_FLAG));
  EXPECT_THAT(plan.steps(10).needs(), testing::Contains(3));
}

TEST(NvccPlan, RewritesPreserveQuotingOfOtherWords) {
  Listing listing = parse_modified_listing("-m64", "-D\"V=$X\"");
  EXPECT_EQ(make_command_text(listing, make_plan(listing, false).steps(10), "/tmp"),
            R"(gcc -c -x c++ -D"V=$X" "/t/86.cpp" -o '/t/10/k.o')");
}

TEST(NvccListing, UnrecognizedLineRejectsWholeListing) {
  for (auto [from, to] : {std::pair{"#$ ptxas", "#$ newtool"},
                          {"-arch=sm_80", "--report /t/new.txt"},
                          {"#$ rm /t/", "#$ rm /home/"},
                          {"-o \"k.o\"", "-o \"k.o\" > log"},
                          {"#$ fatbinary", "fatbinary"},
                          {"-o \"/t/86.ptx\"", "-o \"/t/80.ptx\""}}) {
    EXPECT_FALSE(parse_listing(replace_all(kNvccListing, from, to), "/t")) << to;
  }
}

RC_GTEST_PROP(NvccListing, CorruptListingIsRejectedOrFullyPlanned, ()) {
  std::string text = kNvccListing;
  for (int edit_count = *rc::gen::inRange(1, 4); edit_count > 0; --edit_count) {
    size_t position = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size()));
    text.replace(position, *rc::gen::inRange(0, 60),
                 *rc::gen::element<std::string>("", " ", "\"", "\n", " -o "));
  }
  auto listing = parse_listing(text, "/t");
  if (!listing) return;
  Plan plan = make_plan(*listing, true);
  RC_ASSERT(plan.steps().rbegin()->line() + 1 == listing->commands.size());
  for (const Step& step : plan.steps()) {
    if (step.kind() != DEPFILE) RC_ASSERT(!make_command_text(*listing, step, "/tmp").empty());
  }
}

TEST(NvccOptions, ValuesAreNotParsedAsOptions) {
  EXPECT_EQ(parse_options({"-Xptxas", "-v", "-Xcompiler", "-E", "-c", "k.cu"}).unsplit_reason, NO_REASON);
  EXPECT_EQ(parse_options({"-Xptxas=-O1", "-v"}).unsplit_reason, QUERY);
}

TEST(NvccOptions, ThreadsAreFoundInEverySpelling) {
  for (const Strings& arguments : {Strings{"-t2"}, {"--keep", "-t", "2"}, {"--threads=2"}, {"-optf", "f"}}) {
    EXPECT_EQ(parse_options(arguments, {{"f", "-O2\r\n--threads 2\r\n"}}).threads, 2) << arguments[0];
  }
  EXPECT_EQ(parse_options({"-t4", "-t", "1"}).threads_argument_index, 2);
}

TEST(NvccOptions, RecursiveOptionsFileIsRejected) {
  EXPECT_EQ(parse_options({"-optf", "f"}, {{"f", "-optf f,f,f,f"}}).unsplit_reason, UNREADABLE_OPTIONS_FILE);
}

TEST(NvccDepfile, ListsEachFileOnceInOrder) {
  Depfile depfile({.system_headers = false, .phony_targets = true}, "src/k.cu");
  depfile.add_pass("# 1 \"<built-in>\"\n# 1 \"a b.h\" 1\n# 1 \"/usr/s.h\" 1 3\nint a; # 1 \"no.h\"\n");
  depfile.add_pass("# 1 \"c.h\" 1\n# 1 \"a b.h\" 1\n");
  EXPECT_EQ(depfile.format_text(), "k.o : src/k.cu \\\n    a\\ b.h \\\n    c.h\n\na\\ b.h:\n\nc.h:\n");
}

constexpr std::string_view kFatbinSource = R"(asm(
".section .nv_fatbin, \"a\"\n"
".quad 0x0000000000000041, 0x0000000000000042\n"
".text\n");
extern const unsigned long long fatbinData[2];
)";

TEST(FatbinSource, PlaceholderHasLineCountOfRealSource) {
  auto real = FatbinSource::parse(kFatbinSource).value();
  EXPECT_EQ(real.data, std::string("A\0\0\0\0\0\0\0B\0\0\0\0\0\0\0", 16));
  EXPECT_EQ(real.section, ".nv_fatbin");
  std::string placeholder = real.make_placeholder(41);
  EXPECT_THAT(placeholder, EndsWith("fatbinData[41];\n"));
  EXPECT_EQ(FatbinSource::parse(placeholder)->data_lines, 11);
}

TEST(LateBinding, RejectsUnknownSourcesObjectsAndSizes) {
  std::string other = replace_all(kFatbinSource, ".text", ".data");
  EXPECT_EQ(bind_fatbin("", kFatbinSource, other, "f.c").error(), UNKNOWN_FATBIN_SOURCE);
  EXPECT_EQ(bind_fatbin("BC\xc0\xde", kFatbinSource, kFatbinSource, "f.c").error(), UNKNOWN_OBJECT_LAYOUT);
  std::string huge = replace_all(kFatbinSource, "[2]", "[3000000]");
  EXPECT_EQ(make_placeholder(huge, {"a.cubin"}, {"a.cubin", "b.cubin"}, true).error(), FATBIN_SIZE_UNSURE);
}

TEST(LateBinding, SizeEstimateAccountsForLargerCubinsOfNewArchitectures) {
  std::string sample = replace_all(kFatbinSource, "[2]", "[35000]");
  auto estimate_quads = [&](const std::string& image) {
    return FatbinSource::parse(*make_placeholder(sample, {image}, {"k.sm_80.cubin", image}, true))
        ->declared_quads;
  };
  EXPECT_GT(estimate_quads("k.sm_90.cubin"), 65'536);
  EXPECT_LT(estimate_quads("k.sm_120.cubin"), 65'536);
}

}  // namespace
}  // namespace archmux::nvcc
