#include "client/executor/job_cache.h"

#include "client/cache/result_codec.h"
#include "client/executor/local_executor.h"
#include "client/process/files.h"

namespace archmux {

using cache::Tier;

JobKeys compute_job_keys(const Job& job) {
  if (job.key_specs.empty()) return {};
  std::vector<MappedFile> files;
  std::vector<std::string_view> inputs;
  for (const std::string& path : job.get_paths(TypedPath::Role::kScratchInput))
    inputs.push_back(files.emplace_back(path).text());
  JobKeys keys;
  for (size_t index = 0; index < job.key_specs.size(); ++index) {
    const KeySpec& spec = job.key_specs[index];
    const PathMapper& mapper = spec.path_mapper;
    auto normalized = spec.normalize_inputs ? spec.normalize_inputs(inputs) : std::nullopt;
    if (spec.normalize_inputs && !normalized) continue;
    cache::KeyBuilder key(normalized ? "normalized-job" : "job");
    key.add(std::to_string(mapper.get_paths().size())).add(std::to_string(job.key_parts.size()));
    for (const std::string& part : job.key_parts) key.add(mapper.map(part));
    for (std::string_view contents : normalized ? std::vector<std::string_view>{*normalized} : inputs) {
      bool is_mapped = mapper.contains_path(contents) && is_text(contents);
      key.add(is_mapped ? "mapped" + cache::compute_digest(mapper.map(std::string(contents)))
                        : cache::compute_digest(contents));
    }
    keys.push_back({index, key.digest()});
  }
  return keys;
}

const RemoteAction* JobCache::get_remote_action(const Job& job) {
  if (!job.is_hermetic) return nullptr;
  if (std::exchange(action_arguments_, job.arguments) != job.arguments)
    action_ = RemoteAction::create(job, config_);
  return action_.get();
}

std::optional<JobResult> JobCache::find(const Job& job, const JobKeys& keys) {
  if (auto result = find_in_tier(Tier::kLocal, job, keys)) return result;
  const RemoteAction* action = get_remote_action(job);
  if (action == nullptr) return find_in_tier(Tier::kShared, job, keys);
  auto result = action->look_up();
  return result && store_locally(job, keys, *result) ? result : std::nullopt;
}

std::optional<JobResult> JobCache::find_in_tier(Tier tier, const Job& job, const JobKeys& keys) {
  cache::FileScope scope = get_file_scope(job);
  for (const auto& [spec_index, digest] : keys) {
    auto hit = get_cache().find(tier, digest);
    auto printed =
        hit ? cache::restore_result(hit->result, scope, job.key_specs[spec_index].path_mapper) : std::nullopt;
    if (!printed) continue;
    JobResult result{cache::StepReport::CACHED, {std::move(*printed)}, std::move(hit->dependencies)};
    for (int index = 0; const std::string& path : scope.outputs) {
      const std::string& contents = hit->result.outputs(index++).contents();
      if (!scope.is_private(path))
        result.output_checksums[path] = cache::get_checksum(cache::compute_digest(contents));
    }
    return result;
  }
  return std::nullopt;
}

void JobCache::store(const Job& job, const JobKeys& keys, const JobResult& result,
                     ExecutionLocation location) {
  auto stored = store_locally(job, keys, result);
  if (!stored) return;
  const RemoteAction* action = get_remote_action(job);
  if (action == nullptr) {
    get_cache().store(Tier::kShared, stored->first, *result.dependencies, stored->second);
  } else if (location != ExecutionLocation::kRemote) {
    action->upload(result);
  }
}

std::optional<std::pair<cache::Digest, cache::Result>> JobCache::store_locally(const Job& job,
                                                                               const JobKeys& keys,
                                                                               const JobResult& result) {
  if (!result.is_complete() || !result.run.process_result.succeeded() || !result.dependencies)
    return std::nullopt;
  for (const auto& [spec_index, digest] : keys) {
    const KeySpec& spec = job.key_specs[spec_index];
    if (spec.accepts && !spec.accepts(summarize_run(result.run, config_.environment))) continue;
    auto captured = cache::capture_result(result.run.process_result, get_file_scope(job),
                                          result.output_checksums, spec.path_mapper);
    if (!captured) continue;
    get_cache().store(Tier::kLocal, digest, *result.dependencies, *captured);
    return std::pair(digest, std::move(*captured));
  }
  return std::nullopt;
}

}  // namespace archmux
