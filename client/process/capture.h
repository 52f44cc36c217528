#pragma once

#include <string>

#include "proto/base/fd.h"

namespace archmux {

// Collects what a child writes to one of its streams.
class OutputCapture {
 public:
  static OutputCapture create_pipe();
  // Uses a pseudoterminal if `stream` is a terminal, so that the child still prints in colour; else a pipe.
  static OutputCapture create_mirror(int stream);

  int read_end() const { return read_end_.get(); }
  int write_end() const { return write_end_.get(); }
  void close_write_end() { write_end_.reset(); }

  // Appends the available bytes to `text` until its size is `limit`. Does not block.
  void drain(std::string& text, size_t limit);

 private:
  OutputCapture(Fd read_end, Fd write_end);

  Fd read_end_;
  Fd write_end_;
};

}  // namespace archmux
