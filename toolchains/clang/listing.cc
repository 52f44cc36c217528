#include "toolchains/clang/listing.h"

#include <map>

#include "proto/base/shell.h"
#include "proto/plan_state.h"
#include "toolchains/gnu/options.h"
#include "toolchains/tool_traits.h"

namespace archmux::clang {
namespace {

using Role = File::Role;

// A bundler has one output per architecture.
constexpr size_t kMaxOutputs = 256;

struct Tool {
  std::string_view name;
  StepKind kind;
  std::string_view output_option = "-o";
};

constexpr Tool kTools[] = {
    {"cc1", HOST_COMPILE},
    {"cc1as", HOST_COMPILE},
    {"as", HOST_COMPILE},
    {"ptxas", DEVICE_ASSEMBLE, "--output-file"},
    {"lld", DEVICE_LINK},
    {"llvm-link", DEVICE_LINK},
    {"clang-linker-wrapper", DEVICE_LINK},
    {"fatbinary", BUNDLE, "--create"},
    {"clang-offload-bundler", BUNDLE, "-output="},
    {"clang-offload-packager", BUNDLE},
    {"llvm-offload-binary", BUNDLE},
};

// Returns every value of `option` in `job`. An `option` that ends with `=` is joined to its value.
std::vector<File> find_option_values(const Command& job, std::string_view option, Role role = Role::kResult) {
  std::vector<File> values;
  for (size_t index = 1; index < job.arguments.size(); ++index) {
    const std::string& argument = job.arguments[index];
    if (option.ends_with('=') ? argument.starts_with(option) : job.arguments[index - 1] == option) {
      values.push_back({argument.substr(option.ends_with('=') ? option.size() : 0), index, role});
    }
  }
  return values;
}

// Returns the values of the options of `job` that have `property`. Each follows `=` or is the next argument.
std::vector<File> find_option_files(const Command& job, gnu::Properties property, Role role) {
  std::vector<File> files;
  for (size_t index = 1; index < job.arguments.size(); ++index) {
    const std::string& argument = job.arguments[index];
    if (!gnu::has_property(argument, property)) continue;
    if (argument.contains('=')) {
      files.push_back({argument.substr(argument.find('=') + 1), index, role});
    } else if (index + 1 < job.arguments.size()) {
      files.push_back({job.arguments[index + 1], index + 1, role});
    }
  }
  return files;
}

std::string get_last_value(const Command& job, std::string_view option) {
  std::vector<File> values = find_option_values(job, option);
  return values.empty() ? "" : values.back().path;
}

// Returns the path F in `argument`, which has the form `F`, `-input=F` or `--image=…,file=F,triple=…`.
std::string extract_path(const std::string& argument) {
  if (!argument.starts_with('-')) return argument;
  size_t file = argument.starts_with("--image") ? std::min(argument.find("=file="), argument.find(",file="))
                                                : std::string::npos;
  if (file == std::string::npos) return argument.substr(argument.find('=') + 1);
  std::string rest = argument.substr(argument.find('=', file + 1) + 1);
  return rest.substr(0, rest.rfind(",triple="));
}

// Returns the processor with its features, such as `gfx90a:xnack+`.
std::string get_target_id(const Command& job) {
  std::string id = get_last_value(job, "-target-cpu") + get_last_value(job, "-plugin-opt=mcpu=");
  std::string attributes = get_last_value(job, "-plugin-opt=-mattr=");
  for (std::string feature : {"sramecc", "xnack"}) {
    for (char sign : {'+', '-'}) {
      if (job.has(sign + feature) || attributes.contains(sign + feature)) id += ":" + feature + sign;
    }
  }
  return id;
}

Reason get_unsplit_job_reason(const Command& job) {
  auto is_verbose = [](const std::string& previous, const std::string& argument) {
    return argument == "-v" && previous != "-target-feature";
  };
  if (job.tool == "cc1" && std::ranges::adjacent_find(job.arguments, is_verbose) != job.arguments.end())
    return QUERY;
  if (job.arguments.back() == "-") return STANDARD_INPUT;
  // hipcc deletes its repacked archives in /tmp/hipcc* when it exits.
  if (job.has_prefix({"-working-directory"}) ||
      std::ranges::any_of(job.arguments, [](auto& argument) { return argument.contains("/tmp/hipcc"); })) {
    return UNUSUAL_ARGUMENT;
  }
  return gnu::has_option(job.arguments, gnu::kWritesUnlistedFile) ? SIDE_FILES : NO_REASON;
}

class ListingParser {
 public:
  explicit ListingParser(const std::string& scratch) : directory_(scratch + "/") {
    listing_.scratch = scratch;
  }

