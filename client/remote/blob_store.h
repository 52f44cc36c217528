// The client of the server's content-addressable storage. Thread-safe.
#pragma once

#include <map>
#include <optional>

#include "client/remote/channel.h"
#include "google/bytestream/bytestream.grpc.pb.h"

namespace archmux::remote {

struct Blob {
  // `bytes` must outlive the Blob.
  static Blob create(std::string_view bytes);

  api::Digest digest;
  std::string_view bytes;
  // Set instead of `bytes` for a tool, which is read only if it must be uploaded.
  std::string path;
};

class BlobStore {
 public:
  explicit BlobStore(Channel& channel);

  // `bytes` is the server's max_batch_total_size_bytes; zero means no limit.
  void set_batch_limit(int64_t bytes);

  // Returns the Blob for the file at `path`. Digests are cached by stat fingerprint.
  Blob create_tool_blob(const std::string& path);
  // Uploads those of `blobs` that the server lacks. Returns whether they included a tool.
  bool upload(const std::vector<Blob>& blobs, RequestContext& context);
  // Returns `inlined` or the downloaded blob; nullopt if it is missing. Throws if it does not match `digest`.
  std::optional<std::string> download(const api::Digest& digest, const std::string& inlined,
                                      RequestContext& context);

 private:
  std::vector<Blob> find_missing(const std::vector<Blob>& blobs);
  void upload_all(const std::vector<Blob>& blobs, RequestContext& context);
  void upload_batch(api::BatchUpdateBlobsRequest& batch);
  void upload_stream(const api::Digest& digest, std::string_view bytes);
  std::string format_resource_name(const std::string& prefix, const api::Digest& digest) const;

  Channel& channel_;
  std::unique_ptr<api::ContentAddressableStorage::Stub> cas_stub_;
  std::unique_ptr<google::bytestream::ByteStream::Stub> byte_stream_stub_;
  std::atomic<size_t> batch_limit_ = 0;
  std::mutex digests_mutex_;
  std::map<uint64_t, api::Digest> digests_by_fingerprint_;
  // Serializes tool uploads, so that concurrent steps upload each tool once.
  std::mutex tools_mutex_;
};

}  // namespace archmux::remote
