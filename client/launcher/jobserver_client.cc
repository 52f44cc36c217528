#include "client/launcher/jobserver_client.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "client/process/files.h"
#include "proto/base/process_info.h"

namespace archmux {
namespace {

constexpr std::string_view kFifoPrefix = "fifo:";

// Reopening `path` allows O_NONBLOCK without changing the flags of the build's own descriptor.
Fd open_fifo(const std::string& path) {
  struct stat info{};
  bool is_fifo = ::stat(path.c_str(), &info) == 0 && S_ISFIFO(info.st_mode);
  return is_fifo ? Fd(::open(path.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC)) : Fd();
}

// Returns the target of the /proc symlink `get_descriptor` if it is a pipe that was opened with `access`, or
// "".
std::string read_pipe_name(const std::string& descriptor, mode_t access) {
  std::array<char, 64> target{};
  auto symlink_status = get_lstat(descriptor);
  if (!symlink_status || (symlink_status->st_mode & (S_IRUSR | S_IWUSR)) != access) return "";
  if (::readlink(descriptor.c_str(), target.data(), target.size() - 1) < 0) return "";
  return std::string_view(target.data()).starts_with("pipe:") ? target.data() : "";
}

// make 4.3 closes the two descriptors for most recipes, so their numbers may refer to other files. This opens
// make's own descriptors, and only if they are the two ends of one pipe.
Fd open_jobserver(const Build& build) {
  if (build.jobserver.starts_with(kFifoPrefix)) return open_fifo(build.jobserver.substr(kFifoPrefix.size()));
  auto descriptors = split(build.jobserver, ',');
  if (descriptors.size() != 2) return {};
  auto path = [&](size_t end) {
    return "/proc/" + (build.make != 0 ? std::to_string(build.make) : "self") + "/fd/" +
           std::to_string(parse_leading_number(descriptors[end]).value_or(-1));
  };
  std::string pipe = read_pipe_name(path(0), S_IRUSR);
  return !pipe.empty() && pipe == read_pipe_name(path(1), S_IWUSR) ? open_fifo(path(0)) : Fd();
}

}  // namespace

JobserverClient::JobserverClient(const Build& build, unsigned implicit_slots)
    : jobserver_(open_jobserver(build)), implicit_slots_(implicit_slots) {}

JobserverClient::~JobserverClient() {
  if (held_ == nullptr) return;
  release_tokens_above(0);
  ::munmap(held_, sizeof *held_);
  if (watchdog_pid_ <= 0) return;
  ::kill(watchdog_pid_, SIGKILL);
  ::waitpid(watchdog_pid_, nullptr, 0);
}

unsigned JobserverClient::cover_slots(unsigned slots) {
  if (!jobserver_) return slots;
  size_t needed = slots - std::min(slots, implicit_slots_);
  if (held_ == nullptr && needed == 0) return slots;
  if (held_ == nullptr) start_watchdog();
  release_tokens_above(needed);
  while (held_->count < needed && try_acquire_token()) {
  }
  return slots - (needed - held_->count);
}

bool JobserverClient::has_available_token() const {
  pollfd readable{jobserver_.get(), POLLIN, 0};
  return ::poll(&readable, 1, 0) > 0;
}

bool JobserverClient::try_acquire_token() {
  if (held_->count == held_->bytes.size() || ::read(jobserver_.get(), &held_->bytes[held_->count], 1) != 1)
    return false;
  ++held_->count;
  return true;
}

void JobserverClient::release_tokens_above(size_t count) {
  while (held_->count > count) write_all(jobserver_.get(), {&held_->bytes[--held_->count], 1});
}

void JobserverClient::start_watchdog() {
  void* shared =
      ::mmap(nullptr, sizeof(HeldTokens), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  check_syscall(shared == MAP_FAILED ? -1 : 0, "cannot share memory");
  held_ = new (shared) HeldTokens();
  pid_t launcher_pid = ::getpid();
  watchdog_pid_ = check_syscall(::fork(), "cannot start a process");
  // The watchdog must survive a signal to the launcher's process group.
  ::setpgid(watchdog_pid_, watchdog_pid_);
  if (watchdog_pid_ != 0) return;
  sigset_t all{};
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, nullptr);
  ::prctl(PR_SET_NAME, kTokenWatchdogName);
  ::prctl(PR_SET_PDEATHSIG, SIGUSR2);
  while (::getppid() == launcher_pid) ::sigwaitinfo(&all, nullptr);
  release_tokens_above(0);
  ::_exit(0);
}

}  // namespace archmux
