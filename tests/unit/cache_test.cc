#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <filesystem>
#include <fstream>

#include "client/launcher/command_cache.h"
#include "client/process/files.h"
#include "client/process/scratch.h"
#include "client/trace/dependency_collector.h"
#include "client/trace/validation.h"
#include "proto/base/shell.h"
#include "toolchains/nvcc/host_unit.h"

namespace archmux::cache {
namespace {

namespace fs = std::filesystem;

TEST(LocalStorage, RefusesEveryTruncationAndFlip) {
  ScratchDirectory directory(fs::temp_directory_path());
  LocalStorage store(directory.path(), INT64_MAX);
  ASSERT_TRUE(store.open());
  Digest key = KeyBuilder("test").digest();
  std::string path = store.get_directory() + "/" + to_hex(key).insert(2, "/");
  ASSERT_TRUE(store.write(key, "contents"));
  ASSERT_EQ(store.read(key), "contents");
  std::string whole = read_file_or_throw(path);
  for (size_t at = 0; at < whole.size(); ++at) {
    std::string flipped = whole;
    flipped[at] ^= 1;
    for (const std::string& damaged : {whole.substr(0, at), flipped}) {
      write_file(path, damaged);
      EXPECT_FALSE(store.read(key));
      EXPECT_FALSE(fs::exists(path));
    }
  }
}

TEST(LocalStorage, NeitherWritesNorRemovesThroughASymlink) {
  ScratchDirectory directory(fs::temp_directory_path());
  LocalStorage store(directory.path(), INT64_MAX);
  ASSERT_TRUE(store.open());
  Digest key = KeyBuilder("test").digest();
  std::string user_file = directory.path() + "/" + to_hex(key).substr(2);
  write_file(user_file, "user");
  fs::create_directory_symlink(directory.path(), store.get_directory() + "/" + to_hex(key).substr(0, 2));
  EXPECT_FALSE(store.read(key));
  EXPECT_FALSE(store.write(key, "contents"));
  EXPECT_EQ(read_file(user_file), "user");
}

TEST(KeyBuilder, TellsWhereItsPartsEnd) {
  EXPECT_NE(KeyBuilder("").add("ab").add("c").digest(), KeyBuilder("").add("a").add("bc").digest());
}

std::string random_path() {
  return join(
      *rc::gen::resize(
          3, rc::gen::nonEmpty(rc::gen::container<Strings>(rc::gen::element<std::string>("a", "b", "c")))),
      "/");
}

void change_at_random(const std::string& top) {
  fs::path path = top + "/" + random_path();
  std::error_code impossible;
  int kind = *rc::gen::inRange(0, 5);
  if (kind != 0) fs::remove_all(path, impossible);
  fs::create_directories(kind == 1 ? path : path.parent_path(), impossible);
  if (kind == 2) fs::create_symlink(top + "/" + random_path(), path, impossible);
  if (kind == 0 || kind == 3) std::ofstream(path) << *rc::gen::inRange(0, 3);
}

// What the kernel says is the oracle.
RC_GTEST_PROP(Dependencies, NeverHoldOnceALookupWouldGoOtherwise, ()) {
  ScratchDirectory directory(fs::temp_directory_path());
  LocalStorage store(directory.path(), INT64_MAX);
  FileDigests digests(
      {[&](auto& key) { return store.read(key); }, [&](auto& key, auto& value) { store.write(key, value); }});
  Environment environment;
  for (int count = 0; count < 8; ++count) change_at_random(directory.path());
  std::string path = directory.path() + "/" + random_path() + *rc::gen::element<std::string>("", "/../a");
  auto seen = [&] {
    struct stat info{};
    return ::stat(path.c_str(), &info) != 0 ? "" : get_real_path(path) + read_file(path).value_or("/");
  };
  std::string before = seen();
  DependencyCollector collector(digests, environment);
  RC_ASSERT((collector.look_up(path) != nullptr) == !before.empty());
  Dependencies dependencies = *collector.take_dependencies();
  RC_ASSERT(validate_dependencies(dependencies, environment, digests).changes.empty());
  for (int count = 0; count < 4; ++count) {
    change_at_random(directory.path());
    RC_ASSERT(seen() == before || !validate_dependencies(dependencies, environment, digests).changes.empty());
  }
}

TEST(HostUnit, LeavesOutOnlyWhatGccCannotShow) {
  auto unit = [](const std::string& body, int line, const std::string& file = "k.cu") {
    return "# 1 \"" + file + "\"\nvoid k();\n#if 0\n" + body + "\n#endif\n# " + std::to_string(line) +
           "\nint v;\n";
  };
  EXPECT_EQ(nvcc::normalize_host_source(unit("a;", 2), false),
            nvcc::normalize_host_source(unit("b;\n#if 0\n#endif\nc;", 9), false));
  EXPECT_EQ(nvcc::normalize_host_source(unit("a;", 2), true),
            nvcc::normalize_host_source(unit("b;\nc;", 2), true));
  EXPECT_NE(nvcc::normalize_host_source(unit("a;", 2), true),
            nvcc::normalize_host_source(unit("a;", 9), true));
  EXPECT_NE(nvcc::normalize_host_source(unit("a;", 2), false),
            nvcc::normalize_host_source(unit("a;", 2, "j.cu"), false));
  for (const char* unknown : {"#else", "#if 1", "R\"(", "a; \\", "/* b"})
    EXPECT_FALSE(nvcc::normalize_host_source(unit(unknown, 2), false)) << unknown;
}

TEST(Shell, NamesTheVariablesThatItExpands) {
  EXPECT_EQ(find_expanded_variables(*split_shell_words("\"$A/x\" -DV=\"${B}c\" '$C'")), (Strings{"A", "B"}));
  for (const char* command : {"a \"`date`\"", "a \"$(date)\"", "a $$", "a $RANDOM"})
    EXPECT_FALSE(find_expanded_variables(*split_shell_words(command))) << command;
}

TEST(SharedResult, NamesOnlyTheCommandsOwnOutputs) {
  Settings settings;
  Cache cache(settings, {});
  Command call{"gcc", {"gcc", "-MD", "-MT", "out/k.c.o", "-c", "src/k.c", "k.s", "-o", "out/k.c.o"}, {}};
  CommandCache command(cache, call, settings);
  for (const char* path : {"out/k.c.o", "./out/k.c.d", "out/k.c.o.d", "k.d"})
    EXPECT_TRUE(command.may_write({path})) << path;
  for (const char* path : {"src/k.c", "./k.s", "out/other.o", "out/k.c.sh", "../k.d", "/etc/k.d"})
    EXPECT_FALSE(command.may_write({path})) << path;
}

}  // namespace
}  // namespace archmux::cache
