#include "client/cache/storage.h"

#include <future>

#include "client/cache/entry.h"

namespace archmux::cache {

std::optional<std::string> Storage::read(const Digest& key, const Acceptor& accept) {
  auto entry = get(key);
  auto contents = entry ? decode_entry(key, *entry) : std::nullopt;
  if (accept && !accept(contents)) return std::nullopt;
  if (entry) record_read(key, contents.has_value());
  return contents;
}

bool Storage::read(const Digest& key, google::protobuf::MessageLite& message,
                   const std::function<bool()>& condition) {
  // A smaller entry is decompressed sooner than a thread starts.
  constexpr int64_t kMinConcurrentSize = 32 << 10;
  bool is_concurrent = condition && get_size(key) >= kMinConcurrentSize;
  if (condition && !is_concurrent && !condition()) return false;
  // If no thread can be started, the default launch policy runs `condition` in `get`.
  std::future<bool> is_met = is_concurrent ? std::async(condition) : std::future<bool>();
  bool is_parsed = false;
  auto parse_and_wait = [&](const std::optional<std::string>& contents) {
    is_parsed = contents && message.ParseFromString(*contents);
    return !is_concurrent || is_met.get();
  };
  return read(key, parse_and_wait) && is_parsed;
}

bool Storage::write(const Digest& key, std::string_view contents) {
  auto entry = encode_entry(key, contents);
  return entry && put(key, std::move(*entry));
}

}  // namespace archmux::cache
