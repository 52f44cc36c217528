#include "client/cache/cache.h"

#include "client/cache/remote_storage.h"
#include "client/process/limits.h"
#include "client/process/warning.h"

namespace archmux::cache {
namespace {

// Enough to switch among several branches. A miss validates each.
constexpr int kMaxCandidates = 12;

// Stat fingerprints are meaningless on another machine.
void clear_fingerprints(Dependencies& dependencies) {
  for (Directory& directory : *dependencies.mutable_directories()) {
    directory.set_fingerprint(kNoFingerprint);
    for (Entry& entry : *directory.mutable_entries()) entry.set_fingerprint(kNoFingerprint);
  }
}

}  // namespace

std::unique_ptr<Cache> Cache::open(const Settings& settings, const Environment& environment) {
  // Under `ulimit -f` the plain compiler may fail, and writing an entry could raise SIGXFSZ.
  if (settings.disabled || settings.cache_directory.empty() ||
      get_resource_limit(RLIMIT_FSIZE) != RLIM_INFINITY)
    return nullptr;
  auto cache = std::make_unique<Cache>(settings, environment);
  auto opened = cache->local_.open();
  if (opened) return cache;
  print_warning_once("the cache is off: " + opened.error() +
                     "; set ARCHMUX_CACHE_DIR to a directory of your own");
  return nullptr;
}

Cache::Cache(const Settings& settings, const Environment& environment, std::unique_ptr<Storage> shared)
    : local_(settings.cache_directory, settings.cache_size),
      tracker_(environment, {[this](auto& key) { return local_.read(key); },
                             [this](auto& key, auto& digest) { local_.write(key, digest); }}),
      remote_client_(RemoteClient::create(environment)),
      shared_(std::move(shared)) {
  if (!shared_ && remote_client_) shared_ = std::make_unique<RemoteStorage>(*remote_client_);
}

std::optional<Hit> Cache::find(Tier tier, const Digest& key, const LookupOptions& options) {
  Storage* storage = get_storage(tier);
  Manifest manifest;
  if (storage == nullptr || !storage->is_readable() || !storage->read(key, manifest)) return std::nullopt;
  bool is_shared = tier == Tier::kShared;
  for (int index = 0; index < std::min(manifest.candidates_size(), kMaxCandidates); ++index) {
    Candidate candidate;
    if (!candidate.ParseFromString(manifest.candidates(index))) continue;
    if (is_shared) clear_fingerprints(*candidate.mutable_dependencies());
    Hit hit;
    if (options.adapt) options.adapt(hit.dependencies = candidate.dependencies());
    Dependencies& dependencies = options.adapt ? hit.dependencies : *candidate.mutable_dependencies();
    ValidationResult validation;
    auto is_valid = [&] { return (validation = tracker_.validate(dependencies)).changes.empty(); };
    // Only the newest candidate is likely enough to be worth decompressing during its validation.
    bool is_hit = index == 0 ? storage->read(candidate.result(), hit.result, is_valid)
                             : is_valid() && storage->read(candidate.result(), hit.result);
    if (!is_hit || (is_shared && options.accepts_shared && !options.accepts_shared(hit.result))) continue;
    if (is_shared) {
      store(Tier::kLocal, key, candidate.dependencies(), hit.result);
    } else if (validation.has_new_fingerprints && !options.adapt) {
      manifest.set_candidates(index, candidate.SerializeAsString());
      storage->write(key, manifest.SerializeAsString());
    }
    if (!options.adapt) hit.dependencies = std::move(dependencies);
    return hit;
  }
  return std::nullopt;
}

// Of two concurrent writers, one's candidate is lost, which costs only a miss.
bool Cache::store(Tier tier, const Digest& key, Dependencies dependencies, const Result& result) {
  Storage* storage = get_storage(tier);
  if (storage == nullptr || (tier == Tier::kShared && depends_on_all_variables(dependencies)) ||
      !storage->is_writable())
    return false;
  if (tier == Tier::kShared) clear_fingerprints(dependencies);
  std::string contents = result.SerializeAsString();
  Candidate candidate;
  *candidate.mutable_dependencies() = std::move(dependencies);
  candidate.set_result(KeyBuilder("result").add(compute_digest(contents)).digest());
  if (!storage->write(candidate.result(), contents)) return false;

  Manifest old_manifest;
  Manifest manifest;
  storage->read(key, old_manifest);
  manifest.add_candidates(candidate.SerializeAsString());
  for (std::string& bytes : *old_manifest.mutable_candidates()) {
    if (manifest.candidates_size() < kMaxCandidates && bytes != manifest.candidates(0))
      manifest.add_candidates(std::move(bytes));
  }
  return storage->write(key, manifest.SerializeAsString());
}

Strings Cache::list_changes(const Digest& key, size_t max_changes) {
  Manifest manifest;
  Candidate newest;
  if (!local_.read(key, manifest) || manifest.candidates().empty() ||
      !newest.ParseFromString(manifest.candidates(0)))
    return {};
  return tracker_.validate(*newest.mutable_dependencies(), max_changes).changes;
}

}  // namespace archmux::cache
