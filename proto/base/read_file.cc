#include "proto/base/read_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/base/fd.h"

namespace archmux {

std::optional<std::string> read_file(const std::string& path) {
  struct stat info{};
  if (::stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  // Files in /proc report no size.
  std::string contents(std::max<size_t>(info.st_size + 1, 1024), '\0');
  for (size_t size = 0;;) {
    ssize_t count = ::read(file.get(), contents.data() + size, contents.size() - size);
    if (count < 0) return std::nullopt;
    size += count;
    if (count == 0) {
      contents.resize(size);
      return contents;
    }
    if (size == contents.size()) contents.resize(2 * size);
  }
}

}  // namespace archmux
