#include "client/trace/loader_search.h"

#include <cstring>

#include "client/process/files.h"

namespace archmux::cache {
namespace {

// The loader prefers these in each directory, by the CPU's features. They nest up to kMaxSubdirectoryDepth.
constexpr const char* kSubdirectories[] = {"glibc-hwcaps", "tls", "x86_64", "haswell", "aarch64"};
constexpr int kMaxSubdirectoryDepth = 3;
// Under glibc-hwcaps.
constexpr const char* kFeatureLevels[] = {"x86-64-v2", "x86-64-v3", "x86-64-v4", "power9", "power10"};

struct LoaderCacheHeader {
  char magic[20];
  uint32_t entry_count;
  char rest[24];
};

struct LoaderCacheEntry {
  int32_t flags;
  // Offsets of strings, from the start of the header.
  uint32_t name;
  uint32_t path;
  uint32_t unused;
  uint64_t hardware_capabilities;
};

void add_library_directory(const std::string& directory, const std::set<std::string>& names,
                           DependencyCollector& collector, int depth = 0) {
  if (collector.look_up(directory) == nullptr) return;
  for (const std::string& name : names) collector.look_up(directory + "/" + name);
  if (depth == kMaxSubdirectoryDepth) return;
  for (const char* name : directory.ends_with("/glibc-hwcaps") ? kFeatureLevels : kSubdirectories)
    add_library_directory(directory + "/" + name, names, collector, depth + 1);
}

}  // namespace

Reason add_loader_search(const std::vector<Invocation>& invocations, DependencyCollector& collector) {
  std::set<std::string> all_names;
  for (const Invocation& invocation : invocations) {
    std::set<std::string> names;
    std::set<std::string> directories;
    std::string origin = get_parent_directory(invocation.program);
    for (const TraceEvent* event : invocation.events) {
      if (event->access == Access::kLibrary && !mentions_preloaded_library(event->text)) {
        names.emplace(get_base_name(event->text));
        origin = get_parent_directory(event->text);
      }
      if (event->access != Access::kLibraryPath) continue;
      for (const std::string& directory : split_search_path(event->text))
        directories.insert(replace_all(replace_all(directory, "${ORIGIN}", origin), "$ORIGIN", origin));
    }
    for (const std::string& directory : directories) {
      // Only the loader knows the values of these tokens.
      for (const char* token : {"$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"}) {
        if (directory.contains(token)) return SPECIAL_INPUT;
      }
      add_library_directory(directory, names, collector);
    }
    all_names.merge(names);
  }
  collector.look_up("/etc/ld.so.preload");
  if (!all_names.empty())
    collector.add(Condition::LOADER_CACHE, join({all_names.begin(), all_names.end()}, {"\0", 1}));
  return NO_REASON;
}

std::string find_in_loader_cache(const std::string& names) {
  static const std::string contents = read_file("/etc/ld.so.cache").value_or("");
  // Before glibc 2.32, a table in an older format comes first.
  std::string_view table =
      std::string_view(contents).substr(std::min(contents.find("glibc-ld.so.cache1.1"), contents.size()));
  LoaderCacheHeader header{};
  if (table.copy(reinterpret_cast<char*>(&header), sizeof header) != sizeof header)
    return compute_digest(contents);
  auto get_string = [&](uint32_t offset) {
    return std::string_view(offset < table.size() ? &table[offset] : "");
  };
  std::vector<std::string_view> searched = split(names, '\0');
  std::string paths;
  size_t entry_count =
      std::min<size_t>(header.entry_count, (table.size() - sizeof header) / sizeof(LoaderCacheEntry));
  for (size_t index = 0; index < entry_count; ++index) {
    LoaderCacheEntry entry{};
    std::memcpy(&entry, &table[sizeof header + index * sizeof entry], sizeof entry);
    if (contains(searched, get_string(entry.name))) paths.append(get_string(entry.path)).append(":");
  }
  return paths;
}

}  // namespace archmux::cache
