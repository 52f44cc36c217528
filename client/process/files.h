// Reads and writes files and descriptors.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "client/process/file_status.h"
#include "client/process/paths.h"
#include "proto/base/fd.h"
#include "proto/base/read_file.h"

namespace archmux {

// These two throw a std::system_error that names `path`.
std::string read_file_or_throw(const std::string& path);
void write_file(const std::string& path, std::string_view contents, mode_t mode = DEFFILEMODE);
// Calls `write` to create `temporary`, and renames that to `path`. On failure, removes it and throws.
void replace_via_temporary(const std::string& temporary, const std::string& path,
                           const std::function<void()>& write);

// Like rename, but avoids ext4's flush of the new file, which takes longer than a cache hit.
bool replace_file(const std::string& from, const std::string& to);

// Returns the result of one read of up to `max_size` bytes from `file`, or an empty string on an error.
std::string read_chunk(const Fd& file, size_t max_size);
// Returns false on a write error, such as a closed pipe or a full disk.
bool write_all(int fd, std::string_view bytes);
// Prints `archmux: MESSAGE` on standard error.
void print_error(std::string_view message);

// A read-only memory mapping of a file. The constructor throws a std::system_error that names `path`.
class MappedFile {
 public:
  explicit MappedFile(const std::string& path);
  MappedFile(MappedFile&& other) noexcept : text_(std::exchange(other.text_, {})) {}
  ~MappedFile();

  std::string_view text() const { return text_; }

 private:
  std::string_view text_;
};

struct Pipe {
  Pipe();
  Fd read_end;
  Fd write_end;
};

}  // namespace archmux