  Reason parse_line(std::string_view line, bool is_last) {
    auto arguments = split_shell_words(line.substr(0, line.find('\n')));
    if (!arguments || arguments->size() < 3) return UNKNOWN_LISTING;
    Command job;
    for (ShellWord& argument : *arguments) job.arguments.push_back(std::move(argument.value));
    if (!identify_tool(job, is_last)) return UNKNOWN_LISTING;
    if (Reason reason = get_unsplit_job_reason(job)) return reason;
    // The saved temporaries would be deleted with the scratch directory.
    bool saves_temps = job.kind == DEVICE_LINK && gnu::has_option(job.arguments, gnu::kSavesTemps);
    if (saves_temps && job.outputs.front().path.starts_with(directory_)) return SIDE_FILES;
    if (job.tool == "cc1") collect_compile_files(job);
    if (job.outputs.size() > kMaxOutputs || !collect_inputs(job)) return UNKNOWN_LISTING;
    label_job(job);
    return add_job(std::move(job));
  }

  Listing finish() && { return std::move(listing_); }

 private:
  static bool identify_tool(Command& job, bool is_last) {
    job.tool =
        job.arguments[1].starts_with("-cc1") ? job.arguments[1].substr(1) : get_base_name(job.arguments[0]);

    const Tool* tool = std::ranges::find_if(kTools, [&](const Tool& known) {
      return known.name == job.tool || known.name == strip_version(job.tool);
    });
    bool is_known = tool != std::end(kTools);
    job.outputs = find_option_values(job, is_known ? tool->output_option : "-o");
    // The driver writes this assembly file itself, and it includes the linked GPU binary.
    bool embeds_gpu_binary =
        std::ranges::any_of(job.arguments, [](auto& argument) { return argument.ends_with(".mcin"); });
    bool links =
        is_last && (!is_known || (job.has_prefix({"--linker-path="}) && !job.has("--emit-fatbin-only")));
    job.kind = links ? LINK : is_known ? tool->kind : BUNDLE;
    job.needs_all_earlier = links || embeds_gpu_binary;
    if (links && !job.outputs.empty()) job.outputs.back().role = Role::kInPlace;
    return (is_known || job.needs_all_earlier) && (!job.outputs.empty() || job.tool == "cc1");
  }

  static void collect_compile_files(Command& job) {
    std::ranges::move(find_option_files(job, gnu::kNamesReport, Role::kReport),
                      std::back_inserter(job.outputs));
    // The last -dependency-file takes precedence.
    if (auto depfiles = find_option_values(job, "-dependency-file", Role::kDepfile); !depfiles.empty()) {
      job.outputs.push_back(depfiles.back());
    }
    for (File& binary : find_option_files(job, gnu::kNamesGpuBinary, Role::kResult))
      job.gpu_binary = std::move(binary);
  }

  // Returns false if `job` names a scratch path that no earlier job writes, which indicates an unknown
  // option.
  bool collect_inputs(Command& job) {
    auto is_named_after_output = [&](const std::string& argument) {
      return job.tool == "lld" && argument.contains(job.outputs.front().path);
    };
    for (size_t index = 1; index < job.arguments.size(); ++index) {
      const std::string& argument = job.arguments[index];
      if (std::ranges::count(job.outputs, index, &File::argument_index) != 0) continue;
      std::string path = extract_path(argument);
      auto writer = writers_.find(path);
      if (writer != writers_.end() && job.arguments[index - 1] != "-MT") {
        File& file = listing_.jobs[writer->second.job].outputs[writer->second.output];
        if (file.role == Role::kResult) file.role = Role::kInPlace;
        if (!contains(job.inputs, path)) job.inputs.push_back(path);
      } else if (argument.contains(directory_) && !argument.ends_with(".mcin") &&
                 !is_named_after_output(argument)) {
        return false;
      }
    }
    if (job.gpu_binary && !contains(job.inputs, job.gpu_binary->path)) job.gpu_binary.reset();
    return true;
  }

