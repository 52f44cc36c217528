#include "toolchains/gnu/options.h"

namespace archmux::gnu {
namespace {

struct OptionEntry {
  // A trailing `*` in `pattern` makes the entry match every argument that starts with the rest.
  constexpr OptionEntry(std::string_view pattern, Properties added_properties,
                        Properties removed_properties = 0)
      : name(pattern.substr(0, pattern.find('*'))),
        is_exact(!pattern.ends_with('*')),
        added(added_properties),
        removed(removed_properties) {}

  std::string_view name;
  bool is_exact;
  Properties added;
  // Exceptions to the properties that less specific entries add.
  Properties removed;
};

// Assumed of each `-g` option, except those that only select a level, a DWARF version or columns.
constexpr Properties kUnknownDebugOption = kRecordsPaths | kUnmovable;

// Sorted by name, with a prefix before the exact entry of the same name.
constexpr OptionEntry kOptionTable[] = {
    {"-###", kQuery},
    {"--*", kRecordsPaths},
    {"--compile", kSkipsLink},
    {"--compress-debug-sections*", kPreventsLateBinding},
    {"--config*", kMayAddJobs},
    {"--coverage*", kUnmovable},
    {"--cuda*", kMayAddJobs},
    {"--dependency-output", kNamesOutput},
    {"--gcc-*", kMovable},
    {"--help", kQuery},
    {"--hip*", kMayAddJobs},
    {"--hip-link*", kLinksDeviceCode},
    {"--hipstdpar*", kNeedsSource},
    {"--incremental*", kUnrepeatable},
    {"--lto-partitions=*", kSetsLtoThreads},
    {"--offload*", kMayAddJobs | kLinksDeviceCode},
    {"--output", kValueIsNoInput},
    {"--output-file", kNamesOutput | kValueIsNoInput},
    {"--param", kTakesValue | kMovable},
    {"--param=*", kMovable},
    {"--perf*", kUnrepeatable},
    {"--plugin-opt=jobs=*", kSetsLtoThreads},
    {"--save-temps*", kSavesTemps},
    {"--shuffle-sections*", kUnrepeatable},
    {"--statistics", kUnrepeatable},
    {"--stats*", kUnrepeatable},
    {"--sysroot", kTakesValue | kMovable},
    {"--sysroot=*", kMovable},
    {"--target=*", kMovable},
    {"--thinlto-jobs=*", kSetsLtoThreads},
    {"--time*", kUnrepeatable},
    {"--verbose", kQuery},
    {"--version", kQuery},
    {"--warning-suppression*", kBackendReadsFile},
    {"--x*", kAllowsPipedSource},
    {"-B*", kMovable},
    {"-B", kTakesValue},
    {"-D*", kMovable},
    {"-D", kTakesValue},
    {"-E", kAllowsPipedSource | kPreprocessOnly | kSkipsLink},
    {"-I*", kPathValue | kMovable},
    {"-I", kTakesValue | kValueIsNoInput},
    {"-L*", kMovable},
    {"-L", kTakesValue},
    {"-M*", kUnmovable},
    {"-M", kPreprocessOnly | kSkipsLink},
    {"-MD", kWritesDepfile},
    {"-MF*", kPathValue},
    {"-MF", kTakesValue | kNamesOutput | kValueIsNoInput},
    {"-MJ", kValueIsNoInput},
    {"-MM", kPreprocessOnly | kSkipsLink},
    {"-MMD", kWritesDepfile},
    {"-MQ*", kPathValue | kNamesDepfileTarget},
    {"-MQ", kTakesValue | kValueIsNoInput},
    {"-MT*", kPathValue | kNamesDepfileTarget},
    {"-MT", kTakesValue | kValueIsNoInput | kFrontendOnly},
    {"-MV", kWritesUnlistedFile},
    {"-O*", kMovable},
    {"-Q", kUnrepeatable},
    {"-R*", kNeedsSource},
    {"-S*", kRecordsPaths},
    {"-S", kCompileOnly | kSkipsLink},
    {"-U*", kMovable},
    {"-U", kTakesValue},
    {"-W*", kMovable},
    {"-Wa,*", kRecordsPaths | kUnmovable},
    {"-Wa,--noexecstack", 0, kUnmovable},
    {"-Wa,-mbig-obj", 0, kUnmovable},
    {"-Werror=larger-than*", kUnmovable},
    {"-Werror=overlength*", kUnmovable},
    {"-Werror=pedantic*", kUnmovable},
    {"-Weverything*", kUnmovable},
    {"-Wlarger-than*", kUnmovable},
    {"-Woverlength*", kUnmovable},
    {"-Wp,*", kRecordsPaths | kUnmovable},
    {"-Wp,-D*", 0, kUnmovable},
    {"-Wp,-U*", 0, kUnmovable},
    {"-Wpedantic*", kUnmovable},
    {"-X*", kRecordsPaths},
    {"-add-plugin*", kBackendReadsFile},
    {"-ansi", kMovable},
    {"-c", kCompileOnly | kSkipsLink | kMovable},
    {"-coverage*", kRecordsPaths | kUnmovable | kNeedsSource},
    {"-coverage-notes-file*", kPreventsLateBinding},
    {"-dc", kSkipsLink},
    {"-debug-info-macro*", kPreventsLateBinding},
    {"-dependency-dot*", kWritesUnlistedFile},
    {"-dependency-file", kFrontendOnly},
    {"-diagnostic-log-file*", kWritesUnlistedFile},
    {"-disable-llvm-passes*", kNeedsSource},
    {"-emit-header-unit*", kWritesUnlistedFile},
    {"-emit-module*", kWritesUnlistedFile},
    {"-emit-pch*", kWritesUnlistedFile},
    {"-exception-model*", kTunesBackend},
    {"-f*", kMovable},
    {"-fapprox-func*", kTunesBackend},
    {"-fauto-profile*", kUnmovable},
    {"-fbasic-block*", kRecordsPaths},
    {"-fbasic-block-sections*", kBackendReadsFile},
    {"-fbranch-probabilities*", kUnmovable},
    {"-fcallgraph-info*", kUnmovable},
    {"-fcanon-prefix-map*", kRecordsPaths},
    {"-fclangir*", kNeedsSource},
    {"-fcodegen-data*", kBackendReadsFile},
    {"-fcompare-debug*", kUnrepeatable | kUnmovable},
    {"-fcontracts*", kRecordsPaths},
    {"-fcoverage*", kRecordsPaths | kUnmovable},
    {"-fcoverage-mapping*", kNeedsSource},
    {"-fcs-profile*", kRecordsPaths | kUnmovable},
    {"-fcuda-include-gpubinary", kNamesGpuBinary | kFrontendOnly},
    {"-fdebug-macro*", kRecordsPaths | kUnmovable},
    {"-fdebug-prefix-map=*", kPathValue},
    {"-fdebug-types-section*", kUnmovable | kPreventsLateBinding},
    {"-fdeps-*", kUnmovable},
    {"-fdiagnostics-add*", kUnmovable},
    {"-fdiagnostics-format*", kUnmovable},
    {"-fdiagnostics-set*", kUnmovable},
    {"-fdump*", kUnmovable},
    {"-fembed*", kRecordsPaths | kUnmovable | kBackendReadsFile},
    {"-fembed-bitcode*", kPreventsLateBinding | kNeedsSource},
    {"-fembed-offload-object=*", kNamesGpuBinary | kFrontendOnly},
    {"-ffast-math*", kTunesBackend},
    {"-ffat-lto*", kUnmovable | kPreventsLateBinding | kNeedsSource},
    {"-ffile-prefix-map=*", kPathValue},
    {"-ffinite-math*", kTunesBackend},
    {"-ffp-contract=fast", kTunesBackend},
    {"-ffreestanding*", kTunesBackend},
    {"-fgpu-rdc*", kLinksDeviceCode},
    {"-flto*", kRecordsLines | kRecordsPaths | kUnmovable | kPreventsLateBinding | kNeedsSource},
    {"-flto-jobs=*", kSetsLtoThreads},
    {"-fmacro-prefix-map=*", kPathValue},
    {"-fmem-report*", kUnrepeatable | kUnmovable},
    {"-fmemory-profile*", kRecordsPaths | kUnmovable | kNeedsSource},
    {"-fmodule*", kUnmovable},
    {"-fmodule-*", kUnrepeatable},
    {"-fmodule-output*", kWritesUnlistedFile},
    {"-fmodules*", kUnrepeatable},
    {"-fno-builtin*", kTunesBackend},
    {"-fno-signed-zeros*", kTunesBackend},
    {"-fopenacc*", kRecordsPaths},
    {"-fopenmp*", kRecordsPaths | kNeedsSource},
    {"-fopenmp", kRecordsInodes},
    {"-fopenmp-targets*", kMayAddJobs | kLinksDeviceCode},
    {"-fopenmp=*", kRecordsInodes},
    {"-fopt-info*", kUnmovable},
    {"-fpass-plugin*", kUnrepeatable | kUnmovable | kPreventsLateBinding},
    {"-fplugin*", kUnrepeatable | kUnmovable},
    {"-fprebuilt-module*", kUnrepeatable},
    {"-fproc-stat*", kUnrepeatable | kUnmovable},
    {"-fprofile*", kRecordsLines | kRecordsPaths | kUnmovable | kNeedsSource},
    {"-fpseudo-probe*", kRecordsPaths},
    {"-freciprocal-math*", kTunesBackend},
    {"-frecord*", kRecordsPaths},
    {"-frecord-*", kUnmovable},
    {"-fsanitize*", kRecordsLines | kRecordsPaths | kUnmovable | kNeedsSource},
    {"-fsanitize=*", kPreventsLateBinding},
    {"-fsave-optimization*", kUnmovable},
    {"-fsplit-machine*", kBackendReadsFile},
    {"-fstack-usage*", kUnmovable},
    {"-fsycl*", kRecordsPaths},
    {"-fsyntax-only*", kUnmovable},
    {"-fsyntax-only", kSkipsLink},
    {"-ftest-coverage*", kRecordsLines | kRecordsPaths | kUnmovable},
    {"-fthin*", kUnmovable},
    {"-fthinlto*", kBackendReadsFile},
    {"-ftime-*", kUnrepeatable | kUnmovable},
    {"-ftime-trace", kWritesUnlistedFile},
    {"-ftime-trace=*", kNamesReport},
    {"-funique*", kRecordsPaths},
    {"-funsafe-math*", kTunesBackend},
    {"-fuse-cuid=none", kRecordsInodes},
    {"-fuse-cuid=random", kUnrepeatable},
    {"-fvtable-verify*", kRecordsPaths},
    {"-fwhole-program*", kRecordsPaths},
    {"-fxray*", kRecordsPaths | kNeedsSource},
    {"-g*", kDebugInfo | kMovable | kUnknownDebugOption},
    {"-g", 0, kUnknownDebugOption},
    {"-g0", kNoDebugInfo, kDebugInfo | kUnknownDebugOption},
    {"-g1", 0, kUnknownDebugOption},
    {"-g2", 0, kUnknownDebugOption},
    {"-g3*", kRecordsLines},
    {"-gcolumn-info", 0, kUnknownDebugOption},
    {"-gdwarf", 0, kUnknownDebugOption},
    {"-gdwarf-2", 0, kUnknownDebugOption},
    {"-gdwarf-3", 0, kUnknownDebugOption},
    {"-gdwarf-4", 0, kUnknownDebugOption},
    {"-gdwarf-5", 0, kUnknownDebugOption},
    {"-ggdb", 0, kUnknownDebugOption},
    {"-ggdb1", 0, kUnknownDebugOption},
    {"-ggdb2", 0, kUnknownDebugOption},
    {"-ggdb3*", kRecordsLines},
    {"-gline-tables-only", 0, kUnknownDebugOption},
    {"-gno-column-info", 0, kUnknownDebugOption},
    {"-gno-record-gcc-switches", 0, kUnknownDebugOption},
    {"-header-include-file*", kWritesUnlistedFile},
    {"-idirafter*", kPathValue},
    {"-idirafter", kTakesValue | kMovable},
    {"-imacros*", kPathValue},
    {"-imacros", kTakesValue | kMovable},
    {"-include*", kPathValue},
    {"-include", kTakesValue | kMovable},
    {"-include-pch*", kBackendReadsFile},
    {"-iquote*", kPathValue},
    {"-iquote", kTakesValue | kMovable},
    {"-isysroot", kTakesValue | kMovable},
    {"-isystem*", kPathValue | kMovable},
    {"-isystem", kTakesValue},
    {"-ivfsoverlay*", kBackendReadsFile},
    {"-l*", kMovable},
    {"-load*", kPreventsLateBinding},
    {"-load", kUnrepeatable},
    {"-m*", kMovable},
    {"-mcmodel=*", kPreventsLateBinding},
    {"-menable-*", kTunesBackend},
    {"-mlink-bitcode-file*", kNeedsSource},
    {"-mlink-builtin-bitcode", kFrontendOnly},
    {"-mlink-builtin-bitcode-postopt*", kNeedsSource},
    {"-mllvm*", kRecordsPaths | kUnmovable},
    {"-mlwp", kQueriesCpu},
    {"-mno-lwp", kQueriesCpu},
    {"-mreassociate*", kTunesBackend},
    {"-mthread-model*", kTunesBackend},
    {"-nostdinc*", kMovable},
    {"-o*", kPathValue},
    {"-o", kTakesValue | kNamesOutput | kValueIsNoInput | kMovable},
    {"-opt-record-file", kNamesReport},
    {"-pg", kMovable},
    {"-pipe", kMovable},
    {"-plugin*", kBackendReadsFile},
    {"-plugin-opt=jobs=*", kSetsLtoThreads},
    {"-print-stats", kUnrepeatable},
    {"-pthread", kMovable},
    {"-rdynamic", kMovable},
    {"-save-temps*", kRecordsPaths | kUnmovable | kSavesTemps},
    {"-serialize-diagnostic-file", kNamesReport},
    {"-shared", kMovable},
    {"-shuffle-sections*", kUnrepeatable},
    {"-specs*", kRecordsPaths},
    {"-split-dwarf-output", kNamesReport},
    {"-stack-usage-file", kNamesReport},
    {"-stats", kUnrepeatable},
    {"-stats-file*", kWritesUnlistedFile},
    {"-std=*", kMovable},
    {"-stdlib=*", kMovable},
    {"-target", kTakesValue | kMovable},
    {"-time*", kUnrepeatable},
    {"-v", kQuery},
    {"-verify*", kNeedsSource},
    {"-vfsoverlay*", kBackendReadsFile},
    {"-w", kMovable},
    {"-x*", kAllowsPipedSource | kRecordsPaths},
    {"-x", kTakesValue | kMovable},
    {"-xcuda", kMayAddJobs},
    {"-xhip", kMayAddJobs},
    {"@*", kMayAddJobs | kRecordsPaths | kBackendReadsFile},
    {"l1-cache-size=*", kQueriesCpu},
};

static_assert(std::ranges::adjacent_find(kOptionTable,
                                         [](const OptionEntry& left, const OptionEntry& right) {
                                           return std::pair(left.name, left.is_exact) >=
                                                  std::pair(right.name, right.is_exact);
                                         }) == std::end(kOptionTable),
              "kOptionTable must be sorted and have no duplicates");

// Calls `visit` with each entry that matches `argument`, from the least to the most specific. Each character
// narrows the candidates by a binary search.
void visit_matching_entries(std::string_view argument, auto visit) {
  std::span<const OptionEntry> candidates = kOptionTable;
  for (size_t length = 1; length <= argument.size() && !candidates.empty(); ++length) {
    auto range = std::ranges::equal_range(candidates, argument[length - 1], {},
                                          [&](const OptionEntry& entry) { return entry.name[length - 1]; });
    candidates = {range.begin(), range.end()};
    for (; !candidates.empty() && candidates.front().name.size() == length;
         candidates = candidates.subspan(1)) {
      if (!candidates.front().is_exact || length == argument.size()) visit(candidates.front());
    }
  }
}

}  // namespace

Properties get_properties(std::string_view argument) {
  Properties properties = 0;
  visit_matching_entries(
      argument, [&](const OptionEntry& entry) { properties = (properties & ~entry.removed) | entry.added; });
  return properties;
}

Properties collect_properties(std::span<const std::string> arguments) {
  Properties properties = 0;
  for (const std::string& argument : arguments) properties |= get_properties(argument);
  return properties;
}

size_t get_path_offset(std::string_view argument) {
  size_t offset = 0;
  visit_matching_entries(argument, [&](const OptionEntry& entry) {
    if ((entry.added & kPathValue) != 0) offset = entry.name.size();
  });
  return offset;
}

bool exposes_line_numbers(const Strings& arguments, bool has_debug_info) {
  return has_option(arguments, has_debug_info ? kRecordsLines : kRecordsLines | kDebugInfo);
}

}  // namespace archmux::gnu
