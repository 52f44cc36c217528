#include "client/ipc/remote_client.h"

#include <sys/file.h>
#include <sys/socket.h>

#include <filesystem>

#include "client/ipc/daemon_socket.h"
#include "client/process/command.h"
#include "client/process/detach.h"
#include "client/process/files.h"
#include "client/process/signals.h"
#include "proto/endpoint.h"
#include "proto/framing.h"

namespace archmux {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// The helper sends a heartbeat every second.
constexpr auto kResponseTimeout = 10s;
// After a helper fails to start or respond: the time until the next attempt, and between two warnings.
constexpr time_t kBackoffSeconds = 60;
constexpr time_t kWarningIntervalSeconds = 3600;
constexpr std::string_view kSocketPrefix = "remote-";

time_t get_seconds_since_failure(const std::string& socket_path) {
  auto marker = get_lstat(socket_path + ".failed");
  return marker ? std::abs(std::time(nullptr) - marker->st_mtime) : kWarningIntervalSeconds;
}

// Whether `path` has the name and the type of a helper's socket, or of the marker of its failure.
bool is_helper_file(const std::string& path) {
  std::string_view name = get_base_name(path);
  auto info = name.starts_with(kSocketPrefix) ? get_lstat(path) : std::nullopt;
  if (!info) return false;
  std::string_view suffix =
      name.substr(std::min(name.find_first_not_of("0123456789", kSocketPrefix.size()), name.size()));
  return S_ISSOCK(info->st_mode) ? suffix == ".sock"
                                 : suffix == ".sock.failed" && S_ISREG(info->st_mode) && info->st_size == 0;
}

// Returns a connection to a new helper, which inherits the listening socket so that no client has to wait.
Fd start_helper(const std::string& socket_path, const Environment& variables) {
  Fd lock(check_syscall(open_private_file(get_parent_directory(socket_path) + "/remote.lock"),
                        "cannot lock " + socket_path));
  for (auto deadline = Clock::now() + kResponseTimeout;
       ::flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && Clock::now() < deadline;)
    wait_for_events({}, 2ms);
  if (auto connection = connect_to_socket(socket_path)) return std::move(*connection);
  std::string program = get_program_directory() + "/archmux-remote";
  check_syscall(::access(program.c_str(), X_OK), "cannot run " + program);
  ::unlink(socket_path.c_str());
  Fd listener = listen_on(socket_path);
  run_detached(
      [&] {
        ::dup2(STDOUT_FILENO, STDIN_FILENO);
        ::dup2(STDERR_FILENO, STDOUT_FILENO);
        exec_as_service({program, {program, "--serve"}, variables});
      },
      listener.get());
  auto connection = connect_to_socket(socket_path);
  if (!connection) throw std::runtime_error(connection.error());
  return std::move(*connection);
}

// Returns nullopt if the helper closes the connection, as it does at its idle timeout.
std::optional<remote::Response> exchange_messages(const Fd& connection, std::string_view request,
                                                  const std::function<void()>& heartbeat) {
  if (!send_all(connection.get(), request)) return std::nullopt;
  FrameReader reader(kMaxRemoteMessageBytes);
  std::string buffer(size_t{1} << 16, '\0');
  int silent_seconds = 0;
  for (remote::Response response;;) {
    if (reader.next(response) == FrameReader::Result::kMessage) {
      if (!response.is_heartbeat()) return response;
      if (heartbeat) heartbeat();
      continue;
    }
    wait_for_events({{connection.get(), POLLIN, 0}}, 1s);
    ssize_t count = ::recv(connection.get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return std::nullopt;
    silent_seconds = count < 0 ? silent_seconds + 1 : 0;
    if (silent_seconds >= kResponseTimeout.count())
      throw std::runtime_error("archmux-remote does not respond");
    reader.feed({buffer.data(), static_cast<size_t>(std::max<ssize_t>(count, 0))});
  }
}

}  // namespace

std::optional<RemoteClient> RemoteClient::create(const Environment& environment) {
  std::string server = to_lower_case(environment.get("ARCHMUX_REMOTE"));
  if (server.empty() || is_false_value(server)) return std::nullopt;
  Strings assignments = environment.assignments();
  std::ranges::sort(assignments);
  Environment variables;
  for (std::string& assignment : assignments) {
    if (assignment.starts_with("ARCHMUX_REMOTE")) variables.assign(std::move(assignment));
  }
  return RemoteClient(std::move(variables));
}

void RemoteClient::stop_all() try {
  remote::Request quit;
  quit.set_kind(remote::Request::QUIT);
  for (const auto& entry : std::filesystem::directory_iterator(get_parent_directory(get_user_socket()))) {
    if (!is_helper_file(entry.path())) continue;
    if (auto connection = connect_to_socket(entry.path()))
      exchange_messages(*connection, encode_frame(quit), {});
    ::unlink(entry.path().c_str());
  }
} catch (const std::runtime_error&) {
  // Without a runtime directory, no helper can be running.
  return;
}

// The name depends on the mount and network namespaces, because the helper opens the tools by path and
// connects to the server, and on the certificates, because it reads them only at startup.
std::string RemoteClient::compute_socket_path() const {
  std::string identity = ARCHMUX_VERSION + join(variables_.assignments(), "\n");
  for (const std::string& path :
       Strings{"/proc/self/ns/mnt", "/proc/self/ns/net", "/", variables_.get("ARCHMUX_REMOTE_CA"),
               variables_.get("ARCHMUX_REMOTE_CERT"), variables_.get("ARCHMUX_REMOTE_KEY")}) {
    struct stat info{};
    ::stat(path.c_str(), &info);
    identity += " " + std::to_string(info.st_ino) + " " +
                std::to_string(info.st_size != 0 && S_ISREG(info.st_mode) ? info.st_mtime : 0);
  }
  return get_parent_directory(get_user_socket()).append("/").append(kSocketPrefix) +
         std::to_string(compute_stable_hash(identity)) + ".sock";
}

remote::Response RemoteClient::send_request(remote::Request::Kind kind, remote::Task task,
                                            cache::Result result, const std::function<void()>& heartbeat) {
  remote::Request request;
  request.set_kind(kind);
  *request.mutable_task() = std::move(task);
  *request.mutable_result() = std::move(result);
  if (has_failed_ || request.ByteSizeLong() > kMaxRemoteMessageBytes) return {};
  try {
    if (socket_path_.empty()) socket_path_ = compute_socket_path();
    if (get_seconds_since_failure(socket_path_) < kBackoffSeconds)
      throw std::runtime_error("archmux-remote recently failed to start or respond");
    std::string bytes = encode_frame(request);
    auto connection = connect_to_socket(socket_path_);
    auto response = connection ? exchange_messages(*connection, bytes, heartbeat) : std::nullopt;
    if (!response) response = exchange_messages(start_helper(socket_path_, variables_), bytes, heartbeat);
    if (!response) throw std::runtime_error("archmux-remote exited without a response");
    state_ = response->state();
    ToDaemon usage;
    *usage.mutable_remote_use() = response->usage();
    if (response->usage().ByteSizeLong() != 0) notify_daemon(usage);
    return std::move(*response);
  } catch (const std::runtime_error& error) {
    record_failure(socket_path_, error.what());
    return {};
  }
}

void RemoteClient::record_failure(const std::string& socket_path, const std::string& cause) {
  has_failed_ = true;
  state_.emplace().set_error(cause);
  time_t elapsed_seconds = get_seconds_since_failure(socket_path);
  if (elapsed_seconds >= kWarningIntervalSeconds) warning_ = cause;
  if (socket_path.empty() || elapsed_seconds < kBackoffSeconds) return;
  Fd marker(open_private_file(socket_path + ".failed"));
  ::futimens(marker.get(), nullptr);
}

const remote::State& RemoteClient::get_state() {
  if (!state_) send_request(remote::Request::STATE);
  return *state_;
}

std::optional<cache::Result> RemoteClient::look_up(remote::Task task) {
  remote::Response response = send_request(remote::Request::LOOK_UP, std::move(task));
  return response.has_result() ? std::optional(std::move(*response.mutable_result())) : std::nullopt;
}

std::optional<cache::Result> RemoteClient::execute(remote::Task task,
                                                   const std::function<void()>& heartbeat) {
  remote::Response response = send_request(remote::Request::EXECUTE, std::move(task), {}, heartbeat);
  return response.has_result() ? std::optional(std::move(*response.mutable_result())) : std::nullopt;
}

void RemoteClient::store(remote::Task task, cache::Result result) {
  send_request(remote::Request::STORE, std::move(task), std::move(result));
}

void RemoteClient::print_warning() {
  std::string warning = state_ ? send_request(remote::Request::WARNING).warning() : "";
  warning += std::exchange(warning_, {});
  if (warning.empty()) return;
  print_error("warning: " + escape_unprintable(warning) +
              (state_->can_read() ? "; the shared cache is still read"
                                  : "; continuing without the remote server for now"));
}

}  // namespace archmux
