// A small read-only HTTP server on the daemon's own thread.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "daemon/config.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming)
}

namespace archmux {

class HttpServer {
 public:
  struct Page {
    const char* type;
    std::string body;
  };
  using PageRenderer = std::function<std::optional<Page>(std::string_view path)>;

  // Throws if it cannot listen.
  HttpServer(boost::asio::io_context& io, const HttpAddress& address, PageRenderer render_page);
  ~HttpServer();

  // Returns the bound address, with the assigned port if port 0 was requested.
  std::string get_address() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
};

}  // namespace archmux
