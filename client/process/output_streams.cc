#include "client/process/output_streams.h"

#include <poll.h>

#include <chrono>
#include <climits>
#include <thread>

#include "client/process/files.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

bool is_output_lost = false;

bool set_lock(int stream, short type) {
  struct flock lock{.l_type = type};
  return ::fcntl(stream, F_SETLK, &lock) == 0;
}

// Times out once the pipe has been writable for 1 s, since the lock's holder must then be stopped.
void lock_pipe(int stream) {
  constexpr auto kRetryInterval = 5ms;
  for (auto idle_time = 0ms;
       idle_time < 1s && !set_lock(stream, F_WRLCK) && (errno == EAGAIN || errno == EACCES);) {
    pollfd writable{stream, POLLOUT, 0};
    idle_time = ::poll(&writable, 1, 0) > 0 ? idle_time + kRetryInterval : 0ms;
    std::this_thread::sleep_for(kRetryInterval);
  }
}

// A write to a pipe is atomic only up to PIPE_BUF bytes, so each holds whole lines up to that size.
bool write_lines(int stream, std::string_view text) {
  while (!text.empty()) {
    size_t newline = text.size() > PIPE_BUF ? text.rfind('\n', PIPE_BUF - 1) : text.size();
    if (newline == std::string_view::npos) newline = text.find('\n');
    std::string_view lines = text.substr(0, std::min(newline, text.size() - 1) + 1);
    if (!write_all(stream, lines)) return false;
    text.remove_prefix(lines.size());
  }
  return true;
}

bool write_stream(int stream, std::string_view text) {
  struct stat info{};
  if (text.empty() || ::fstat(stream, &info) != 0 || (!S_ISFIFO(info.st_mode) && !S_ISSOCK(info.st_mode)))
    return write_all(stream, text);
  lock_pipe(stream);
  bool is_written = write_lines(stream, text);
  set_lock(stream, F_UNLCK);
  return is_written;
}

}  // namespace

void print_output(std::string_view out, std::string_view err) {
  is_output_lost |= !write_stream(STDOUT_FILENO, out);
  is_output_lost |= !write_stream(STDERR_FILENO, err);
}

bool has_lost_output() { return is_output_lost; }

}  // namespace archmux
