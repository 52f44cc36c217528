// What the cache remembers of earlier nvcc compiles, so that the next plan can rely on it.
#pragma once

#include "client/cache/cache.h"
#include "toolchains/nvcc/listing.h"

namespace archmux {

// The module id that a command had last time. An edit seldom changes it, so cicc need not wait for the
// frontend that computes it.
class ModuleIdPredictor {
 public:
  // `writer_line` is the line of `listing` that computes the id.
  ModuleIdPredictor(cache::Storage& storage, const Strings& argv, const nvcc::Listing& listing,
                    uint32_t writer_line);

  uint32_t get_writer_line() const { return writer_line_; }
  // Writes the last id where the speculating steps read it. Returns false if there is none.
  bool predict();
  // Remembers the actual id. Returns false if another was predicted.
  bool verify() const;

 private:
  cache::Storage* storage_;
  cache::Digest key_;
  uint32_t writer_line_;
  std::string path_;
  std::string last_id_;
  bool has_predicted_ = false;
};

// Whether the last run of the listing's host compiler received flags that the dry run does not show. Knowing
// that spares a second split.
bool predict_hidden_host_flags(const nvcc::Listing& listing, cache::Cache& cache);
void record_hidden_host_flags(const nvcc::Command& host_compile, bool has_hidden_flags, cache::Cache& cache);

}  // namespace archmux
