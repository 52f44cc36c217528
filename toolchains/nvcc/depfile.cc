#include "toolchains/nvcc/depfile.h"

#include <ranges>

namespace archmux::nvcc {

Depfile::Depfile(DepfileOptions options, std::string source)
    : options_(std::move(options)), source_(std::move(source)) {
  add_file(source_);
}

void Depfile::add_pass(std::string_view text) {
  // nvcc lists a file when a line marker names it with line 1, regardless of the marker's flags.
  constexpr std::string_view kMarker = "# 1 \"";
  for (size_t position = 0; (position = text.find(kMarker, position)) != std::string_view::npos;) {
    size_t before = text.substr(0, position).find_last_not_of(" \t");
    bool starts_line = before == std::string_view::npos || text[before] == '\n';
    position += kMarker.size();
    if (!starts_line) continue;
    std::string_view rest = text.substr(position, text.find('\n', position) - position);
    size_t quote = rest.find('"');
    if (quote == std::string_view::npos) continue;
    std::string_view name = rest.substr(0, quote);
    bool is_system = rest.substr(quote).contains('3');
    if (!name.starts_with('<') && !name.ends_with('/') && (options_.system_headers || !is_system))
      add_file(name);
  }
}

void Depfile::add_file(std::string_view name) {
  std::string escaped = replace_all(replace_all(name, "\\\\", "/"), " ", "\\ ");
  if (seen_.insert(escaped).second) files_.push_back(std::move(escaped));
}

std::string Depfile::get_target() const {
  std::string_view file = get_base_name(source_);
  std::string object = std::string(file.substr(0, file.rfind('.'))) + ".o";
  std::string name = options_.target.value_or(options_.output.value_or(object));
  return options_.output_directory ? *options_.output_directory + "/" + name : name;
}

std::string Depfile::format_text() const {
  std::string text = get_target() + " : " + join(files_, " \\\n    ") + "\n";
  if (options_.phony_targets) {
    for (const std::string& header : std::views::drop(files_, 1)) text += "\n" + header + ":\n";
  }
  return text;
}

}  // namespace archmux::nvcc
