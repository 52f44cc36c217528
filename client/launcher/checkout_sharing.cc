#include "client/launcher/checkout_sharing.h"

#include <filesystem>

#include "client/cache/result_codec.h"
#include "client/process/files.h"
#include "toolchains/clang/options.h"
#include "toolchains/gnu/relocation.h"
#include "toolchains/traced_options.h"

namespace archmux {
namespace {

// Returns the likely top directory of the checkout that contains `source`. A wrong answer costs only a miss.
std::string find_checkout_root(const Command& command, const std::filesystem::path& source,
                               const std::string& working_directory) {
  if (auto mapped = Relocation::find_mapped_directory(command.args(), source)) return *mapped;
  std::filesystem::path common;
  for (auto directory = source.parent_path(); directory.has_relative_path();
       directory = directory.parent_path()) {
    if (get_lstat(directory / ".git")) return directory;
    if (common.empty() && (working_directory + "/").starts_with(directory.native() + "/")) common = directory;
  }
  return common.empty() ? source.parent_path() : common;
}

std::optional<Relocation> make_relocation(const Command& command) {
  auto source = Relocation::find_source(command.args());
  std::string directory = get_working_directory();
  if (!source || command.environment.get_logical_working_directory() != directory) return std::nullopt;
  auto absolute_source = (std::filesystem::path(directory) / *source).lexically_normal();
  return Relocation::create(command.args(),
                            {directory, find_checkout_root(command, absolute_source, directory)});
}

cache::Digest make_checkout_key(const Command& command, const Relocation& relocation) {
  return cache::KeyBuilder("checkout")
      .add(command.path)
      .add(command.argv.front())
      .add(relocation.key_arguments())
      .digest();
}

void transform_paths(cache::Dependencies& dependencies,
                     const std::function<std::string(const std::string&)>& transform) {
  for (cache::Directory& directory : *dependencies.mutable_directories())
    directory.set_path(transform(directory.path()));
  for (cache::Condition& condition : *dependencies.mutable_conditions()) {
    Strings paths;
    for (std::string_view path : split(condition.name(), '\0')) paths.push_back(transform(std::string(path)));
    condition.set_name(join(paths, {"\0", 1}));
  }
}

template <typename RepeatedField, typename Predicate>
void erase_elements(RepeatedField& field, Predicate predicate) {
  field.erase(std::remove_if(field.begin(), field.end(), predicate), field.end());
}

// Whether `stored` has every file of `actual`. If not, an absolute path in a source, or a symlink, leads out
// of this checkout into the other one.
bool includes_all_files(const cache::Dependencies& stored, const cache::Dependencies& actual) {
  std::set<std::string> paths;
  for (const cache::Directory& directory : stored.directories()) {
    for (const cache::Entry& entry : directory.entries())
      paths.insert(cache::join_path(directory.path(), entry.name()));
  }
  return std::ranges::all_of(actual.directories(), [&](const cache::Directory& directory) {
    return std::ranges::all_of(directory.entries(), [&](const cache::Entry& entry) {
      return entry.type() == cache::Entry::DIRECTORY ||
             paths.contains(cache::join_path(directory.path(), entry.name()));
    });
  });
}

// Whether `run` shows a dependency on the roots that the command line does not.
bool may_depend_on_roots(const Command& command, const cache::TracedRun& run, const Relocation& relocation) {
  if (command.environment.has(kOverrideOptionsVariable)) return true;
  Strings resolved = run.get_texts(Access::kResolved);
  return std::ranges::any_of(run.get_texts(Access::kRead), [&](const std::string& path) {
    // A compiler may name a system header by its real path, if that is shorter.
    bool may_be_renamed =
        !path.starts_with('/') && contains(resolved, path) && !contains(command.args(), path);
    return may_be_renamed || relocation.contains_root_as_substring(path) || Relocation::is_options_file(path);
  });
}

}  // namespace

void store_for_other_checkouts(const CommandCache& command_cache, const cache::TracedRun& run,
                               cache::Hit hit) {
  const Command& command = command_cache.get_command();
  auto relocation = make_relocation(command);
  if (!relocation) return;
  const PathMapper& roots = relocation->get_root_mapper();
  auto& [dependencies, result] = hit;
  auto& outputs = *result.mutable_outputs();
  auto is_object = [&](const cache::Output* output) { return output->path() == relocation->object_path(); };
  std::partition(outputs.pointer_begin(), outputs.pointer_end(), is_object);
  if (outputs.size() != (relocation->has_depfile() ? 2 : 1) || !is_object(&outputs[0]) ||
      roots.contains_path(outputs[0].contents()) || roots.contains_path(result.out() + result.err()) ||
      may_depend_on_roots(command, run, *relocation))
    return;
  if (relocation->has_depfile()) outputs[1].clear_contents();
  for (cache::Output& output : outputs) output.set_path(roots.map_prefix(output.path()));

  for (cache::Directory& directory : *dependencies.mutable_directories()) {
    erase_elements(*directory.mutable_entries(), [&](const cache::Entry& entry) {
      return relocation->is_ancestor_of_root(cache::join_path(directory.path(), entry.name()));
    });
  }
  erase_elements(*dependencies.mutable_conditions(), [](const cache::Condition& condition) {
    return condition.kind() == cache::Condition::WORKING_DIRECTORY;
  });
  transform_paths(dependencies, [&](const std::string& path) { return roots.map_prefix(path); });
  for (cache::Tier tier : {cache::Tier::kLocal, cache::Tier::kShared})
    command_cache.get_cache().store(tier, make_checkout_key(command, *relocation), dependencies, result);
}

std::optional<ProcessResult> restore_from_other_checkout(const CommandCache& command_cache,
                                                         cache::FileScope scope) {
  cache::Cache& cache = command_cache.get_cache();
  const Command& command = command_cache.get_command();
  auto relocation = make_relocation(command);
  if (!relocation) return std::nullopt;
  auto unmap = [&](const std::string& path) { return relocation->get_root_mapper().unmap_prefix(path); };
  auto get_paths = [&](const cache::Result& result) {
    Strings paths = cache::get_output_paths(result);
    std::ranges::transform(paths, paths.begin(), unmap);
    return paths;
  };
  cache::LookupOptions options{
      [&](cache::Dependencies& dependencies) { transform_paths(dependencies, unmap); },
      [&](const cache::Result& result) { return command_cache.may_write(get_paths(result)); }};
  cache::Digest key = make_checkout_key(command, *relocation);
  auto hit = cache.find(cache::Tier::kLocal, key, options);
  if (!hit) hit = cache.find(cache::Tier::kShared, key, options);
  if (!hit || !cache::can_restore_result(hit->result, get_paths(hit->result))) return std::nullopt;
  auto& outputs = *hit->result.mutable_outputs();
  for (cache::Output& output : outputs) output.set_path(unmap(output.path()));

  if (outputs.size() > 1) scope.outputs = {outputs[1].path()};
  Command preprocess = command;
  preprocess.argv = relocation->make_preprocessor_arguments(join(scope.outputs, ""));
  preprocess.argv.insert(preprocess.argv.begin(), command.argv.front());
  cache::TracedRun run = cache::run_traced(preprocess, Streams::kPiped, scope.get_private_prefix());
  bool is_clang = clang::is_driver(get_base_name(get_real_path(command.path)));
  if (!run.process_result.succeeded() || may_depend_on_roots(command, run, *relocation) ||
      relocation->may_embed_root(run.process_result.out, is_clang))
    return std::nullopt;
  run.process_result = {};
  auto actual = cache.get_tracker().collect(run, scope);
  if (!actual || !includes_all_files(hit->dependencies, *actual)) return std::nullopt;
  auto dependencies = cache.get_tracker().merge(hit->dependencies, *actual);
  auto depfile = cache::capture_result({}, scope, run.get_output_checksums());
  if (!dependencies || !depfile) return std::nullopt;
  if (outputs.size() > 1) outputs[1].set_contents(depfile->outputs(0).contents());
  auto printed = cache::restore_command_result(hit->result);
  if (printed) command_cache.store(std::move(dependencies), hit->result);
  return printed;
}

}  // namespace archmux
