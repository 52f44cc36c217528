#include "client/launcher/piped_input.h"

#include <sys/ioctl.h>
#include <sys/prctl.h>

#include <array>

#include "client/process/files.h"
#include "client/process/signals.h"
#include "toolchains/gnu/arguments.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;

// A compiler reads its whole source before it does any work. Another command may stream, or not read at all.
constexpr auto kSourceTimeout = 60s;
constexpr auto kStreamTimeout = 1s;
constexpr auto kPollInterval = 20ms;

bool is_half_full(int pipe) {
  int byte_count = 0;
  return ::ioctl(pipe, FIONREAD, &byte_count) == 0 && 2 * byte_count >= ::fcntl(pipe, F_GETPIPE_SZ);
}

bool is_closed_by_writer(int pipe) {
  pollfd hangup{pipe, 0, 0};
  return ::poll(&hangup, 1, 0) > 0;
}

// Copies standard input to standard output, which is non-blocking, until either is closed.
void relay_input() {
  // Above this size the writer blocks again, so that endless input cannot exhaust the memory.
  constexpr size_t kMaxBufferSize = size_t{256} << 20;
  std::string buffer;
  size_t written_size = 0;
  std::array<char, 65536> chunk{};
  for (bool is_input_open = true; is_input_open || !buffer.empty();) {
    bool may_read = is_input_open && buffer.size() < kMaxBufferSize;
    std::array<pollfd, 2> events{{{may_read ? STDIN_FILENO : -1, POLLIN, 0},
                                  {STDOUT_FILENO, static_cast<short>(buffer.empty() ? 0 : POLLOUT), 0}}};
    if (::poll(events.data(), events.size(), -1) < 0) continue;
    if ((events[1].revents & POLLERR) != 0) return;
    if (events[0].revents != 0) {
      ssize_t size = ::read(STDIN_FILENO, chunk.data(), chunk.size());
      if (size > 0) buffer.append(chunk.data(), size);
      is_input_open = size > 0 || (size < 0 && errno == EAGAIN);
    }
    written_size += std::max<ssize_t>(
        ::write(STDOUT_FILENO, buffer.data() + written_size, buffer.size() - written_size), 0);
    if (written_size == buffer.size()) buffer.erase(0, std::exchange(written_size, 0));
  }
}

void start_relay() {
  Pipe pipe;
  ::fcntl(pipe.write_end.get(), F_SETFL, O_NONBLOCK);
  pid_t launcher_pid = ::getpid();
  if (check_syscall(::fork(), "cannot start a process") != 0) {
    ::dup2(pipe.read_end.get(), STDIN_FILENO);
    return;
  }
  ::prctl(PR_SET_NAME, "input-relay");
  ::dup2(pipe.write_end.get(), STDOUT_FILENO);
  ::closefrom(STDERR_FILENO);
  try {
    relay_input();
  } catch (const std::bad_alloc&) {
    // The command must not treat truncated input as complete.
    ::kill(launcher_pid, SIGKILL);
  }
  ::_exit(0);
}

}  // namespace

void wait_for_piped_input(const Command& command) try {
  struct stat input{};
  if (!names_standard_input(command.args()) || ::fstat(STDIN_FILENO, &input) != 0 || !S_ISFIFO(input.st_mode))
    return;
  Fd pipe(check_syscall(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "cannot duplicate standard input"));
  auto deadline = std::chrono::steady_clock::now() +
                  (allows_piped_source(command.args()) ? kSourceTimeout : kStreamTimeout);
  bool has_relay = false;
  while (!is_closed_by_writer(pipe.get()) && std::chrono::steady_clock::now() < deadline) {
    if (!has_relay && is_half_full(pipe.get())) {
      start_relay();
      has_relay = true;
    }
    wait_for_events({{pipe.get(), 0, 0}}, kPollInterval);
  }
} catch (const std::system_error&) {
  // No input has been consumed, and a blocked writer releases its slot after the idle timeout.
  return;
}

}  // namespace archmux
