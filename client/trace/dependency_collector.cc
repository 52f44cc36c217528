#include "client/trace/dependency_collector.h"

#include <fcntl.h>

#include "client/process/files.h"
#include "client/trace/conditions.h"
#include "client/trace/validation.h"

namespace archmux::cache {
namespace {

constexpr int kMaxSymlinks = 40;  // The kernel's limit.

std::string resolve_dot_dot(const std::string& directory) {
  return directory == "." || get_base_name(directory) == ".." ? join_path(directory, "..")
                                                              : get_parent_directory(directory);
}

}  // namespace

struct DependencyCollector::Resolution {
  struct Component {
    std::string directory;
    std::string name;
    Node* node;
  };

  std::string directory = ".";  // Contains no symlink.
  const FileStatus* found = nullptr;
  std::vector<Component> components;
  int symlink_count = 0;
};

DependencyCollector::DirectoryNode& DependencyCollector::get_directory(const std::string& directory) {
  auto [found, is_new] = directories_.try_emplace(directory);
  if (!is_new) return found->second;
  Fd descriptor(::open(directory.c_str(), O_PATH | O_CLOEXEC));
  // After another error, such as EMFILE, every name would appear to be missing.
  is_inconsistent_ |= !descriptor && errno != ENOENT && errno != ENOTDIR && errno != EACCES;
  if (auto status = descriptor ? FileStatus::read(descriptor.get(), "") : std::nullopt) {
    found->second.status = *status;
    found->second.fingerprint = status->get_trusted_fingerprint(descriptor.get());
  }
  return found->second;
}

const FileStatus* DependencyCollector::look_up(std::string_view path) {
  Resolution resolution;
  bool found = resolve_path(resolution, path, false);
  for (const Resolution::Component& component : resolution.components)
    record_entry(component.directory, component.name, *component.node);
  return found ? resolution.found : nullptr;
}

Digest DependencyCollector::get_digest(std::string_view path) {
  Resolution resolution;
  if (!resolve_path(resolution, path, false) || !S_ISREG(resolution.found->mode)) return "";
  const Resolution::Component& last = resolution.components.back();
  return record_entry(last.directory, last.name, *last.node).value();
}

bool DependencyCollector::resolve_path(Resolution& resolution, std::string_view path, bool in_symlink) {
  if (path.starts_with('/')) resolution.directory = "/";
  resolution.found = &get_directory(resolution.directory).status;
  for (std::string_view path_component : split(path, '/')) {
    if (!S_ISDIR(resolution.found->mode)) return false;
    std::string name(path_component);
    if (name == "." || name == "..") {
      if (name == "..") resolution.directory = resolve_dot_dot(resolution.directory);
      continue;
    }
    DirectoryNode& current = get_directory(resolution.directory);
    auto [iterator, is_new] = current.nodes.try_emplace(name);
    Node& node = iterator->second;
    if (is_new) node.status = FileStatus::read(AT_FDCWD, join_path(resolution.directory, name));
    if (!node.status && in_symlink) {
      current.missing.insert(name);
    } else if (!node.status) {
      // The result does not depend on the parent directories: removing an unused PATH entry changes nothing.
      std::string lexical_parent(path.substr(0, path_component.data() - path.data()));
      lexical_parent = lexical_parent.empty() ? "." : get_parent_directory(lexical_parent);
      DirectoryNode& lexical_node = get_directory(lexical_parent);
      if (lexical_node.fingerprint != current.fingerprint) lexical_node.fingerprint = kNoFingerprint;
      lexical_node.missing.insert(name);
      resolution.components.clear();
    }
    if (!node.status) return false;
    resolution.components.push_back({resolution.directory, name, &node});
    resolution.found = &*node.status;
    if (S_ISDIR(node.status->mode)) resolution.directory = join_path(resolution.directory, name);
    if (!S_ISLNK(node.status->mode)) continue;
    auto target = digests_.get_value(AT_FDCWD, join_path(resolution.directory, name), *node.status);
    if (!target || ++resolution.symlink_count > kMaxSymlinks) return false;
    if (!resolve_path(resolution, target->contents, true)) return false;
  }
  return true;
}

Entry& DependencyCollector::record_entry(const std::string& directory, const std::string& name, Node& node) {
  if (node.entry) return *node.entry;
  Entry& entry = node.entry.emplace();
  entry.set_name(name);
  entry.set_type(get_entry_type(*node.status));
  auto value = digests_.get_value(AT_FDCWD, join_path(directory, name), *node.status);
  is_inconsistent_ |= !value;
  if (!value) return entry;
  entry.set_value(value->contents);
  entry.set_fingerprint(value->fingerprint);
  return entry;
}

void DependencyCollector::add(Condition::Kind kind, const std::string& name) {
  auto [condition, is_new] = conditions_.try_emplace({kind, name});
  if (is_new) condition->second = evaluate_condition(kind, name, environment_);
}

void DependencyCollector::add(const Dependencies& dependencies) {
  for (const Directory& directory : dependencies.directories()) {
    auto [found, is_new] = directories_.try_emplace(directory.path());
    DirectoryNode& current = found->second;
    current.fingerprint =
        is_new || current.fingerprint == directory.fingerprint() ? directory.fingerprint() : kNoFingerprint;
    current.missing.insert(directory.missing().begin(), directory.missing().end());
    for (const Entry& entry : directory.entries()) {
      std::optional<Entry>& known = current.nodes[entry.name()].entry;
      if (!known) known = entry;
      is_inconsistent_ |= known->type() != entry.type() || known->value() != entry.value();
    }
  }
  for (const Condition& condition : dependencies.conditions()) {
    auto known = conditions_.try_emplace({condition.kind(), condition.name()}, condition.value()).first;
    is_inconsistent_ |= known->second != condition.value();
  }
}

void DependencyCollector::add_pragma_once_conditions(bool has_import) {
  std::map<std::string, Strings> paths_by_digest;
  for (const auto& [directory, current] : directories_) {
    for (const auto& [name, node] : current.nodes) {
      if (!node.entry || !is_regular_file(*node.entry)) continue;
      std::string path = join_path(directory, name);
      Strings& duplicates = paths_by_digest[node.entry->value()];
      std::string text = duplicates.empty() ? "" : read_file(path).value_or("");
      if (!duplicates.empty() && (!(has_import || text.contains("once")) || text.contains('\0'))) continue;
      for (const std::string& duplicate : duplicates)
        add(Condition::PRAGMA_ONCE_IDENTITY, duplicate + '\0' + path);
      duplicates.push_back(path);
    }
  }
}

OrReason<Dependencies> DependencyCollector::take_dependencies() {
  if (is_inconsistent_) return std::unexpected(INPUT_CHANGED);
  Dependencies dependencies;
  for (auto& [path, current] : directories_) {
    Directory directory;
    for (auto& [name, node] : current.nodes) {
      if (node.entry) *directory.add_entries() = std::move(*node.entry);
    }
    if (directory.entries().empty() && current.missing.empty()) continue;
    directory.set_path(path);
    directory.set_fingerprint(current.fingerprint);
    directory.mutable_missing()->Add(current.missing.begin(), current.missing.end());
    *dependencies.add_directories() = std::move(directory);
  }
  // The project's files come first, so that the validation of a stale candidate fails early.
  std::string project_directory = get_parent_directory(get_working_directory());
  auto& directories = *dependencies.mutable_directories();
  std::partition(directories.pointer_begin(), directories.pointer_end(), [&](const Directory* directory) {
    return !directory->path().starts_with('/') || directory->path().starts_with(project_directory);
  });
  for (const auto& [key, value] : conditions_) {
    Condition& condition = *dependencies.add_conditions();
    condition.set_kind(key.first);
    condition.set_name(key.second);
    condition.set_value(value);
  }
  return dependencies;
}

}  // namespace archmux::cache
