#include "client/cache/result_codec.h"
#include "client/executor/wrapping_executors.h"
#include "client/process/files.h"
#include "proto/step.pb.h"
#include "toolchains/clang/job.h"
#include "toolchains/clang/stages.h"

namespace archmux {
namespace {

// The value of the marker of an inexact backend stage, if that stage printed diagnostics.
constexpr std::string_view kWarnedMarker = "warned";

// Returns the path and stat fingerprint of each file that `run` read, in order.
std::vector<std::pair<std::string, uint64_t>> list_read_files(const cache::TracedRun& run) {
  std::vector<std::pair<std::string, uint64_t>> files;
  for (const cache::TraceEvent& event : run.trace) {
    if (event.access == Access::kRead && !starts_with_any(event.text, {"/dev/urandom", "/proc/", "/sys/"}))
      files.emplace_back(event.text, event.fingerprint);
  }
  return files;
}

// One attempt at one job.
class StagedCompile {
 public:
  StagedCompile(Executor& inner, JobCache& job_cache, const Job& job, const ExecutionOptions& options)
      : inner_(inner), job_cache_(job_cache), cache_(job_cache.get_cache()), job_(job), options_(options) {}

  JobResult run() {
    if (is_first_compile_with_repeated_frontend()) return execute(job_);
    std::optional<JobResult> resumed = resume();
    JobResult frontend = resumed ? *resumed : execute(clang::make_frontend_job(job_));
    if (!frontend.is_complete() || frontend.run.process_result.status == clang::kSourceErrorStatus)
      return frontend;
    if (!frontend.dependencies) return execute(job_);
    // A pragma may enable or disable a backend warning, and is not in the bitcode.
    may_hide_warnings_ |= frontend.run.has_read(clang::names_backend_warning);
    prepare_backend_job();

    std::optional<JobResult> backend = job_cache_.find(backend_job_, backend_keys_);
    if (!backend && !resumed && backend_job_.is_hermetic &&
        options_.location == ExecutionLocation::kLocalAtFirst && !read_inexact_marker()) {
      if (auto suspended = suspend(frontend)) return std::move(*suspended);
    }
    if (!backend && job_.has_backend_stage) backend = run_backend();
    if (!backend) return run_whole_job(frontend);
    if (!backend->is_complete()) return std::move(*backend);
    frontend.dependencies = cache_.get_tracker().merge(*frontend.dependencies, *backend->dependencies);
    frontend.outcome = backend->outcome;
    return frontend;
  }

 private:
  JobResult execute(const Job& job) { return inner_.execute(job, options_); }

  const std::string& get_bitcode() {
    if (!bitcode_) bitcode_ = read_file_or_throw(job_.bitcode_path);
    return *bitcode_;
  }

  // Returns the key of a marker that is remembered for the whole job's command line.
  cache::Digest make_marker_key(std::string_view purpose) const {
    return cache::KeyBuilder(purpose).add(compute_job_keys(job_).front().digest).digest();
  }

  // A job whose backend stage was once inexact has a marker, so that the stage is not tried again.
  std::optional<std::string> read_inexact_marker() const {
    return cache_.get_local_storage().read(make_marker_key("whole"));
  }

  // Where a miss needs the whole job, the frontend would run twice. That saves time only once a source is
  // being edited.
  bool is_first_compile_with_repeated_frontend() {
    auto predict_numbered_names = [](const std::string& path) {
      return clang::predict_numbered_names(read_file(path).value_or(""));
    };
    if (job_.has_backend_stage &&
        (job_.kind != HOST_COMPILE ||
         std::ranges::none_of(job_.get_paths(TypedPath::Role::kSource), predict_numbered_names)))
      return false;
    cache::Digest key = make_marker_key("seen");
    return !cache_.get_local_storage().read(key) && cache_.get_local_storage().write(key, "");
  }

  void prepare_backend_job() {
    backend_job_ = clang::make_backend_job(job_, may_hide_warnings_);
    backend_job_.is_hermetic = cache_.get_remote_client() != nullptr && job_.has_backend_stage &&
                               job_.kind == DEVICE_COMPILE &&
                               clang::is_hermetic(backend_job_.arguments, get_bitcode());
    // The server's result may come from a worker, where nobody has checked it.
    if (backend_job_.is_hermetic)
      backend_job_.key_specs.front().accepts = [this](const RunSummary& run) {
        return is_exact(run.has_output);
      };
    backend_keys_ = compute_job_keys(backend_job_);
  }

