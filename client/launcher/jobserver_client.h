// Holds this launcher's tokens from the build's jobserver. They are released on every exit path: if the
// launcher is killed, a watchdog process releases them.
#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>

#include "client/launcher/build.h"
#include "proto/base/fd.h"

namespace archmux {

class JobserverClient {
 public:
  // The first `implicit_slots` need no token: one is the build tool's implicit token, and --threads adds
  // more.
  JobserverClient(const Build& build, unsigned implicit_slots);
  JobserverClient(const JobserverClient&) = delete;
  JobserverClient& operator=(const JobserverClient&) = delete;
  ~JobserverClient();

  // Acquires or releases tokens, without blocking, until they cover `slots`. Returns the number of covered
  // slots, which equals `slots` if there is no jobserver.
  unsigned cover_slots(unsigned slots);

  // The descriptor is readable while a token is available.
  int get_descriptor() const { return jobserver_.get(); }
  bool has_available_token() const;

 private:
  // Lives in memory that is shared with the watchdog.
  struct HeldTokens {
    std::atomic<size_t> count;
    std::array<char, 4000> bytes;
  };

  bool try_acquire_token();
  void release_tokens_above(size_t count);
  void start_watchdog();

  Fd jobserver_;
  unsigned implicit_slots_;
  HeldTokens* held_ = nullptr;
  pid_t watchdog_pid_ = 0;
};

}  // namespace archmux
