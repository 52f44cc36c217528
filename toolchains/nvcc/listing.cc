#include "toolchains/nvcc/listing.h"

#include <array>
#include <map>
#include <ranges>
#include <set>

#include "proto/plan_state.h"

namespace archmux::nvcc {
namespace {

constexpr std::string_view kLinePrefix = "#$ ";
constexpr std::string_view kDepfileLine = "-- Filter Dependencies -- > ";

bool is_assignment(std::string_view line) {
  size_t end = line.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
  return end != 0 && end != std::string_view::npos && line[end] == '=';
}

// Returns the last value of `option` in `command`, spelled `NAME VALUE` or `NAME=VALUE`.
std::optional<Output> find_option_value(const Command& command, const std::string& option) {
  const auto& words = command.words;
  for (size_t index = words.size(); index-- > 1;) {
    const std::string& word = words[index].value;
    if (words[index - 1].value == option) return Output{word, index};
    if (word.starts_with(option + "=")) return Output{word.substr(option.size() + 1), index};
  }
  return std::nullopt;
}

std::optional<StepKind> classify_command(const Command& command) {
  if (command.tool == "cudafe++") return FRONT_END;
  if (command.tool == "cicc") return DEVICE_COMPILE;
  if (command.tool == "ptxas") return DEVICE_ASSEMBLE;
  if (command.tool == "nvlink") return DEVICE_LINK;
  if (command.tool == "fatbinary") return BUNDLE;
  if (command.tool == "ar" || command.has("-Wl,--start-group")) return LINK;
  // nvcc's own phase flag comes before any that the user forwards.
  for (const ShellWord& word : command.words) {
    if (word.value == "-E") return PREPROCESS;
    if (word.value == "-c") return HOST_COMPILE;
  }
  return std::nullopt;
}

class ListingParser {
 public:
  explicit ListingParser(const std::string& scratch) : directory_(scratch + "/") {
    listing_.scratch = scratch;
  }

  bool parse_line(std::string_view raw_line) {
    std::string_view line = raw_line.substr(0, raw_line.find('\n'));
    if (!line.starts_with(kLinePrefix)) {
      listing_.messages += raw_line;
      return line.starts_with("nvcc ") && listing_.commands.empty();
    }
    line.remove_prefix(kLinePrefix.size());
    if (is_assignment(line)) {
      // nvcc prints these two variables, but does not set them.
      if (!starts_with_any(line, {"NVCC_PREPEND_FLAGS=", "NVCC_APPEND_FLAGS="})) {
        listing_.environment.emplace_back(line);
      }
      return listing_.commands.empty();
    }
    if (line.starts_with("rm " + directory_)) return true;  // The whole directory is deleted at the end.
    Command command{.text = std::string(line), .unit = unit_};
    bool is_parsed = line.starts_with(kDepfileLine) ? parse_depfile_line(command) : parse_command(command);
    return is_parsed && add_command(std::move(command));
  }

  size_t command_count() const { return listing_.commands.size(); }

  Listing finish() && {
    label_chains();
    return std::move(listing_);
  }

 private:
  bool parse_depfile_line(Command& command) const {
    command.kind = DEPFILE;
    command.tool = "depfile";
    command.result = Output{command.text.substr(kDepfileLine.size())};
    command.publishes = true;
    for (const Command& pass : listing_.commands) {
      // Under -M, no host compile separates the passes of one source from those of the next.
      if (pass.kind == DEPFILE) command.inputs.clear();
      if (pass.unit != unit_ || pass.kind != PREPROCESS) continue;
      command.inputs.push_back(pass.result->path);
      command.source = pass.source;
    }
    return !command.inputs.empty() && !command.source.contains('\\');
  }

