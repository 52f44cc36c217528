#include "toolchains/nvcc/options.h"

#include <cctype>
#include <set>

#include "proto/base/strings.h"

namespace archmux::nvcc {
namespace {

constexpr int kMaxNesting = 15;  // nvcc's own limit for options files.

constexpr int kMaxOptionsFiles = 1000;

enum class OptionRole {
  kIgnored,
  kThreads,
  kSplitCompile,
  kJobserver,
  kSeed,
  kOptionsFile,
  kOutput,
  kOutputDirectory,
  kTarget,
  kDependencyMode,
  kDepfile,
  kPhonyTargets,
};

struct NvccOption {
  std::string_view long_name;
  std::string_view short_name;
  bool takes_value = true;
  OptionRole role = OptionRole::kIgnored;
  Reason unsplit_reason = NO_REASON;
};

constexpr NvccOption make_unsplit_option(std::string_view long_name, std::string_view short_name,
                                         Reason reason) {
  return {long_name, short_name, false, OptionRole::kIgnored, reason};
}

// Options without a role are listed only so that their values are not parsed as options.
constexpr NvccOption kNvccOptions[] = {
    make_unsplit_option("help", "h", QUERY),
    make_unsplit_option("version", "V", QUERY),
    make_unsplit_option("verbose", "v", QUERY),
    make_unsplit_option("verbose2", "v2", QUERY),
    make_unsplit_option("dryrun", "dryrun", QUERY),
    make_unsplit_option("list-gpu-code", "code-ls", QUERY),
    make_unsplit_option("list-gpu-arch", "arch-ls", QUERY),
    make_unsplit_option("preprocess", "E", PREPROCESS_ONLY),
    make_unsplit_option("cuda", "cuda", PREPROCESS_ONLY),
    make_unsplit_option("keep", "keep", SIDE_FILES),
    make_unsplit_option("save-temps", "save-temps", SIDE_FILES),
    make_unsplit_option("time", "time", SIDE_FILES),
    make_unsplit_option("fdevice-time-trace", "fdevice-time-trace", SIDE_FILES),
    make_unsplit_option("objdir-as-tempdir", "objtemp", SIDE_FILES),
    make_unsplit_option("clean-targets", "clean", SIDE_FILES),
    make_unsplit_option("host-linker-script", "hls", SIDE_FILES),
    make_unsplit_option("augment-host-linker-script", "aug-hls", SIDE_FILES),
    make_unsplit_option("run", "run", RUNS_PROGRAM),
    make_unsplit_option("input-drive-prefix", "idp", UNUSUAL_ARGUMENT),
    make_unsplit_option("dependency-drive-prefix", "ddp", UNUSUAL_ARGUMENT),
    make_unsplit_option("drive-prefix", "dp", UNUSUAL_ARGUMENT),
    {"threads", "t", true, OptionRole::kThreads},
    {"split-compile", "split-compile", true, OptionRole::kSplitCompile},
    {"split-compile-extended", "split-compile-extended", true, OptionRole::kSplitCompile},
    {"jobserver", "jobserver", false, OptionRole::kJobserver},
    {"frandom-seed", "frandom-seed", true, OptionRole::kSeed},
    {"options-file", "optf", true, OptionRole::kOptionsFile},
    {"output-file", "o", true, OptionRole::kOutput},
    {"output-directory", "odir", true, OptionRole::kOutputDirectory},
    {"dependency-target-name", "MT", true, OptionRole::kTarget},
    {"generate-dependencies", "M", false, OptionRole::kDependencyMode},
    {"generate-nonsystem-dependencies", "MM", false, OptionRole::kDependencyMode},
    {"generate-dependencies-with-compile", "MD", false, OptionRole::kDependencyMode},
    {"generate-nonsystem-dependencies-with-compile", "MMD", false, OptionRole::kDependencyMode},
    {"generate-dependency-targets", "MP", false, OptionRole::kPhonyTargets},
    {"dependency-output", "MF", true, OptionRole::kDepfile},
    {"compiler-options", "Xcompiler"},
    {"linker-options", "Xlinker"},
    {"archive-options", "Xarchive"},
    {"ptxas-options", "Xptxas"},
    {"nvlink-options", "Xnvlink"},
    {"cudafe-options", "Xcudafe"},
    {"cicc-options", "Xcicc"},
    {"fatbin-options", "Xfatbin"},
    {"run-args", "run-args"},
    {"pre-include", "include"},
    {"define-macro", "D"},
    {"undefine-macro", "U"},
    {"include-path", "I"},
    {"system-include", "isystem"},
    {"library", "l"},
    {"library-path", "L"},
    {"compiler-bindir", "ccbin"},
    {"keep-dir", "keep-dir"},
};

const NvccOption* find_option(std::string_view name) {
  bool is_long = name.starts_with("--");
  if (!name.starts_with('-')) return nullptr;
  name.remove_prefix(is_long ? 2 : 1);
  const auto* found =
      std::ranges::find(kNvccOptions, name, is_long ? &NvccOption::long_name : &NvccOption::short_name);
  return found == std::end(kNvccOptions) ? nullptr : found;
}

// Splits the `text` of an options file or, if `is_variable`, of a flags variable. Backslashes are preserved,
// so that such a value is rejected as unusual. So are a variable's quotes, which nvcc passes on.
Strings split_flags(std::string_view text, bool is_variable) {
  Strings arguments(1);
  bool is_quoted = false;
  for (size_t position = 0; position < text.size(); ++position) {
    if (text[position] == '\\') {
      arguments.back() += text.substr(position++, 2);
    } else if (text[position] == '"') {
      is_quoted = !is_quoted;
      if (is_variable) arguments.back() += '"';
    } else if (is_quoted || std::isspace(static_cast<unsigned char>(text[position])) == 0) {
      arguments.back() += text[position];
    } else {
      arguments.emplace_back();
    }
  }
  std::erase(arguments, "");
  return arguments;
}

class OptionParser {
 public:
  explicit OptionParser(const OptionSources& sources) : sources_(sources) {}

