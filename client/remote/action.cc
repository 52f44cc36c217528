#include "client/remote/action.h"

#include <set>

#include "proto/base/strings.h"

namespace archmux::remote {
namespace {

template <typename Nodes>
void sort_by_name(Nodes& nodes) {
  std::sort(nodes.pointer_begin(), nodes.pointer_end(),
            [](auto* left, auto* right) { return left->name() < right->name(); });
}

}  // namespace

// The outputs and the platform are set in both their deprecated and their current fields, because Bazel's
// worker reads only the former and Buildbarn only the latter.
Action::Action(const Task& task, const Config& config, BlobStore& blob_store, bool may_be_cached) {
  api::Directory root;
  api::Directory tools;
  for (const File& input : task.inputs()) add_file(root, input.name(), Blob::create(input.contents()));
  for (const std::string& path : task.tools())
    add_file(tools, std::string(get_base_name(path)), blob_store.create_tool_blob(path))
        .set_is_executable(true);
  sort_by_name(*root.mutable_files());
  sort_by_name(*tools.mutable_files());
  api::DirectoryNode& directory = *root.add_directories();
  directory.set_name("tools");
  *directory.mutable_digest() = add_message(tools, inputs);

  api::Command command;
  *command.mutable_arguments() = task.arguments();
  api::Command::EnvironmentVariable& temp = *command.add_environment_variables();
  temp.set_name("TMPDIR");
  temp.set_value(".");
  for (const std::string& path : std::set(task.outputs().begin(), task.outputs().end())) {
    command.add_output_files(path);
    command.add_output_paths(path);
  }
  for (const auto& [name, value] : config.platform) {
    api::Platform::Property& property = *command.mutable_platform()->add_properties();
    property.set_name(name);
    property.set_value(value);
  }

  api::Action action;
  *action.mutable_command_digest() = add_message(command, description_blobs);
  *action.mutable_input_root_digest() = add_message(root, inputs);
  if (command.has_platform()) *action.mutable_platform() = command.platform();
  action.set_do_not_cache(!may_be_cached);
  digest = add_message(action, description_blobs);
}

api::Digest Action::add_message(const google::protobuf::Message& message, std::vector<Blob>& blobs) {
  return blobs.emplace_back(Blob::create(messages_.emplace_back(message.SerializeAsString()))).digest;
}

api::FileNode& Action::add_file(api::Directory& directory, const std::string& name, Blob blob) {
  api::FileNode& file = *directory.add_files();
  file.set_name(name);
  *file.mutable_digest() = inputs.emplace_back(std::move(blob)).digest;
  return file;
}

}  // namespace archmux::remote
