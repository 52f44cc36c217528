// A C or C++ compile with its checkout's directories replaced by placeholders, so that another checkout can
// reuse its object. That is correct only if the object cannot contain those directories, which the options
// and a preprocessor run determine.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "proto/base/path_mapper.h"

namespace archmux {

class Relocation {
 public:
  // Returns the only C or C++ source among `arguments`, or nullopt if they rule out a relocation.
  static std::optional<std::string> find_source(std::span<const std::string> arguments);
  // Returns the directory that a prefix map among `arguments` replaces, if it contains `path`.
  static std::optional<std::string> find_mapped_directory(std::span<const std::string> arguments,
                                                          const std::string& path);
  // `roots` are the working directory and the top directory of the sources. Returns nullopt if an option
  // would record one of them in the object.
  static std::optional<Relocation> create(std::span<const std::string> arguments, Strings roots);
  // Whether a driver that read `path` may have taken options from it: a clang config file or gcc's specs.
  static bool is_options_file(std::string_view path);

  // The arguments for the cache key, which are equal in every checkout.
  const Strings& key_arguments() const { return key_arguments_; }
  const std::string& object_path() const { return object_; }
  // Whether the compile writes a depfile beside its object.
  bool has_depfile() const;

  // Maps each root to a placeholder that is the same in every checkout.
  const PathMapper& get_root_mapper() const { return roots_; }
  bool is_ancestor_of_root(const std::string& path) const;
  // Whether `path` contains a root's text other than as its leading directories. Prefix maps match
  // characters, so they would change such a path in one checkout only.
  bool contains_root_as_substring(const std::string& path) const {
    return roots_.contains_path(roots_.map_prefix(path));
  }

  // Returns arguments that preprocess to standard output. Unless `depfile` is empty, they also write there
  // the depfile that the compile would write.
  Strings make_preprocessor_arguments(const std::string& depfile) const;
  // Whether the object may contain a root, judging by `preprocessed`, the output of that preprocessor run.
  bool may_embed_root(std::string_view preprocessed, bool is_clang) const;

 private:
  bool add_mapped_roots(bool has_debug_info);

  Strings arguments_;
  PathMapper roots_;
  Strings key_arguments_;
  std::string object_;
  bool maps_macros_ = true;
};

}  // namespace archmux