  bool parse_command(Command& command) {
    auto words = split_shell_words(command.text);
    if (!words || words->size() < 3) return false;
    command.words = std::move(*words);
    bool is_archiver_command = command.words[1].value == "cr";
    command.tool = is_archiver_command ? "ar" : get_base_name(command.words[0].value);
    auto kind = classify_command(command);
    if (!kind) return false;
    command.kind = *kind;
    for (const char* option : {"-split-compile", "-split-compile-extended"}) {
      if (auto threads = find_option_value(command, option))
        command.threads = std::clamp<int64_t>(parse_leading_number(threads->path).value_or(1), 0, UINT16_MAX);
    }
    command.result = is_archiver_command ? Output{command.words[2].value, 2}
                                         : find_option_value(command, get_result_option(*kind));
    if (command.result) {
      if (command.words[command.result->word_index].expands) return false;
      command.publishes = !command.result->path.starts_with(directory_);
      if (!command.publishes) command.outputs.push_back(command.result->path);
    }
    if (!collect_tool_files(command) || !collect_inputs(command)) return false;
    // Under -ptx and similar modes, cicc does not write the module id file that it is given. With --device-c
    // the missing file keeps the result out of the cache, since the id may be random.
    if (command.module_id && command.publishes && !command.has("--device-c"))
      std::erase(command.outputs, command.module_id->path);
    return true;
  }

  static std::string get_result_option(StepKind kind) {
    return kind == BUNDLE ? "--create" : kind == FRONT_END ? "--gen_c_file_name" : "-o";
  }

  bool collect_tool_files(Command& command) {
    auto add_output = [&](const std::string& option) {
      auto output = find_option_value(command, option);
      if (output) command.outputs.push_back(output->path);
      return output;
    };
    auto get_value = [&](const std::string& option) {
      return find_option_value(command, option).value_or(Output{}).path;
    };
    if (command.has("--gen_module_id_file")) command.module_id = add_output("--module_id_file_name");
    switch (command.kind) {
      case FRONT_END:
        if (command.result) includes_[command.result->path] = directory_ + get_value("--stub_file_name");
        return command.result && !command.publishes;
      case DEVICE_COMPILE:
        if (!command.module_id) command.module_id_input = find_option_value(command, "--module_id_file_name");
        for (const char* option : {"--gen_c_file_name", "--gen_device_file_name", "-olto"})
          add_output(option);
        if (auto stub = add_output("--stub_file_name"))
          includes_[stub->path] = directory_ + get_value("--include_file_name");
        command.arch = get_value("-arch");
        return true;
      case DEVICE_ASSEMBLE:
        command.arch = get_value("-arch");
        return true;
      case DEVICE_LINK:
        command.registration = add_output("--register-link-binaries");
        command.arch = get_value("--arch");
        return true;
      case BUNDLE:
        command.fatbin_source = add_output("--embedded-fatbin");
        return true;
      case PREPROCESS:
      case HOST_COMPILE:
        if (!command.result || command.result->word_index < 3) return false;
        command.source = command.words[command.result->word_index - 2].value;
        return command.kind == HOST_COMPILE || !command.publishes;
      default:
        return command.publishes;
    }
  }

  // The inputs are the scratch paths that `command` names and does not write, and the files that they
  // include.
  bool collect_inputs(Command& command) const {
    for (const ShellWord& word : command.words) {
      size_t position = word.value.find(directory_);
      if (position == std::string::npos) continue;
      if (word.expands) return false;
      std::string path = word.value.substr(position, word.value.find('"', position) - position);
      if (!contains(command.outputs, path)) command.inputs.push_back(path);
    }
    if (command.kind != HOST_COMPILE) return true;
    auto stub = includes_.find(command.source);
    if (stub == includes_.end()) return true;
    auto fatbin = includes_.find(stub->second);
    if (fatbin == includes_.end() || !writers_.contains(fatbin->second)) return false;
    command.inputs.insert(command.inputs.end(), {stub->second, fatbin->second});
    command.stub_writer = writers_.at(stub->second);
    command.bundle = writers_.at(fatbin->second);
    return listing_.commands[*command.bundle].fatbin_source.has_value();
  }

