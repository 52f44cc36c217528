#include "client/drivers/nvcc_predictions.h"

#include "client/process/files.h"
#include "toolchains/nvcc/module_id.h"
#include "toolchains/nvcc/rewrite.h"

namespace archmux {
namespace {

constexpr std::string_view kHiddenFlagsMarker = "hidden";

// nvcc names the host compiler by a path or by a bare name.
cache::Digest make_host_compiler_key(const nvcc::Command& host_compile, cache::Cache& cache) {
  return cache::KeyBuilder("hidden-host-flags")
      .add(host_compile.words.front().value)
      .add(cache.get_tracker().get_environment().get("PATH"))
      .digest();
}

}  // namespace

ModuleIdPredictor::ModuleIdPredictor(cache::Storage& storage, const Strings& argv,
                                     const nvcc::Listing& listing, uint32_t writer_line)
    : storage_(&storage),
      key_(cache::KeyBuilder("module-id").add(get_working_directory()).add(argv).digest()),
      writer_line_(writer_line),
      path_(listing.commands[writer_line].module_id->path),
      last_id_(storage.read(key_).value_or("")) {}

bool ModuleIdPredictor::predict() {
  has_predicted_ = !last_id_.empty();
  if (has_predicted_) write_file(nvcc::get_speculated_module_id_path(path_), last_id_);
  return has_predicted_;
}

bool ModuleIdPredictor::verify() const {
  std::string id = read_file(path_).value_or("");
  std::string next_prediction = nvcc::is_random_module_id(id) ? "" : id;
  if (next_prediction != last_id_) storage_->write(key_, next_prediction);
  return !has_predicted_ || read_file(nvcc::get_speculated_module_id_path(path_)) == id;
}

bool predict_hidden_host_flags(const nvcc::Listing& listing, cache::Cache& cache) {
  auto command = std::ranges::find(listing.commands, HOST_COMPILE, &nvcc::Command::kind);
  return command != listing.commands.end() &&
         cache.get_local_storage().read(make_host_compiler_key(*command, cache)) == kHiddenFlagsMarker;
}

void record_hidden_host_flags(const nvcc::Command& host_compile, bool has_hidden_flags, cache::Cache& cache) {
  if (has_hidden_flags == host_compile.has_hidden_flags) return;
  cache.get_local_storage().write(make_host_compiler_key(host_compile, cache),
                                  has_hidden_flags ? kHiddenFlagsMarker : "");
}

}  // namespace archmux
