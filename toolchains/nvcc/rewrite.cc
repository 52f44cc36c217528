#include "toolchains/nvcc/rewrite.h"

#include <map>
#include <ranges>

#include "toolchains/nvcc/host_flags.h"

namespace archmux::nvcc {
namespace {

// `replacements` maps word indices to new text. The other words keep nvcc's quoting, so that the shell
// expands them as it would for nvcc.
std::string replace_words(const Command& command, const std::map<size_t, std::string>& replacements) {
  std::string text = command.text;
  for (const auto& [index, replacement] : std::views::reverse(replacements)) {
    const ShellWord& word = command.words[index];
    text.replace(word.begin, word.end - word.begin, replacement);
  }
  return text;
}

std::string get_private_registration_path(const Command& command, const Step& step) {
  return command.registration->path + "." + std::to_string(step.line());
}

std::string get_private_path(const Listing& listing, uint32_t line, const Output& output) {
  return get_private_directory(listing, line).append("/").append(get_base_name(output.path));
}

}  // namespace

std::string get_private_directory(const Listing& listing, uint32_t line) {
  return listing.scratch + "/" + std::to_string(line);
}

std::string get_result_path(const Listing& listing, const Step& step) {
  const Output& result = *listing.commands[step.line()].result;
  return contains(step.rewrites(), STAGE_OUTPUT) ? get_private_path(listing, step.line(), result)
                                                 : result.path;
}

std::string get_diverted_fatbin_path(const Command& bundle) { return bundle.fatbin_source->path + ".real"; }

// The directory and the extension are preserved, so that speculation does not change the step's cache keys.
std::string get_speculated_module_id_path(const std::string& module_id) {
  return std::string(module_id).insert(module_id.rfind('/') + 1, "guessed_");
}

Strings get_input_paths(const Listing& listing, const Step& step) {
  const Command& command = listing.commands[step.line()];
  Strings paths = command.inputs;
  if (contains(step.rewrites(), SPECULATE_MODULE_ID))
    std::ranges::replace(paths, command.module_id_input->path,
                         get_speculated_module_id_path(command.module_id_input->path));
  return paths;
}

Strings get_output_paths(const Listing& listing, const Step& step) {
  const Command& command = listing.commands[step.line()];
  Strings paths = command.outputs;
  if (contains(step.rewrites(), DIVERT_FATBIN))
    std::ranges::replace(paths, command.fatbin_source->path, get_diverted_fatbin_path(command));
  if (contains(step.rewrites(), PRIVATE_REGISTRATION))
    std::ranges::replace(paths, command.registration->path, get_private_registration_path(command, step));
  if (command.publishes) paths.push_back(get_result_path(listing, step));
  return paths;
}

std::string make_command_text(const Listing& listing, const Step& step, const std::string& temp_directory) {
  const Command& command = listing.commands[step.line()];
  std::map<size_t, std::string> replacements;
  auto redirect = [&](const Output& output, const std::string& path) {
    const std::string& word = command.words[output.word_index].value;
    replacements[output.word_index] =
        quote_for_shell(word.substr(0, word.size() - output.path.size()) + path);
  };
  // The launcher holds the step's jobserver tokens. A tool that took its own would leak them when cancelled.
  for (size_t index = 0; index < command.words.size(); ++index) {
    if (command.words[index].value == "-jobserver") replacements[index] = "";
  }
  std::string added_flags;
  for (int rewrite : step.rewrites()) {
    if (rewrite == STAGE_OUTPUT) redirect(*command.result, get_result_path(listing, step));
    if (rewrite == DIVERT_FATBIN) redirect(*command.fatbin_source, get_diverted_fatbin_path(command));
    if (rewrite == SPECULATE_MODULE_ID) {
      // nvcc's quotes are part of the key.
      const ShellWord& word = command.words[command.module_id_input->word_index];
      replacements[command.module_id_input->word_index] =
          get_speculated_module_id_path(command.text.substr(word.begin, word.end - word.begin));
    }
    if (rewrite == PRIVATE_REGISTRATION) {
      redirect(*command.registration, get_private_registration_path(command, step));
    }
    if (rewrite == HIDE_SCRATCH) {
      std::string mapped_directory = map_debug_path(command, temp_directory + "/");
      if (mapped_directory.ends_with('/')) mapped_directory.pop_back();
      added_flags = " " + quote_for_shell("-fdebug-prefix-map=" + listing.scratch + "=" + mapped_directory);
    }
  }
  return replace_words(command, replacements) + added_flags;
}

std::string make_partial_bundle_text(const Command& bundle, const Strings& images) {
  std::map<size_t, std::string> removals;
  for (size_t index = 0; index < bundle.words.size(); ++index) {
    const std::string& word = bundle.words[index].value;
    auto is_named = [&](const std::string& path) { return word.ends_with(path); };
    if (std::ranges::any_of(bundle.inputs, is_named) && std::ranges::none_of(images, is_named)) {
      removals[index] = "";
    }
  }
  // The complete fatbinary command may be writing the same file.
  if (bundle.result)
    removals[bundle.result->word_index] =
        quote_for_shell(bundle.words[bundle.result->word_index].value + ".partial");
  return replace_words(bundle, removals);
}

}  // namespace archmux::nvcc
