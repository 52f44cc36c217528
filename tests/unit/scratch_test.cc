#include "client/process/scratch.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <filesystem>
#include <set>

#include "client/process/files.h"

namespace archmux {
namespace {

namespace fs = std::filesystem;

TEST(ScratchDirectory, RemovesOnlyAbandonedScratchDirectories) {
  ScratchDirectory root(fs::temp_directory_path());
  fs::path parent = root.path() + "/parent";
  fs::create_directory(parent);
  if (::fork() == 0) {
    ScratchDirectory abandoned(parent);
    abandoned.clear();
    fs::create_directory_symlink(parent, abandoned.path() + "/symlink");
    ::_exit(0);
  }
  ::wait(nullptr);
  fs::path abandoned = *fs::directory_iterator(parent);
  std::string prefix = parent / ("archmux-" + std::to_string(::geteuid()) + "-");
  fs::copy(abandoned, prefix + "copied", fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  fs::create_directory_symlink(prefix + "copied", prefix + "linked");
  fs::create_directory(prefix + "backup");
  write_file(prefix + "backup/notes", "user");
  fs::last_write_time(prefix + "backup", fs::file_time_type::clock::now() - std::chrono::hours(1));
  ScratchDirectory running(parent);
  ScratchDirectory cleaner(parent);

  cleaner.remove_abandoned();

  EXPECT_EQ(std::set<fs::path>(fs::directory_iterator(parent), {}),
            (std::set<fs::path>{prefix + "copied", prefix + "linked", prefix + "backup", running.path(),
                                cleaner.path()}));
}

}  // namespace
}  // namespace archmux
