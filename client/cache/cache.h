// Results by key and dependencies. A key contains what is known before a tool runs. Its manifest lists the
// results that were made under it, each with the dependencies that its run turned out to have. Whole commands
// and single jobs are both stored this way.
#pragma once

#include <memory>
#include <optional>

#include "client/cache/local_storage.h"
#include "client/ipc/remote_client.h"
#include "client/settings/settings.h"
#include "client/trace/dependency_tracker.h"

namespace archmux::cache {

// The user's own cache directory, or the server that ARCHMUX_REMOTE names.
enum class Tier { kLocal, kShared };

struct Hit {
  Dependencies dependencies;
  Result result;
};

struct LookupOptions {
  // If set, changes each candidate's dependencies before they are validated.
  std::function<void(Dependencies&)> adapt;
  // If set, returns whether a result from the shared tier may be used.
  std::function<bool(const Result&)> accepts_shared;
};

class Cache {
 public:
  // Returns null if the cache is off or cannot be used. `environment` is the caller's.
  static std::unique_ptr<Cache> open(const Settings& settings, const Environment& environment);
  // `shared` replaces the storage that `environment` selects, unless it is null.
  Cache(const Settings& settings, const Environment& environment, std::unique_ptr<Storage> shared = {});

  LocalStorage& get_local_storage() { return local_; }
  CacheStatistics& get_statistics() { return local_.get_statistics(); }
  DependencyTracker& get_tracker() { return tracker_; }
  bool has_shared_tier() const { return shared_ != nullptr; }
  // Returns null unless a remote server is configured.
  RemoteClient* get_remote_client() { return remote_client_ ? &*remote_client_ : nullptr; }

  // Returns the newest result under `key` whose dependencies are unchanged. A shared one is copied to the
  // local tier.
  std::optional<Hit> find(Tier tier, const Digest& key, const LookupOptions& options = {});
  // Adds `result` to the manifest of `key`. Returns false if the tier is unwritable or refuses the
  // dependencies.
  bool store(Tier tier, const Digest& key, Dependencies dependencies, const Result& result);
  // Describes what has changed since the newest local result under `key`. Empty if there is none.
  Strings list_changes(const Digest& key, size_t max_changes);

  void count_lookup(StepKind kind, bool is_hit) {
    get_statistics().add((is_hit ? "hits." : "misses.") + get_public_name(kind));
  }

 private:
  Storage* get_storage(Tier tier) { return tier == Tier::kLocal ? &local_ : shared_.get(); }

  LocalStorage local_;
  DependencyTracker tracker_;
  std::optional<RemoteClient> remote_client_;
  std::unique_ptr<Storage> shared_;
};

}  // namespace archmux::cache
