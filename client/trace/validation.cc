#include "client/trace/validation.h"

#include <fcntl.h>

#include <filesystem>

#include "client/trace/conditions.h"
#include "proto/base/fd.h"

namespace archmux::cache {
namespace {

void validate_entry(int descriptor, const std::string& directory, Entry& entry, FileDigests& digests,
                    ValidationResult& result) {
  auto status = FileStatus::read(descriptor, entry.name());
  bool is_same_type = status && get_entry_type(*status) == entry.type();
  if (is_same_type && status->matches(entry.fingerprint())) return;
  auto value = is_same_type ? digests.get_value(descriptor, entry.name(), *status) : std::nullopt;
  if (!value || value->contents != entry.value()) {
    result.changes.push_back(join_path(directory, entry.name()) + (status ? " has changed" : " is missing"));
  } else {
    result.has_new_fingerprints |= value->fingerprint != kNoFingerprint;
    entry.set_fingerprint(value->fingerprint);
  }
}

void validate_directory(Directory& directory, FileDigests& digests, ValidationResult& result) {
  // Lookups relative to this descriptor save the kernel from resolving the directory for each name.
  Fd opened(::open(directory.path().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  auto status = opened ? FileStatus::read(opened.get(), "") : std::nullopt;
  if (!status) {
    // Another error, such as EMFILE, does not prove that the missing names are still missing.
    bool is_missing = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
    if (!is_missing || !directory.entries().empty())
      result.changes.push_back(directory.path() + " is missing");
    return;
  }
  bool has_same_names = status->matches(directory.fingerprint());
  uint64_t fingerprint =
      has_same_names ? directory.fingerprint() : status->get_trusted_fingerprint(opened.get());
  size_t changes_before = result.changes.size();
  for (Entry& entry : *directory.mutable_entries()) {
    if (!has_same_names || is_regular_file(entry))
      validate_entry(opened.get(), directory.path(), entry, digests, result);
  }
  if (has_same_names) return;
  for (const std::string& name : directory.missing()) {
    if (FileStatus::read(opened.get(), name))
      result.changes.push_back(join_path(directory.path(), name) + " has appeared");
  }
  if (result.changes.size() == changes_before) directory.set_fingerprint(fingerprint);
}

}  // namespace

ValidationResult validate_dependencies(Dependencies& dependencies, const Environment& environment,
                                       FileDigests& digests, size_t max_changes) {
  ValidationResult result;
  for (Directory& directory : *dependencies.mutable_directories()) {
    if (result.changes.size() < max_changes) validate_directory(directory, digests, result);
  }
  for (const Condition& condition : dependencies.conditions()) {
    if (result.changes.size() < max_changes &&
        evaluate_condition(condition.kind(), condition.name(), environment) != condition.value())
      result.changes.push_back(describe_condition(condition) + " has changed");
  }
  result.changes.resize(std::min(result.changes.size(), max_changes));
  return result;
}

std::string join_path(const std::string& directory, const std::string& name) {
  return directory == "." ? name : (std::filesystem::path(directory) / name).string();
}

}  // namespace archmux::cache
