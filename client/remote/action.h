// A Task in the canonical form of the Remote Execution API.
#pragma once

#include <deque>

#include "client/remote/blob_store.h"
#include "proto/remote.pb.h"

namespace archmux::remote {

class Action {
 public:
  Action(const Task& task, const Config& config, BlobStore& blob_store, bool may_be_cached);

  api::Digest digest;
  // The serialized Action and Command messages.
  std::vector<Blob> description_blobs;
  std::vector<Blob> inputs;

 private:
  api::Digest add_message(const google::protobuf::Message& message, std::vector<Blob>& blobs);
  api::FileNode& add_file(api::Directory& directory, const std::string& name, Blob blob);

  std::deque<std::string> messages_;
};

}  // namespace archmux::remote
