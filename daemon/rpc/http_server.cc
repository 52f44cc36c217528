#include "daemon/rpc/http_server.h"

#include <fmt/core.h>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include "daemon/rpc/completion_token.h"

namespace archmux {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using namespace std::chrono_literals;
using Tcp = asio::ip::tcp;

constexpr auto kRequestTimeout = 5s;
// Most descriptors are left for launchers.
constexpr long kMaxConnections = 64;

std::string format_endpoint(const Tcp::endpoint& endpoint) {
  return fmt::format(fmt::runtime(endpoint.address().is_v6() ? "[{}]:{}" : "{}:{}"),
                     endpoint.address().to_string(), endpoint.port());
}

http::response<http::string_body> make_response(const http::request<http::empty_body>& request,
                                                const HttpServer::PageRenderer& render_page) {
  bool is_read_method = request.method() == http::verb::get || request.method() == http::verb::head;
  std::string_view target = request.target();
  auto page = is_read_method ? render_page(target.substr(0, target.find('?'))) : std::nullopt;
  http::response<http::string_body> response(page             ? http::status::ok
                                             : is_read_method ? http::status::not_found
                                                              : http::status::method_not_allowed,
                                             request.version());
  response.set(http::field::content_type, page ? page->type : "text/plain");
  response.set(http::field::allow, "GET, HEAD");
  response.set(http::field::cache_control, "no-store");
  response.set("Content-Security-Policy", "default-src 'self'; img-src data:");
  response.set("X-Content-Type-Options", "nosniff");
  response.keep_alive(false);
  response.body() = page ? std::move(page->body) : std::string(response.reason()) + "\n";
  response.prepare_payload();
  if (request.method() == http::verb::head) response.body().clear();
  return response;
}

}  // namespace

struct HttpServer::Shared {
  Tcp::acceptor acceptor;
  PageRenderer render_page;

  // Serves one request per connection, so that a client cannot hold a connection open.
  static asio::awaitable<void> serve_connection(std::shared_ptr<Shared> self, Tcp::socket socket) {
    boost::beast::tcp_stream stream(std::move(socket));
    stream.expires_after(kRequestTimeout);
    boost::beast::flat_buffer buffer;
    // The header is limited to 8 KiB, which is Beast's default.
    http::request_parser<http::empty_body> parser;
    auto [error, size] = co_await http::async_read_header(stream, buffer, parser, kAwait);
    http::response<http::string_body> response =
        error ? http::response<http::string_body>(http::status::bad_request, 11)
              : make_response(parser.get(), self->render_page);
    co_await http::async_write(stream, response, kAwait);
  }

  static asio::awaitable<void> accept_connections(std::shared_ptr<Shared> self) {
    while (self->acceptor.is_open()) {
      auto [error, socket] = co_await self->acceptor.async_accept(kAwait);
      if (!error && self.use_count() <= kMaxConnections)
        asio::co_spawn(self->acceptor.get_executor(), serve_connection(self, std::move(socket)),
                       asio::detached);
      if (!error) continue;
      asio::steady_timer retry_timer(self->acceptor.get_executor(), 200ms);
      co_await retry_timer.async_wait(kAwait);
    }
  }
};

HttpServer::HttpServer(asio::io_context& io, const HttpAddress& address, PageRenderer render_page) {
  Tcp::endpoint endpoint(asio::ip::make_address(address.host), address.port);
  try {
    shared_ = std::make_shared<Shared>(Tcp::acceptor(io, endpoint), std::move(render_page));
  } catch (const boost::system::system_error& error) {
    throw std::runtime_error(
        fmt::format("cannot serve HTTP on {}: {}; choose another address with the setting http",
                    format_endpoint(endpoint), error.code().message()));
  }
  asio::co_spawn(io, Shared::accept_connections(shared_), asio::detached);
}

HttpServer::~HttpServer() {
  boost::system::error_code ignored;
  shared_->acceptor.close(ignored);  // NOLINT(bugprone-unused-return-value)
}

std::string HttpServer::get_address() const { return format_endpoint(shared_->acceptor.local_endpoint()); }

}  // namespace archmux
