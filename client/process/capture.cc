#include "client/process/capture.h"

#include <fcntl.h>
#include <pty.h>

#include <array>

#include "client/process/files.h"

namespace archmux {

OutputCapture::OutputCapture(Fd read_end, Fd write_end)
    : read_end_(std::move(read_end)), write_end_(std::move(write_end)) {
  ::fcntl(read_end_.get(), F_SETFL, O_NONBLOCK);
}

OutputCapture OutputCapture::create_pipe() {
  Pipe created;
  return {std::move(created.read_end), std::move(created.write_end)};
}

OutputCapture OutputCapture::create_mirror(int stream) {
  winsize size{};
  termios modes{};
  if (::tcgetattr(stream, &modes) != 0) return create_pipe();
  ::ioctl(stream, TIOCGWINSZ, &size);
  // Raw mode, because `stream` itself converts newlines to CRLF when the output is printed.
  ::cfmakeraw(&modes);
  int master = -1;
  int slave = -1;
  if (::openpty(&master, &slave, nullptr, &modes, &size) != 0) return create_pipe();
  for (int descriptor : {master, slave}) ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);
  return {Fd(master), Fd(slave)};
}

void OutputCapture::drain(std::string& text, size_t limit) {
  for (std::array<char, 16384> buffer; read_end_ && text.size() < limit;) {
    ssize_t count = ::read(read_end_.get(), buffer.data(), std::min(buffer.size(), limit - text.size()));
    if (count < 0 && errno == EAGAIN) return;
    if (count <= 0) return read_end_.reset();
    text.append(buffer.data(), count);
  }
}

}  // namespace archmux
