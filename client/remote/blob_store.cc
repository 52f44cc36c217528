#include "client/remote/blob_store.h"

#include <openssl/sha.h>

#include "client/ipc/remote_client.h"
#include "client/process/file_status.h"
#include "client/process/files.h"

namespace archmux::remote {
namespace {

namespace bytestream = google::bytestream;

// Many servers report no limit, but still reject messages above gRPC's default of 4 MiB.
constexpr size_t kMaxBatchBytes = size_t{2} << 20;
constexpr size_t kBytesPerEntry = 128;
constexpr size_t kChunkBytes = size_t{256} << 10;

}  // namespace

Blob Blob::create(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> hash{};
  ::SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), hash.data());
  Blob blob{.bytes = bytes};
  blob.digest.set_hash(to_hex({reinterpret_cast<const char*>(hash.data()), hash.size()}));
  blob.digest.set_size_bytes(std::ssize(bytes));
  return blob;
}

BlobStore::BlobStore(Channel& channel)
    : channel_(channel),
      cas_stub_(api::ContentAddressableStorage::NewStub(channel.get_grpc_channel())),
      byte_stream_stub_(bytestream::ByteStream::NewStub(channel.get_grpc_channel())) {}

void BlobStore::set_batch_limit(int64_t bytes) {
  batch_limit_ = bytes > 0 ? std::min<size_t>(bytes, kMaxBatchBytes) : kMaxBatchBytes;
}

Blob BlobStore::create_tool_blob(const std::string& path) {
  Fd file(check_syscall(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "cannot read " + path));
  auto status = FileStatus::read(file.get(), "");
  uint64_t fingerprint = status ? status->get_trusted_fingerprint(file.get()) : kNoFingerprint;
  std::scoped_lock lock(digests_mutex_);
  auto known = digests_by_fingerprint_.find(fingerprint);
  bool is_cached = known != digests_by_fingerprint_.end();
  Blob blob{is_cached ? known->second : Blob::create(read_file_or_throw(path)).digest, {}, path};
  if (fingerprint != kNoFingerprint) digests_by_fingerprint_.emplace(fingerprint, blob.digest);
  return blob;
}

// The response is not cached, because the server may evict any blob at any time.
std::vector<Blob> BlobStore::find_missing(const std::vector<Blob>& blobs) {
  api::FindMissingBlobsRequest request;
  request.set_instance_name(channel_.get_config().instance);
  std::map<std::string, const Blob*> by_hash;
  for (const Blob& blob : blobs) {
    if (by_hash.emplace(blob.digest.hash(), &blob).second) *request.add_blob_digests() = blob.digest;
  }
  api::FindMissingBlobsResponse reply;
  channel_.run_rpc("FindMissingBlobs", [&](Channel::Rpc& rpc) {
    return cas_stub_->FindMissingBlobs(rpc.get_context(), request, &reply);
  });
  std::vector<Blob> missing_blobs;
  for (const api::Digest& digest : reply.missing_blob_digests()) {
    if (auto found = by_hash.extract(digest.hash())) missing_blobs.push_back(*found.mapped());
  }
  return missing_blobs;
}

bool BlobStore::upload(const std::vector<Blob>& blobs, RequestContext& context) {
  std::vector<Blob> tools;
  std::vector<Blob> other_blobs;
  for (Blob& blob : find_missing(blobs)) (blob.path.empty() ? other_blobs : tools).push_back(std::move(blob));
  upload_all(other_blobs, context);
  if (tools.empty()) return false;
  std::scoped_lock lock(tools_mutex_);
  upload_all(find_missing(tools), context);
  return true;
}

void BlobStore::upload_all(const std::vector<Blob>& blobs, RequestContext& context) {
  api::BatchUpdateBlobsRequest batch;
  size_t batch_bytes = 0;
  for (const Blob& blob : blobs) {
    std::string tool = blob.path.empty() ? "" : read_file_or_throw(blob.path);
    std::string_view bytes = blob.path.empty() ? blob.bytes : tool;
    if (!blob.path.empty() && Blob::create(tool).digest.hash() != blob.digest.hash())
      throw std::runtime_error(blob.path + " changed after its digest was computed");
    context.bytes_sent += bytes.size();
    size_t size = bytes.size() + kBytesPerEntry;
    if (size > batch_limit_) {
      upload_stream(blob.digest, bytes);
      continue;
    }
    if (batch_bytes + size > batch_limit_) {
      upload_batch(batch);
      batch_bytes = 0;
    }
    batch_bytes += size;
    api::BatchUpdateBlobsRequest::Request& entry = *batch.add_requests();
    *entry.mutable_digest() = blob.digest;
    entry.set_data(bytes.data(), bytes.size());
  }
  if (batch_bytes != 0) upload_batch(batch);
}

