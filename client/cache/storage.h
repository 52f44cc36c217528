// Where cache entries are kept. A back end implements `get` and `put` on opaque bytes. This class compresses
// and checksums them, so that any fault of a back end is only a miss.
#pragma once

#include <google/protobuf/message_lite.h>

#include <functional>
#include <optional>
#include <string>

#include "client/trace/digest.h"

namespace archmux::cache {

class Storage {
 public:
  virtual ~Storage() = default;

  virtual bool is_readable() { return true; }
  virtual bool is_writable() { return true; }

  // Returns the contents under `key`, or nullopt if the entry is missing, damaged or of another format.
  std::optional<std::string> read(const Digest& key) { return read(key, Acceptor()); }
  // Parses them into `message`, if `condition` is unset or returns true. A large entry is decompressed while
  // `condition`, which may use this storage, runs on another thread.
  bool read(const Digest& key, google::protobuf::MessageLite& message,
            const std::function<bool()>& condition = {});
  bool write(const Digest& key, std::string_view contents);

 private:
  using Acceptor = std::function<bool(const std::optional<std::string>&)>;

  // Returns the bytes last put under `key`, or nullopt after a miss or any failure.
  virtual std::optional<std::string> get(const Digest& key) = 0;
  // Replaces the bytes under `key` atomically. Returns false after a failure.
  virtual bool put(const Digest& key, std::string entry) = 0;
  // Returns the size of the entry under `key`, or zero if that is not cheap to find out.
  virtual int64_t get_size(const Digest& /*key*/) { return 0; }
  // Called for each entry that is read, so that the back end can record its use or remove it.
  virtual void record_read(const Digest& /*key*/, bool /*is_intact*/) {}

  // `accept`, if it is set, runs before `record_read`, and returns false to discard the contents.
  std::optional<std::string> read(const Digest& key, const Acceptor& accept);
};

}  // namespace archmux::cache
