#pragma once

#include <google/protobuf/message_lite.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace archmux {

// Incremented in each release that changes wire.proto or the meaning of `Step.line`.
inline constexpr uint32_t kProtocol = 4;

inline constexpr size_t kMaxFrame = size_t{64} << 20;
// The maximum size of dry-run output, which leaves space in the frame for the other fields of `Expand`.
inline constexpr size_t kMaxListing = kMaxFrame / 2;

// Returns the length of `message` as four little-endian bytes, followed by the serialized message.
std::string encode_frame(const google::protobuf::MessageLite& message);

// Parses a stream of frames into messages.
class FrameReader {
 public:
  enum class Result { kMessage, kIncomplete, kCorrupt };

  explicit FrameReader(size_t max_frame = kMaxFrame) : max_frame_(max_frame) {}

  void feed(std::string_view bytes);
  Result next(google::protobuf::MessageLite& message);
  size_t bytes_held() const { return buffer_.capacity(); }

 private:
  size_t max_frame_;
  std::string buffer_;
  size_t consumed_ = 0;
};

}  // namespace archmux
