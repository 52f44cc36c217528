#include "client/ctl/cache_report.h"

#include "client/ctl/json.h"

namespace archmux {
namespace {

using cache::CacheStatistics;

Json to_json(cache::LocalStorage& store, CacheStatistics::Counts counts) {
  Json kinds = Json::object();
  for (int kind = StepKind_MAX; kind >= 0; --kind) {
    std::string name = get_public_name(static_cast<StepKind>(kind));
    int64_t hits = counts["hits." + name];
    int64_t misses = counts["misses." + name];
    if (hits + misses > 0)
      kinds[name] = {{"hits", hits},
                     {"misses", misses},
                     {"hit_rate", static_cast<double>(hits) / static_cast<double>(hits + misses)}};
  }
  Json uncached = Json::object();
  for (const auto& [name, count] : counts) {
    if (name.starts_with("uncached.")) uncached[name.substr(name.find('.') + 1)] = count;
  }
  return {{"folder", store.get_directory()},
          {"bytes", std::max<int64_t>(counts[CacheStatistics::kBytes], 0)},
          {"limit", store.get_size_limit()},
          {"kinds", kinds},
          {"uncached", uncached},
          {"damaged", counts["damaged"]}};
}

void print_cache_text(const Json& report) {
  fmt::print("{}\n{} of {}\n", escape_unprintable(report["folder"].get<std::string>()),
             format_size(report["bytes"]), format_size(report["limit"]));
  if (!report["kinds"].empty())
    fmt::print("\n{:<18}{:>10}{:>10}{:>10}\n", "Kind", "Hits", "Misses", "Hit rate");
  for (const auto& [name, kind] : report["kinds"].items()) {
    fmt::print("{:<18}{:>10}{:>10}{:>9.0f}%\n", name, kind["hits"].get<int64_t>(),
               kind["misses"].get<int64_t>(), 100 * kind["hit_rate"].get<double>());
  }
  if (!report["uncached"].empty()) fmt::print("\nCommands that were not stored:\n");
  for (const auto& [reason, count] : report["uncached"].items())
    fmt::print("{:<18}{:>10}\n", escape_unprintable(reason), count.get<int64_t>());
  if (report["damaged"] != 0)
    fmt::print("\nDamaged entries that were removed: {}\n", report["damaged"].get<int64_t>());
}

}  // namespace

std::unique_ptr<cache::Cache> open_cache_or_throw(const Settings& settings, const Environment& environment) {
  if (settings.disabled) throw std::runtime_error("the cache is off, since archmux is disabled");
  if (settings.cache_directory.empty())
    throw std::runtime_error("the cache is off: ARCHMUX_CACHE disables it, or HOME is not set");
  if (auto opened = cache::LocalStorage(settings.cache_directory, settings.cache_size).open(); !opened)
    throw std::runtime_error("the cache is off: " + opened.error());
  if (auto cache = cache::Cache::open(settings, environment)) return cache;
  throw std::runtime_error("the cache is off, since `ulimit -f` is set");
}

void print_cache(const CacheActions& actions, bool json) {
  Environment environment = Environment::current();
  auto cache = open_cache_or_throw(Settings::read(environment), environment);
  cache::LocalStorage& store = cache->get_local_storage();
  if (actions.clear || actions.trim) {
    int64_t target_bytes = actions.clear ? 0 : store.get_size_limit();
    if (store.trim(target_bytes) > target_bytes)
      throw std::runtime_error("some entries in " + store.get_directory() + " cannot be removed");
  }
  CacheStatistics::Counts counts = store.get_statistics().read();
  for (const auto& [name, count] : counts) {
    if (actions.zero && name != CacheStatistics::kBytes && name != CacheStatistics::kUnreported)
      store.get_statistics().take(name);
  }
  json ? print_json(to_json(store, counts)) : print_cache_text(to_json(store, counts));
}

}  // namespace archmux