  void label_job(Command& job) {
    if (!job.inputs.empty()) {
      const Command& producer = listing_.jobs[writers_.at(job.inputs.back()).job];
      job.unit = producer.unit;
      job.offloading = producer.offloading;
      if (job.kind != BUNDLE && job.kind != LINK) job.arch = producer.arch;
    }
    if (job.tool.starts_with("cc1") && !contains(job.inputs, job.arguments.back())) {
      job.unit = units_.try_emplace(job.arguments.back(), units_.size() + 1).first->second;
      job.offloading = starts_with_any(get_last_value(job, "-x"), {"cuda", "hip"});
    }
    job.offloading |= job.tool == "clang-offload-bundler";
    if (job.tool == "lld" || job.has_prefix({"-fcuda-is-device", "-fopenmp-is-"}))
      job.arch = get_target_id(job);
    if (job.tool == "cc1" && job.has("-E")) {
      job.kind = PREPROCESS;
    } else if (job.kind == HOST_COMPILE && !job.arch.empty()) {
      job.kind = job.tool == "cc1" ? DEVICE_COMPILE : DEVICE_ASSEMBLE;
    } else if (job.has("-disable-llvm-passes")) {
      job.kind = FRONT_END;
    }
  }

  Reason add_job(Command job) {
    for (size_t index = 0; index < job.outputs.size(); ++index) {
      File& file = job.outputs[index];
      if (file.path.starts_with(directory_)) file.role = Role::kScratch;
      if (file.role == Role::kReport || file.role == Role::kDepfile) continue;
      // Two jobs could write the file concurrently.
      if (!writers_.try_emplace(file.path, listing_.jobs.size(), index).second) return SIDE_FILES;
    }
    listing_.jobs.push_back(std::move(job));
    return NO_REASON;
  }

  struct Writer {
    size_t job;
    size_t output;
  };

  std::string directory_;
  Listing listing_;
  std::map<std::string, Writer> writers_;
  std::map<std::string, unsigned> units_;
};

}  // namespace

bool Command::has_prefix(std::initializer_list<std::string_view> prefixes) const {
  return std::ranges::any_of(arguments, [&](auto& argument) { return starts_with_any(argument, prefixes); });
}

std::string Command::get_serialized_diagnostics_path() const {
  return get_last_value(*this, "-serialize-diagnostic-file");
}

const File* Command::find_depfile() const {
  return !outputs.empty() && outputs.back().role == Role::kDepfile ? &outputs.back() : nullptr;
}

OrReason<Listing> parse_listing(std::string_view text, const std::string& scratch) {
  ListingParser parser(scratch);
  std::vector<std::string_view> lines = split_lines(text);
  if (lines.size() > kMaxSteps) return std::unexpected(TOO_MANY_STEPS);
  for (const std::string_view& line : lines) {
    if (Reason reason = parser.parse_line(line, &line == &lines.back())) return std::unexpected(reason);
  }
  Listing listing = std::move(parser).finish();
  if (listing.jobs.empty() || (listing.jobs.size() == 1 && listing.jobs[0].tool != "clang-linker-wrapper")) {
    return std::unexpected(ONE_JOB);
  }
  return listing;
}

OrReason<std::string> extract_job_lines(std::string_view output) {
  std::string jobs;
  for (std::string_view line : split_lines(output)) {
    if (line.starts_with(" \"")) {
      jobs += line;
    } else if (line.contains(": error: ")) {
      // Before version 17, the dry run still exits with zero.
      return std::unexpected(LISTING_FAILED);
    }
  }
  return jobs;
}

}  // namespace archmux::clang
