#include "client/cache/remote_storage.h"

namespace archmux::cache {
namespace {

remote::Task make_entry_task(const Digest& key) {
  remote::Task task;
  task.add_arguments("archmux-cache-entry");
  task.add_arguments(to_hex(key));
  task.add_outputs("entry");
  return task;
}

}  // namespace

std::optional<std::string> RemoteStorage::get(const Digest& key) {
  auto result = client_.look_up(make_entry_task(key));
  return result ? std::optional(std::move(*result->mutable_outputs(0)->mutable_contents())) : std::nullopt;
}

bool RemoteStorage::put(const Digest& key, std::string entry) {
  Result result;
  result.add_outputs()->set_contents(std::move(entry));
  client_.store(make_entry_task(key), std::move(result));
  return true;
}

}  // namespace archmux::cache
