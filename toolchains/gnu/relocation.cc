#include "toolchains/gnu/relocation.h"

#include "toolchains/gnu/options.h"
#include "toolchains/gnu/prefix_map.h"
#include "toolchains/source_files.h"

namespace archmux {
namespace {

constexpr std::string_view kPlainCharacters =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.+-@/";

}  // namespace

std::optional<std::string> Relocation::find_source(std::span<const std::string> arguments) {
  auto source = std::ranges::find_if(arguments, looks_like_source);
  if (std::ranges::count_if(arguments, looks_like_source) != 1 || source->ends_with(".cu") ||
      source->ends_with(".hip") || gnu::has_option(arguments, gnu::kRecordsPaths))
    return std::nullopt;
  return *source;
}

std::optional<std::string> Relocation::find_mapped_directory(std::span<const std::string> arguments,
                                                             const std::string& path) {
  for (const std::string& argument : arguments) {
    auto map = PrefixMap::parse(argument);
    if (map && map->from.ends_with('/')) map->from.pop_back();
    if (map && !map->from.empty() && is_under_directory(path, map->from)) return map->from;
  }
  return std::nullopt;
}

std::optional<Relocation> Relocation::create(std::span<const std::string> arguments, Strings roots) {
  auto is_unsupported_root = [](const std::string& root) {
    return root.size() < 2 || root.find_first_not_of(kPlainCharacters) != std::string::npos;
  };
  auto output = std::ranges::find(arguments, "-o");
  if (std::ranges::any_of(roots, is_unsupported_root) || std::ranges::count(arguments, "-o") != 1 ||
      output + 1 == arguments.end())
    return std::nullopt;
  Relocation relocation;
  relocation.arguments_.assign(arguments.begin(), arguments.end());
  // A zero byte would be taken for the separator of the paths in a Condition's name.
  for (size_t index = 0; index < roots.size(); ++index)
    relocation.roots_.add(roots[index], '\1' + std::to_string(index));
  relocation.object_ = output[1];
  bool has_debug_info = false;
  bool follows_path_option = false;
  for (const std::string& argument : arguments) {
    size_t offset = gnu::get_path_offset(argument);
    bool is_path = offset != 0 || follows_path_option || looks_like_source(argument);
    relocation.key_arguments_.push_back(is_path ? argument.substr(0, offset) +
                                                      relocation.roots_.map_prefix(argument.substr(offset))
                                                : argument);
    if (gnu::has_property(argument, gnu::kDebugInfo | gnu::kNoDebugInfo))
      has_debug_info = gnu::has_property(argument, gnu::kDebugInfo);
    follows_path_option = offset != 0 && offset == argument.size();
  }
  if (std::ranges::any_of(relocation.key_arguments_,
                          [&](auto& key_argument) { return relocation.roots_.contains_path(key_argument); }))
    return std::nullopt;
  return relocation.add_mapped_roots(has_debug_info) ? std::optional(std::move(relocation)) : std::nullopt;
}

// Adds the part of each root that a prefix map leaves to the key, because it reaches the object. Returns
// false if a root would appear unmapped in debug info.
bool Relocation::add_mapped_roots(bool has_debug_info) {
  for (const std::string& root : roots_.get_paths()) {
    bool in_debug_info = true;
    bool in_macros = true;
    for (const std::string& argument : arguments_) {
      auto map = PrefixMap::parse(argument);
      if (!map || !(root + "/").starts_with(map->from)) continue;
      key_arguments_.push_back((root + "/").substr(map->from.size()));
      // A prefix with a trailing slash does not match the working directory itself.
      in_debug_info &=
          map->kind == "macro" || (&root == roots_.get_paths().data() && map->from == root + "/");
      in_macros &= map->kind == "debug";
    }
    if (has_debug_info && in_debug_info) return false;
    maps_macros_ &= !in_macros;
  }
  return true;
}

bool Relocation::is_ancestor_of_root(const std::string& path) const {
  return std::ranges::any_of(roots_.get_paths(),
                             [&](const std::string& root) { return is_under_directory(root, path); });
}

bool Relocation::has_depfile() const { return gnu::has_option(arguments_, gnu::kWritesDepfile); }

bool Relocation::is_options_file(std::string_view path) {
  return path.ends_with(".cfg") || get_base_name(path) == "specs";
}

Strings Relocation::make_preprocessor_arguments(const std::string& depfile) const {
  Strings arguments = arguments_;
  auto output = std::ranges::find(arguments, "-o");
  arguments.erase(output, output + 2);
  std::erase(arguments, "-c");
  bool has_target = gnu::has_option(arguments, gnu::kNamesDepfileTarget);
  if (!depfile.empty()) arguments.insert(arguments.end(), {"-MF", depfile});
  if (!depfile.empty() && !has_target) arguments.insert(arguments.end(), {"-MQ", object_});
  arguments.insert(arguments.end(), {"-E", "-P"});
  return arguments;
}

bool Relocation::may_embed_root(std::string_view preprocessed, bool is_clang) const {
  auto has_any_token = [&](std::initializer_list<std::string_view> tokens) {
    return std::ranges::any_of(tokens, [&](auto token) { return preprocessed.contains(token); });
  };
  // clang names a lambda after its file's path, regardless of prefix maps.
  return roots_.contains_path(preprocessed) || has_any_token({"incbin", ".include"}) ||
         (!maps_macros_ && has_any_token({"__builtin_FILE", "__builtin_source_location"})) ||
         (is_clang && has_any_token({"__PRETTY_FUNCTION__", "__builtin_source_location",
                                     "__builtin_dump_struct", "annotate("}));
}

}  // namespace archmux