  // The frontend stage's outputs apart from its bitcode, which stays in the scratch directory.
  cache::FileScope get_checkpoint_scope() const {
    cache::FileScope scope = get_file_scope(job_);
    scope.outputs.erase(scope.outputs.begin());
    return scope;
  }

  std::optional<JobResult> suspend(const JobResult& frontend) const {
    auto captured = cache::capture_result(frontend.run.process_result, get_checkpoint_scope(), {});
    if (!captured) return std::nullopt;
    FrontendCheckpoint checkpoint;
    *checkpoint.mutable_dependencies() = *frontend.dependencies;
    *checkpoint.mutable_result() = std::move(*captured);
    checkpoint.set_may_hide_warnings(may_hide_warnings_);
    return JobResult{.outcome = cache::StepReport::SUSPENDED, .checkpoint = checkpoint.SerializeAsString()};
  }

  std::optional<JobResult> resume() {
    FrontendCheckpoint checkpoint;
    if (options_.checkpoint.empty() || !checkpoint.ParseFromString(std::string(options_.checkpoint)))
      return std::nullopt;
    auto printed = cache::restore_result(*checkpoint.mutable_result(), get_checkpoint_scope());
    if (!printed) return std::nullopt;
    may_hide_warnings_ = checkpoint.may_hide_warnings();
    return JobResult{.run = {std::move(*printed)}, .dependencies = checkpoint.dependencies()};
  }

  // Whether the backend stage gave the whole job's result. Its diagnostics would lack the source's lines.
  bool is_exact(bool has_output) {
    std::string object_path = backend_job_.get_paths(TypedPath::Role::kOutput).front();
    return !has_output && !clang::has_numbered_names(read_file_or_throw(object_path), get_bitcode());
  }

  // Returns nullopt if the whole job must run instead.
  std::optional<JobResult> run_backend() {
    auto marker = read_inexact_marker();
    may_hide_warnings_ |= marker == kWarnedMarker;
    if (marker || (job_.kind == HOST_COMPILE && clang::predict_numbered_names(get_bitcode())))
      return std::nullopt;
    JobResult backend = execute(backend_job_);
    if (!backend.is_complete()) return backend;
    if (backend.dependencies && is_exact(backend.run.has_output())) {
      store_backend_result(backend);
      return backend;
    }
    bool has_succeeded = backend.run.process_result.succeeded();
    may_hide_warnings_ |= backend.run.has_output() || !has_succeeded;
    if (has_succeeded)
      cache_.get_local_storage().write(make_marker_key("whole"),
                                       backend.run.has_output() ? kWarnedMarker : "");
    return std::nullopt;
  }

  // If the whole job read and printed only what the frontend stage did, its object follows from the bitcode
  // and the tool, and is stored under the backend stage's key.
  JobResult run_whole_job(const JobResult& frontend) {
    JobResult whole = execute(job_);
    const ProcessResult& printed = whole.run.process_result;
    if (!whole.dependencies || may_hide_warnings_ || printed.out != frontend.run.process_result.out ||
        printed.err != frontend.run.process_result.err ||
        list_read_files(whole.run) != list_read_files(frontend.run))
      return whole;
    cache::TracedRun tool_only;
    std::ranges::copy_if(whole.run.trace, std::back_inserter(tool_only.trace),
                         [](const cache::TraceEvent& event) {
                           return !contains(std::array{Access::kMissing, Access::kFound, Access::kRead,
                                                       Access::kListed, Access::kResolved, Access::kChecksum},
                                            event.access);
                         });
    // It is not the result of the backend stage's own command, so it must not be uploaded as that action's.
    backend_job_.is_hermetic = false;
    store_backend_result({.dependencies = cache_.get_tracker().collect(tool_only, get_file_scope(job_))});
    return whole;
  }

  void store_backend_result(const JobResult& result) {
    backend_job_.key_specs.front().accepts = {};
    job_cache_.store(backend_job_, backend_keys_, result, options_.location);
  }

  Executor& inner_;
  JobCache& job_cache_;
  cache::Cache& cache_;
  const Job& job_;
  const ExecutionOptions& options_;
  Job backend_job_;
  JobKeys backend_keys_;
  std::optional<std::string> bitcode_;
  bool may_hide_warnings_ = false;
};

}  // namespace

JobResult TwoStageExecutor::execute(const Job& job, const ExecutionOptions& options) {
  return job.bitcode_path.empty() ? get_inner().execute(job, options)
                                  : StagedCompile(get_inner(), get_job_cache(), job, options).run();
}

}  // namespace archmux