  // Returns false if no earlier command writes an input: it is then the value of an unknown output option, or
  // a file that nvcc itself writes.
  bool add_command(Command command) {
    if (!std::ranges::all_of(command.inputs, [&](auto& path) { return writers_.contains(path); }))
      return false;
    if (std::ranges::any_of(command.words, [&](auto& word) { return reads_published(command, word); })) {
      return false;
    }
    for (const std::string& path : command.outputs) {
      bool shared = command.registration && command.registration->path == path;
      if (!path.starts_with(directory_) || (writers_.contains(path) && !shared)) return false;
      writers_[path] = static_cast<uint32_t>(listing_.commands.size());
    }
    if (command.publishes) published_.insert(command.result->path);
    if (command.kind == HOST_COMPILE || (command.publishes && command.kind != DEPFILE)) ++unit_;
    listing_.commands.push_back(std::move(command));
    return true;
  }

  // Whether `word` names a published file as an input. That file may not exist yet when `command` runs.
  bool reads_published(const Command& command, const ShellWord& word) const {
    bool is_result = command.result && &word == &command.words[command.result->word_index];
    return !is_result && published_.contains(word.value);
  }

  // Labels each preprocessor and cicc command that feeds a single real architecture with that architecture's
  // name, such as sm_80, which is the one that users know.
  void label_chains() {
    std::map<uint32_t, Strings> consumer_architectures;
    for (auto index = static_cast<uint32_t>(listing_.commands.size()); index-- > 0;) {
      Command& command = listing_.commands[index];
      bool in_chain = command.kind == PREPROCESS || command.kind == DEVICE_COMPILE;
      if (in_chain && consumer_architectures[index].size() == 1)
        command.arch = consumer_architectures[index].front();
      if (command.arch.empty() || command.kind == DEVICE_LINK) continue;
      for (const std::string& input : command.inputs) {
        uint32_t writer = writers_.at(input);
        if (listing_.commands[writer].kind != command.kind)
          consumer_architectures[writer].push_back(command.arch);
      }
    }
  }

  std::string directory_;
  Listing listing_;
  unsigned unit_ = 0;
  std::map<std::string, uint32_t> writers_;
  std::map<std::string, std::string> includes_;
  std::set<std::string> published_;
};

}  // namespace

OrReason<Listing> parse_listing(std::string_view text, const std::string& scratch) {
  ListingParser parser(scratch);
  for (std::string_view line : split_lines(text)) {
    if (!parser.parse_line(line)) return std::unexpected(UNKNOWN_LISTING);
    if (parser.command_count() > kMaxSteps) return std::unexpected(TOO_MANY_STEPS);
  }
  Listing listing = std::move(parser).finish();
  if (listing.commands.empty()) return std::unexpected(UNKNOWN_LISTING);
  return listing;
}

std::optional<uint32_t> find_module_id_writer(const Listing& listing) {
  const auto& commands = listing.commands;
  auto writes_id = [](const Command& command) { return command.module_id.has_value(); };
  if (std::ranges::count_if(commands, writes_id) != 1) return std::nullopt;
  auto writer = std::ranges::find_if(commands, writes_id);
  auto reads_id = [&](const Command& command) {
    return command.module_id_input && command.module_id_input->path == writer->module_id->path;
  };
  return std::ranges::any_of(commands, reads_id) ? std::optional<uint32_t>(writer - commands.begin())
                                                 : std::nullopt;
}

std::string format_temp_id(int process_id) {
  std::array<char, 16> id{};
  std::snprintf(id.data(), id.size(), "%08x", static_cast<unsigned>(process_id));
  return id.data();
}

std::string_view find_temp_id(std::string_view text, const std::string& scratch) {
  std::string start = (scratch + "/").append(kTempPrefix);
  size_t position = text.find(start);
  return position == std::string_view::npos ? "" : text.substr(position + start.size(), kFixedTempId.size());
}

std::string replace_temp_id(std::string_view text, std::string_view from, std::string_view to) {
  if (from.empty()) return std::string(text);
  return replace_all(text, std::string(kTempPrefix).append(from), std::string(kTempPrefix).append(to));
}

}  // namespace archmux::nvcc
