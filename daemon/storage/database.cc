#include "daemon/storage/database.h"

#include <spdlog/spdlog.h>
#include <sqlite3.h>

#include <cstdio>
#include <stdexcept>

namespace archmux {
namespace {

constexpr int kBusyTimeoutMs = 200;
// The previous daemon may still be closing the file.
constexpr int kOpenTimeoutMs = 2000;
constexpr int kCheckpointPages = 1000;

struct CorruptionError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

[[noreturn]] void throw_sqlite_error(sqlite3* connection) {
  int code = sqlite3_errcode(connection);
  // The statements are valid, so SQLITE_ERROR means that the schema has changed.
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_ERROR)
    throw CorruptionError(sqlite3_errmsg(connection));
  throw std::runtime_error(sqlite3_errmsg(connection));
}

}  // namespace

int64_t Database::Row::get_integer(int column) const { return sqlite3_column_int64(statement_, column); }

std::string Database::Row::get_text(int column) const {
  const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return bytes != nullptr ? std::string(bytes, sqlite3_column_bytes(statement_, column)) : "";
}

Database::Database(std::string path, int format, std::string table, std::string upgrade)
    : path_(std::move(path)),
      format_(format),
      table_(std::move(table)),
      upgrade_(std::move(upgrade)),
      connection_(nullptr, sqlite3_close) {
  try {
    open(path_);
  } catch (const std::runtime_error& error) {
    recover(error);
  }
}

Database::~Database() {
  checkpoint_ = {};
  sqlite3_exec(connection_.get(), "PRAGMA synchronous = NORMAL", nullptr, nullptr, nullptr);
}

void Database::open(const std::string& path) {
  sqlite3* connection = nullptr;
  int result = sqlite3_open(path.c_str(), &connection);
  connection_.reset(connection);
  if (result != SQLITE_OK) throw_sqlite_error(connection);
  sqlite3_busy_timeout(connection, kOpenTimeoutMs);
  int64_t format = 0;
  execute("PRAGMA user_version", {}, [&](const Row& row) { format = row.get_integer(0); });
  if (format > format_) throw std::runtime_error("a later version of archmux wrote it");
  execute("PRAGMA quick_check(1)", {}, [](const Row& row) {
    if (row.get_text(0) != "ok") throw CorruptionError("it fails PRAGMA quick_check");
  });
  execute("PRAGMA journal_mode = WAL");
  // Writes happen on the scheduling thread, so only checkpoints, which have their own thread, wait for the
  // disk.
  execute("PRAGMA synchronous = OFF");
  sqlite3_wal_hook(
      connection,
      [](void* self, sqlite3*, const char*, int pages) {
        if (pages >= kCheckpointPages) static_cast<Database*>(self)->start_checkpoint();
        return SQLITE_OK;
      },
      this);
  // A negative size is in KiB. It can be small, because the kernel caches the pages too.
  execute("PRAGMA cache_size = -256");
  if (format != format_) {
    execute("BEGIN IMMEDIATE");
    // Another daemon may have upgraded the file meanwhile.
    execute("PRAGMA user_version", {}, [&](const Row& row) { format = row.get_integer(0); });
    execute(format == format_ - 1 && format != 0 && !upgrade_.empty()
                ? upgrade_
                : "CREATE TABLE IF NOT EXISTS " + table_);
    execute("PRAGMA user_version = " + std::to_string(format_));
    execute("COMMIT");
  }
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
}

void Database::start_checkpoint() try {
  if (checkpoint_.valid() && checkpoint_.wait_for(std::chrono::seconds(0)) != std::future_status::ready)
    return;
  checkpoint_ = std::async(std::launch::async, [path = path_] {
    sqlite3* connection = nullptr;
    if (sqlite3_open_v2(path.c_str(), &connection, SQLITE_OPEN_READWRITE, nullptr) == SQLITE_OK)
      sqlite3_exec(connection, "PRAGMA wal_checkpoint", nullptr, nullptr, nullptr);
    sqlite3_close(connection);
  });
} catch (const std::system_error& error) {
  spdlog::warn("cannot start a thread for {}: {}", path_, error.what());
}

void Database::recover(const std::exception& error) {
  checkpoint_ = {};
  connection_.reset();
  std::string damaged_path = path_ + ".damaged";
  if (dynamic_cast<const CorruptionError*>(&error) == nullptr ||
      std::rename(path_.c_str(), damaged_path.c_str()) != 0) {
    spdlog::warn("cannot use {}: {}; its data is kept in memory only", path_, error.what());
    return open(":memory:");
  }
  spdlog::warn("{} is damaged ({}); it is now {}", path_, error.what(), damaged_path);
  for (const char* suffix : {"-wal", "-shm"}) std::remove((path_ + suffix).c_str());
  try {
    open(path_);
  } catch (const std::runtime_error&) {
    open(":memory:");
  }
}

void Database::execute(const std::string& sql, std::initializer_list<Value> values,
                       const std::function<void(const Row&)>& on_row) {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK)
    throw_sqlite_error(connection_.get());
  std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)> owner(statement, sqlite3_finalize);
  for (int index = 1; const Value& value : values) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      sqlite3_bind_text(statement, index, text->c_str(), -1, SQLITE_STATIC);
    } else if (const auto* blob = std::get_if<Blob>(&value)) {
      sqlite3_bind_blob64(statement, index, blob->bytes.data(), blob->bytes.size(), SQLITE_STATIC);
    } else {
      sqlite3_bind_int64(statement, index, std::get<int64_t>(value));
    }
    ++index;
  }
  for (int result = 0; (result = sqlite3_step(statement)) != SQLITE_DONE;) {
    if (result != SQLITE_ROW) throw_sqlite_error(connection_.get());
    if (on_row) on_row(Row(statement));
  }
}

void Database::query(const std::string& sql, std::initializer_list<Value> values,
                     const std::function<void(const Row&)>& on_row) try {
  execute(sql, values, on_row);
} catch (const CorruptionError& error) {
  recover(error);
}

bool Database::run_transaction(const std::function<void()>& writes) {
  try {
    execute("BEGIN IMMEDIATE");
    writes();
    execute("COMMIT");
    return true;
  } catch (const CorruptionError& error) {
    recover(error);
  } catch (const std::runtime_error& error) {
    sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    spdlog::warn("cannot write to {}: {}", path_, error.what());
  }
  return false;
}

}  // namespace archmux
