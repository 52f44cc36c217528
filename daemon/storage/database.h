// One SQLite file in the state directory, with one table. No error in the file stops the daemon.
#pragma once

#include <cstdint>
#include <functional>
#include <future>
#include <initializer_list>
#include <memory>
#include <string>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace archmux {

class Database {
 public:
  struct Blob {
    std::string_view bytes;
  };
  using Value = std::variant<int64_t, std::string, Blob>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    int64_t get_integer(int column) const;
    std::string get_text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  // A corrupt file at `path` is renamed and recreated. If the file is unusable, or its format is later than
  // `format`, it is not modified, and the table is kept in memory. Both cases are logged. `table` is the
  // table's name and columns, and `upgrade` the statement that converts from the previous format.
  Database(std::string path, int format, std::string table, std::string upgrade = "");
  ~Database();

  // Executes `sql` with the parameters `values`, and calls `on_row` for each result. Throws on failure.
  void execute(const std::string& sql, std::initializer_list<Value> values = {},
               const std::function<void(const Row&)>& on_row = {});
  // Like `execute`, for use outside a transaction. If the file is corrupt, recovers and returns early.
  void query(const std::string& sql, std::initializer_list<Value> values,
             const std::function<void(const Row&)>& on_row);
  // Calls `writes` in a transaction. If that fails, logs the error and returns false.
  bool run_transaction(const std::function<void()>& writes);

 private:
  void open(const std::string& path);
  void recover(const std::exception& error);
  void start_checkpoint();

  std::string path_;
  int format_;
  std::string table_;
  std::string upgrade_;
  std::future<void> checkpoint_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

}  // namespace archmux
