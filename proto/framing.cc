#include "proto/framing.h"

#include <endian.h>

#include <cstring>
#include <utility>

namespace archmux {

std::string encode_frame(const google::protobuf::MessageLite& message) {
  uint32_t length = htole32(static_cast<uint32_t>(message.ByteSizeLong()));
  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  message.AppendToString(&bytes);
  return bytes;
}

void FrameReader::feed(std::string_view bytes) {
  buffer_.erase(0, consumed_).append(bytes);
  consumed_ = 0;
}

FrameReader::Result FrameReader::next(google::protobuf::MessageLite& message) {
  std::string_view rest = std::string_view(buffer_).substr(consumed_);
  uint32_t length = 0;
  if (rest.size() < sizeof length) return Result::kIncomplete;
  std::memcpy(&length, rest.data(), sizeof length);
  length = le32toh(length);
  if (length > max_frame_) return Result::kCorrupt;
  rest.remove_prefix(sizeof length);
  if (rest.size() < length) return Result::kIncomplete;
  consumed_ += sizeof length + length;
  bool is_valid = message.ParseFromArray(rest.data(), static_cast<int>(length));
  // Otherwise a connection would retain a buffer the size of its largest frame.
  if (consumed_ >= buffer_.size() - consumed_) buffer_.erase(0, std::exchange(consumed_, 0)).shrink_to_fit();
  return is_valid ? Result::kMessage : Result::kCorrupt;
}

}  // namespace archmux
