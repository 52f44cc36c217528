// Persistent counters. They are written to SQLite as increments, so daemons that share a state directory do
// not overwrite each other's counts.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "daemon/storage/database.h"
#include "proto/wire.pb.h"

namespace archmux {

class Counters {
 public:
  using Values = std::map<std::string, uint64_t>;

  explicit Counters(const std::string& path);

  void add(const std::string& name, uint64_t amount = 1);
  void add(const RemoteUse& use);
  void add(const Finished& message);
  // Writes the increments since the previous save. After a failure they are retained for the next one.
  void save();
  Values read();
  void reset();

 private:
  Database database_;
  Values unsaved_;
};

}  // namespace archmux
