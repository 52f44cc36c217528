#include "proto/base/path_mapper.h"

namespace archmux {
namespace {

std::string replace_each(std::string text, const Strings& from, const Strings& to) {
  for (size_t index = 0; index < from.size(); ++index) {
    if (contains_substring(text, from[index])) text = replace_all(text, from[index], to[index]);
  }
  return text;
}

std::string replace_longest_prefix(const std::string& path, const Strings& from, const Strings& to) {
  const std::string* longest = nullptr;
  for (const std::string& directory : from) {
    if (is_under_directory(path, directory) && (longest == nullptr || directory.size() > longest->size()))
      longest = &directory;
  }
  return longest != nullptr ? to[longest - from.data()] + path.substr(longest->size()) : path;
}

}  // namespace

bool is_under_directory(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (path.size() == directory.size() || path[directory.size()] == '/' || path[directory.size()] == '=');
}

PathMapper::PathMapper(const Strings& paths) {
  for (const std::string& path : paths) add(path, '\0' + std::to_string(paths_.size()) + ';');
}

void PathMapper::add(std::string path, std::string placeholder) {
  paths_.push_back(std::move(path));
  placeholders_.push_back(std::move(placeholder));
}

bool PathMapper::contains_path(std::string_view text) const {
  return std::ranges::any_of(paths_, [&](const std::string& path) { return contains_substring(text, path); });
}

std::string PathMapper::map(std::string text) const {
  return replace_each(std::move(text), paths_, placeholders_);
}

std::string PathMapper::unmap(std::string text) const {
  return replace_each(std::move(text), placeholders_, paths_);
}

std::string PathMapper::map_prefix(const std::string& path) const {
  return replace_longest_prefix(path, paths_, placeholders_);
}

std::string PathMapper::unmap_prefix(const std::string& path) const {
  return replace_longest_prefix(path, placeholders_, paths_);
}

}  // namespace archmux
