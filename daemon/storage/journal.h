// The steps of past commands, with their sources' paths, for `archmuxctl slow` and `trace`.
// A row is a whole command, so a report reads few rows and the daemon parses none.
#pragma once

#include <sys/types.h>

#include <vector>

#include "daemon/storage/database.h"
#include "daemon/storage/history.h"
#include "proto/control.pb.h"

namespace archmux {

class Journal {
 public:
  // Above `capacity` bytes, the oldest records of the users who have the most are evicted.
  explicit Journal(const std::string& path, int64_t capacity = int64_t{32} << 20);

  void add(const History::Subject& subject, uint64_t build, control::Record record);
  void save();
  void read(uid_t user, unsigned builds_ago, control::Records& records);

 private:
  struct Row {
    int64_t user;
    int64_t build;
    int64_t subject;
    control::Record record;
  };

  void copy_earlier_measurements(Row& row);
  void evict_records();

  Database database_;
  int64_t capacity_;
  int64_t bytes_since_eviction_ = capacity_;  // Initially full, so that the first save evicts.
  std::vector<Row> unsaved_;
};

}  // namespace archmux
