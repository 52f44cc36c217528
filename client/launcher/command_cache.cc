#include "client/launcher/command_cache.h"

#include <filesystem>

#include "client/cache/result_codec.h"
#include "client/drivers/command_line.h"
#include "client/process/files.h"
#include "toolchains/outputs.h"
#include "toolchains/source_files.h"

namespace archmux {
namespace {

constexpr size_t kMaxRecordedChanges = 20;

cache::Digest make_record_key(const cache::Digest& command_key) {
  return cache::KeyBuilder("miss-record").add(command_key).digest();
}

cache::Digest make_source_key(const std::string& source) {
  std::error_code ignored;
  std::filesystem::path path = std::filesystem::path(get_working_directory()) / source;
  return cache::KeyBuilder("source").add(std::filesystem::weakly_canonical(path, ignored).native()).digest();
}

std::optional<cache::MissRecord> read_miss_record(cache::Cache& cache, const cache::Digest& command_key) {
  cache::MissRecord record;
  return cache.get_local_storage().read(make_record_key(command_key), record)
             ? std::optional(std::move(record))
             : std::nullopt;
}

}  // namespace

CommandCache::CommandCache(cache::Cache& cache, const Command& command, const Settings& settings)
    : cache_(cache), command_(command), working_directory_(get_working_directory()) {
  cache::KeyBuilder key("command");
  for (bool setting :
       {settings.raw_diagnostics, settings.early_host, settings.early_device, settings.memory_tuning})
    key.add(setting ? "1" : "0");
  key_ = key.add(working_directory_).add(command.path).add(command.argv).digest();
}

const Strings& CommandCache::get_arguments() const {
  if (!arguments_) arguments_ = expand_response_files(command_);
  return *arguments_;
}

// A link or a query finishes sooner than a server answers.
bool CommandCache::is_shared() const {
  return cache_.has_shared_tier() && std::ranges::any_of(get_arguments(), looks_like_source);
}

std::optional<cache::Hit> CommandCache::find() const {
  auto hit = cache_.find(cache::Tier::kLocal, key_);
  if (hit || !is_shared()) return hit;
  return cache_.find(cache::Tier::kShared, key_, {.accepts_shared = [&](auto& result) {
                       return may_write(cache::get_output_paths(result));
                     }});
}

bool CommandCache::may_write(const Strings& paths) const {
  return std::ranges::all_of(paths, [&](auto& path) { return may_write_output(get_arguments(), path); });
}

Reason CommandCache::store(OrReason<cache::Dependencies> dependencies, const cache::Result& result,
                           cache::MissRecord record) const {
  for (std::string& change : cache_.list_changes(key_, kMaxRecordedChanges))
    record.add_changes(std::move(change));
  Reason reason = !dependencies                                                  ? dependencies.error()
                  : cache_.get_tracker().validate(*dependencies).changes.empty() ? NO_REASON
                                                                                 : INPUT_CHANGED;
  if (reason == NO_REASON) {
    if (!cache_.store(cache::Tier::kLocal, key_, *dependencies, result)) reason = CACHE_UNWRITABLE;
    if (is_shared()) cache_.store(cache::Tier::kShared, key_, *dependencies, result);
  }
  record.mutable_argv()->Add(command_.argv.begin(), command_.argv.end());
  record.set_directory(working_directory_);
  record.set_time(std::time(nullptr));
  record.set_uncached(reason);
  cache_.get_local_storage().write(make_record_key(key_), record.SerializeAsString());
  for (const std::string& argument : command_.args()) {
    if (looks_like_source(argument)) cache_.get_local_storage().write(make_source_key(argument), key_);
  }
  if (reason != NO_REASON) cache_.get_statistics().add("uncached." + get_public_name(reason));
  return reason;
}

OrReason<cache::Hit> CommandCache::store_run(const cache::TracedRun& run, cache::FileScope scope) const {
  scope.outputs = cache::list_written_files(run, scope).value_or(Strings());
  OrReason<cache::Dependencies> dependencies = cache_.get_tracker().collect(run, scope);
  auto result = dependencies ? cache::capture_result(run.process_result, scope, run.get_output_checksums())
                             : std::unexpected(dependencies.error());
  if (result && !std::ranges::all_of(result->outputs(), is_cacheable_output, &cache::Output::contents))
    result = std::unexpected(UNCACHEABLE_OPTION);
  if (!result) return std::unexpected(store(std::unexpected(result.error()), {}));
  for (int index = 0; const std::string& path : scope.outputs)
    result->mutable_outputs(index++)->set_path(path);
  if (Reason reason = store(dependencies, *result)) return std::unexpected(reason);
  return cache::Hit{std::move(*dependencies), std::move(*result)};
}

std::optional<cache::MissRecord> CommandCache::find_miss_record() const {
  return read_miss_record(cache_, key_);
}

std::optional<cache::MissRecord> CommandCache::find_miss_record(cache::Cache& cache,
                                                                const std::string& source) {
  auto command_key = cache.get_local_storage().read(make_source_key(source));
  return command_key ? read_miss_record(cache, *command_key) : std::nullopt;
}

}  // namespace archmux
