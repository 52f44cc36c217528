#include "client/launcher/log.h"

#include <fcntl.h>

#include <array>
#include <cstring>
#include <ctime>

#include "client/process/files.h"
#include "proto/names.h"

namespace archmux {
namespace {

std::string format_current_time() {
  std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace

void log_request(const std::string& path, const Command& command, const Finished& outcome, int status,
                 std::chrono::milliseconds duration) {
  Strings fields{format_current_time()};
  fields.emplace_back(outcome.cached() ? "outcome=cached"
                      : outcome.unsplit() == NO_REASON
                          ? "outcome=expanded"
                          : "outcome=passed-through reason=" + get_public_name(outcome.unsplit()));
  fields.push_back("status=" + std::to_string(status));
  fields.push_back("ms=" + std::to_string(duration.count()));
  Strings early_host(outcome.bound_late(), "bound");
  for (int reason : outcome.plain_order()) early_host.push_back(get_public_name(static_cast<Reason>(reason)));
  if (!early_host.empty()) fields.push_back("early-host=" + join(early_host, ","));
  if (outcome.module_id() != Finished::NOT_SPECULATED)
    fields.push_back("module-id=" + get_public_name(outcome.module_id()));
  if (outcome.uncached() != NO_REASON) fields.push_back("uncached=" + get_public_name(outcome.uncached()));
  if (outcome.verified()) fields.emplace_back(outcome.differed() ? "verify=differed" : "verify=same");
  if (outcome.unverified()) fields.emplace_back("verify=skipped");
  fields.push_back("command=" + escape_unprintable(join(command.argv, " ")));

  // One appending write, so that lines of parallel compiles never mix.
  Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, DEFFILEMODE));
  if (!file || !write_all(file.get(), join(fields, " ") + "\n")) {
    print_error("cannot write to ARCHMUX_LOG, " + escape_unprintable(path) + ": " + std::strerror(errno));
  }
}

}  // namespace archmux
