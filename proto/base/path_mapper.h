// Replaces paths that differ between runs, checkouts or hosts with placeholders, and back. Cache keys, stored
// results and remote actions contain only the placeholders.
#pragma once

#include <string>
#include <string_view>

#include "proto/base/strings.h"

namespace archmux {

// Whether `contents` has no zero byte. Replacing a path in binary data would corrupt it.
inline bool is_text(std::string_view contents) { return !contents.contains('\0'); }

// Whether `path` is `directory` or lies in it. A `=` also ends a path, as it does in a prefix map option.
bool is_under_directory(std::string_view path, std::string_view directory);

class PathMapper {
 public:
  PathMapper() = default;
  // Gives each of `paths` a numbered placeholder, which cannot occur in text.
  explicit PathMapper(const Strings& paths);

  // Mappings apply in the order in which they were added.
  void add(std::string path, std::string placeholder);
  const Strings& get_paths() const { return paths_; }

  bool contains_path(std::string_view text) const;
  // These replace every occurrence in `text`.
  std::string map(std::string text) const;
  std::string unmap(std::string text) const;
  // These replace only the start of `path`, by the longest mapped directory that contains it.
  std::string map_prefix(const std::string& path) const;
  std::string unmap_prefix(const std::string& path) const;

 private:
  Strings paths_;
  Strings placeholders_;
};

}  // namespace archmux