void BlobStore::upload_batch(api::BatchUpdateBlobsRequest& batch) {
  batch.set_instance_name(channel_.get_config().instance);
  auto attempt = [&](Channel::Rpc& rpc) {
    api::BatchUpdateBlobsResponse reply;
    grpc::Status status = cas_stub_->BatchUpdateBlobs(rpc.get_context(), batch, &reply);
    for (const auto& entry : reply.responses()) {
      if (entry.status().code() != grpc::OK)
        status = {static_cast<grpc::StatusCode>(entry.status().code()), entry.status().message()};
    }
    return status;
  };
  channel_.run_rpc("BatchUpdateBlobs", attempt, batch.ByteSizeLong());
  batch.Clear();
}

std::string BlobStore::format_resource_name(const std::string& prefix, const api::Digest& digest) const {
  const std::string& instance = channel_.get_config().instance;
  return (instance.empty() ? "" : instance + "/") + prefix + "blobs/" + digest.hash() + "/" +
         std::to_string(digest.size_bytes());
}

// A retry restarts at offset 0, because few servers can resume an upload.
void BlobStore::upload_stream(const api::Digest& digest, std::string_view bytes) {
  auto attempt = [&](Channel::Rpc& rpc) {
    bytestream::WriteResponse reply;
    auto stream = byte_stream_stub_->Write(rpc.get_context(), &reply);
    bytestream::WriteRequest chunk;
    chunk.set_resource_name(format_resource_name("uploads/" + generate_uuid() + "/", digest));
    // The server closes the stream early if it already has the blob.
    for (size_t offset = 0; !chunk.finish_write(); offset += kChunkBytes, rpc.record_progress()) {
      chunk.set_write_offset(static_cast<int64_t>(offset));
      chunk.set_data(std::string(bytes.substr(offset, kChunkBytes)));
      chunk.set_finish_write(offset + kChunkBytes >= bytes.size());
      if (!stream->Write(chunk)) break;
      chunk.clear_resource_name();
    }
    stream->WritesDone();
    grpc::Status status = stream->Finish();
    return !status.ok() || reply.committed_size() == digest.size_bytes()
               ? status
               : grpc::Status(grpc::ABORTED, "the server committed only part of the blob");
  };
  channel_.run_rpc("ByteStream.Write", attempt, 4 * kChunkBytes, grpc::ALREADY_EXISTS);
}

// Always uses ByteStream, because some servers do not implement BatchReadBlobs.
std::optional<std::string> BlobStore::download(const api::Digest& digest, const std::string& inlined,
                                               RequestContext& context) {
  auto size = static_cast<size_t>(digest.size_bytes());
  if (size > kMaxRemoteMessageBytes) return std::nullopt;
  std::string bytes = inlined;
  auto read = [&](Channel::Rpc& rpc) {
    bytes.clear();
    bytestream::ReadRequest request;
    request.set_resource_name(format_resource_name("", digest));
    auto stream = byte_stream_stub_->Read(rpc.get_context(), request);
    size_t reported_size = 0;
    for (bytestream::ReadResponse chunk; stream->Read(&chunk);) {
      bytes += chunk.data();
      if (bytes.size() > size) rpc.get_context()->TryCancel();
      // Only a whole chunk counts as progress, so that a very slow stream times out.
      if (bytes.size() - reported_size >= kChunkBytes) {
        reported_size = bytes.size();
        rpc.record_progress();
      }
    }
    grpc::Status status = stream->Finish();
    return bytes.size() > size ? grpc::Status::OK : status;
  };
  if (size != 0 && bytes.empty() &&
      channel_.run_rpc("ByteStream.Read", read, std::min(size, kChunkBytes), grpc::NOT_FOUND) != grpc::OK)
    return std::nullopt;
  context.bytes_received += bytes.size();
  if (bytes.size() != size || Blob::create(bytes).digest.hash() != digest.hash())
    throw ServerError(grpc::DATA_LOSS, channel_.get_config().target + " returned a corrupt blob");
  return bytes;
}

}  // namespace archmux::remote
