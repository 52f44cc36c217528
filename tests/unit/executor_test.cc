#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <filesystem>
#include <list>

#include "client/cache/in_flight_lock.h"
#include "client/executor/wrapping_executors.h"
#include "client/process/files.h"
#include "client/process/scratch.h"
#include "tests/unit/fake_executor.h"

namespace archmux {
namespace {

using Entries = std::map<cache::Digest, std::string>;

class MemoryStorage final : public cache::Storage {
 public:
  explicit MemoryStorage(Entries& entries) : entries_(entries) {}

 private:
  std::optional<std::string> get(const cache::Digest& key) override {
    return entries_.contains(key) ? std::optional(entries_[key]) : std::nullopt;
  }

  bool put(const cache::Digest& key, std::string entry) override {
    entries_[key] = std::move(entry);
    return true;
  }

  Entries& entries_;
};

// The tool prints its input's path, and writes that path, the input and a header to its output.
class CachingExecutorTest : public testing::Test {
 protected:
  CachingExecutorTest() {
    write_file(header_path, "header");
    open_empty_local_cache();
  }

  void open_empty_local_cache() {
    Settings settings{.cache_directory = make_directory()};
    cache = std::make_unique<cache::Cache>(settings, Environment(),
                                           std::make_unique<MemoryStorage>(shared_entries));
    ASSERT_TRUE(cache->get_local_storage().open());
  }

  std::string make_directory() {
    return directories.emplace_back(std::filesystem::temp_directory_path()).path();
  }

  Job make_job(const std::string& input) {
    std::string scratch = make_directory();
    write_file(scratch + "/in", input);
    return {.kind = DEVICE_COMPILE,
            .scratch_directory = scratch,
            .paths = {{TypedPath::Role::kScratchInput, scratch + "/in"},
                      {TypedPath::Role::kOutput, scratch + "/out"}},
            .key_parts = {"tool", scratch + "/in"},
            .key_specs = {{PathMapper({scratch})}}};
  }

  std::string compute_output(const Job& job) const {
    return job.paths[0].path + read_file_or_throw(job.paths[0].path) + read_file_or_throw(header_path);
  }

  // Checks that a complete result is what the tool gives, and returns its outcome.
  cache::StepReport::Outcome execute(const Job& job) {
    auto run_tool = [&](auto&, auto&) {
      write_file(job.paths[1].path, compute_output(job));
      cache::DependencyCollector collector = cache->get_tracker().make_collector();
      collector.look_up(header_path);
      return JobResult{.run = {{.status = tool_status, .err = job.paths[0].path}},
                       .dependencies = collector.take_dependencies()};
    };
    CachingExecutor executor(std::make_unique<FakeExecutor>(run_tool),
                             std::make_shared<JobCache>(ExecutorConfig{.cache = cache.get()}));
    JobResult result = executor.execute(job, {});
    if (!result.is_complete()) return result.outcome;
    EXPECT_EQ(read_file(job.paths[1].path), compute_output(job));
    EXPECT_EQ(result.run.process_result.err, job.paths[0].path);
    return result.outcome;
  }

  std::list<ScratchDirectory> directories;
  std::string header_path = make_directory() + "/header.h";
  Entries shared_entries;
  std::unique_ptr<cache::Cache> cache;
  int tool_status = 0;
};

TEST_F(CachingExecutorTest, HitsInAnotherScratchDirectoryUntilAnInputChanges) {
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::RAN);
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::CACHED);
  EXPECT_EQ(execute(make_job("b")), cache::StepReport::RAN);
  write_file(header_path, "changed");
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::RAN);
  write_file(header_path, "header");
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::CACHED);
  auto counts = cache->get_statistics().read();
  EXPECT_EQ(std::pair(counts["hits.device-compile"], counts["misses.device-compile"]), std::pair(2L, 3L));
}

TEST_F(CachingExecutorTest, StoresNeitherAFailureNorABinaryOutputWithAScratchPath) {
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_EQ(execute(make_job({"\0", 1})), cache::StepReport::RAN);
  tool_status = 1;
  for (int attempt = 0; attempt < 2; ++attempt) EXPECT_EQ(execute(make_job("a")), cache::StepReport::RAN);
}

TEST_F(CachingExecutorTest, StoresUnderTheFirstKeyThatAcceptsTheRun) {
  auto make_job_with_loose_key = [&](const std::string& input) {
    Job job = make_job(input);
    KeySpec loose{job.key_specs[0].path_mapper, [](auto) { return std::optional<std::string>("same"); },
                  [](const RunSummary& run) { return !run.has_output; }};
    job.key_specs.insert(job.key_specs.begin(), loose);
    return job;
  };
  EXPECT_EQ(execute(make_job_with_loose_key("a")), cache::StepReport::RAN);
  EXPECT_EQ(execute(make_job_with_loose_key("b")), cache::StepReport::RAN);
  EXPECT_EQ(execute(make_job_with_loose_key("a")), cache::StepReport::CACHED);
}

TEST_F(CachingExecutorTest, CopiesASharedResultToTheLocalTier) {
  execute(make_job("a"));
  open_empty_local_cache();
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::CACHED);
  shared_entries.clear();
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::CACHED);
}

TEST_F(CachingExecutorTest, TreatsADamagedOrOutdatedSharedResultAsAMiss) {
  execute(make_job("a"));
  open_empty_local_cache();
  write_file(header_path, "changed");
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::RAN);
  open_empty_local_cache();
  for (auto& [key, entry] : shared_entries) entry.back() ^= 1;
  EXPECT_EQ(execute(make_job("a")), cache::StepReport::RAN);
}

TEST_F(CachingExecutorTest, IsBusyWhileTheSameJobRunsElsewhere) {
  Job job = make_job("a");
  cache::InFlightLock lock(cache->get_local_storage().get_lock_path(compute_job_keys(job).back().digest));
  EXPECT_EQ(execute(job), cache::StepReport::BUSY);
  EXPECT_EQ(execute(make_job("b")), cache::StepReport::RAN);
}

RC_GTEST_PROP(PathMapper, RestoresAnyText, ()) {
  PathMapper mapper({"/t/1/", "/t", "k.ii"});
  std::string text = join(
      *rc::gen::container<Strings>(rc::gen::element<std::string>("/t", "/1/", "k.ii", "0", "1", ";")), "");
  RC_ASSERT(!mapper.contains_path(mapper.map(text)));
  RC_ASSERT(mapper.unmap(mapper.map(text)) == text);
}

TEST(PathMapper, MapsAPrefixByTheLongestDirectory) {
  PathMapper mapper;
  mapper.add("/src", "<src>");
  mapper.add("/src/build", "<build>");
  EXPECT_EQ(mapper.map_prefix("/src/build/k.o"), "<build>/k.o");
  EXPECT_EQ(mapper.map_prefix("/src/builder/src"), "<src>/builder/src");
  EXPECT_EQ(mapper.map_prefix("/src2/k.c"), "/src2/k.c");
  EXPECT_EQ(mapper.unmap_prefix("<build>/k.o"), "/src/build/k.o");
}

}  // namespace
}  // namespace archmux
