// Cache entries on a Remote Execution API server. Each is the one output of an action that names the entry's
// key and is never executed.
#pragma once

#include "client/cache/storage.h"
#include "client/ipc/remote_client.h"

namespace archmux::cache {

class RemoteStorage final : public Storage {
 public:
  explicit RemoteStorage(RemoteClient& client) : client_(client) {}

  bool is_readable() override { return client_.get_state().can_read(); }
  bool is_writable() override { return client_.get_state().can_write(); }

 private:
  std::optional<std::string> get(const Digest& key) override;
  bool put(const Digest& key, std::string entry) override;

  RemoteClient& client_;
};

}  // namespace archmux::cache