  // `depth` is the nesting level of options files: zero for the command line.
  void parse_arguments(std::span<const std::string> arguments, int depth) {
    // In a listing, a newline would look like the start of another line.
    if (std::ranges::any_of(arguments, [](auto& argument) { return argument.contains('\n'); }))
      record_unsplit_reason(UNUSUAL_ARGUMENT);
    for (size_t index = 0; index < arguments.size(); ++index) {
      std::string argument = arguments[index];
      if (argument == "-") record_unsplit_reason(STANDARD_INPUT);
      if (argument.starts_with("-t") && std::isdigit(static_cast<unsigned char>(argument[2])) != 0)
        argument.insert(2, "=");
      size_t equals = argument.find('=');
      const NvccOption* option = find_option(std::string_view(argument).substr(0, equals));
      if (option == nullptr) continue;
      record_unsplit_reason(option->unsplit_reason);
      std::string value;
      if (equals != std::string::npos) {
        value = argument.substr(equals + 1);
      } else if (option->takes_value && index + 1 < arguments.size()) {
        value = arguments[++index];
      }
      if (option->role == OptionRole::kThreads)
        invocation_.threads_argument_index = depth == 0 ? std::optional(index) : std::nullopt;
      record_unsplit_reason(apply_option(*option, value, depth));
    }
  }

  Invocation finish() {
    DepfileOptions& depfile = invocation_.depfile;
    depfile.system_headers = !dependency_modes_.contains("MM") && !dependency_modes_.contains("MMD");
    if (dependency_modes_.contains("M") || dependency_modes_.contains("MM")) {
      if (dependency_modes_.size() > 1 || (!depfile.output && !names_depfile_))
        record_unsplit_reason(PREPROCESS_ONLY);
      // Under -M and -MM, -o names the depfile and not its target.
      depfile.output.reset();
    }
    return invocation_;
  }

 private:
  void record_unsplit_reason(Reason reason) {
    if (invocation_.unsplit_reason == NO_REASON) invocation_.unsplit_reason = reason;
  }

  Reason apply_option(const NvccOption& option, const std::string& value, int depth) {
    DepfileOptions& depfile = invocation_.depfile;
    switch (option.role) {
      case OptionRole::kIgnored:
        break;
      case OptionRole::kThreads:
        invocation_.threads = 1;
        if (value.empty() || value.size() > 4 || value.find_first_not_of("0123456789") != std::string::npos)
          return UNUSUAL_ARGUMENT;
        invocation_.threads = std::stoul(value);
        break;
      case OptionRole::kSplitCompile:
        invocation_.split_compile_threads = parse_number_in_range(value, 0, UINT16_MAX).value_or(1);
        break;
      case OptionRole::kJobserver:
        invocation_.uses_jobserver = true;
        break;
      case OptionRole::kSeed:
        invocation_.has_random_seed = true;
        break;
      case OptionRole::kDependencyMode:
        dependency_modes_.insert(option.short_name);
        break;
      case OptionRole::kDepfile:
        names_depfile_ = true;
        break;
      case OptionRole::kPhonyTargets:
        depfile.phony_targets = true;
        break;
      case OptionRole::kOutput:
        return store_name(depfile.output, value);
      case OptionRole::kOutputDirectory:
        return store_name(depfile.output_directory, value);
      case OptionRole::kTarget:
        return store_name(depfile.target, value);
      case OptionRole::kOptionsFile:
        return parse_options_files(value, depth);
    }
    return NO_REASON;
  }

  static Reason store_name(std::optional<std::string>& name, const std::string& value) {
    name = value;
    return value.empty() || value.find_first_of("\\\"") != std::string::npos ? UNUSUAL_ARGUMENT : NO_REASON;
  }

  Reason parse_options_files(std::string_view paths, int depth) {
    for (auto path : split(paths, ',')) {
      auto text = depth < kMaxNesting && ++file_count_ <= kMaxOptionsFiles
                      ? sources_.read_file(std::string(path))
                      : std::nullopt;
      if (!text) return UNREADABLE_OPTIONS_FILE;
      parse_arguments(split_flags(*text, false), depth + 1);
    }
    return NO_REASON;
  }

  const OptionSources& sources_;
  Invocation invocation_;
  std::set<std::string_view> dependency_modes_;
  bool names_depfile_ = false;
  int file_count_ = 0;
};

}  // namespace

Invocation parse_invocation(std::span<const std::string> arguments, const OptionSources& sources) {
  OptionParser parser(sources);
  parser.parse_arguments(split_flags(sources.prepend_flags, true), 1);
  parser.parse_arguments(arguments, 0);
  parser.parse_arguments(split_flags(sources.append_flags, true), 1);
  return parser.finish();
}

void drop_serial_warning(std::string& output) {
  size_t position = output.rfind("incompatible redefinition for option 'threads'");
  if (position == std::string::npos) return;
  size_t begin = output.rfind('\n', position) + 1;
  output.erase(begin, output.find('\n', position) + 1 - begin);
}

}  // namespace archmux::nvcc
