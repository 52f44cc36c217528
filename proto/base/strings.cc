#include "proto/base/strings.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <ranges>

namespace archmux {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (auto part : std::views::split(text, separator)) {
    if (!part.empty()) parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    size_t length = std::min(text.find('\n'), text.size() - 1) + 1;
    lines.push_back(text.substr(0, length));
    text.remove_prefix(length);
  }
  return lines;
}

std::string join(const Strings& parts, std::string_view separator) {
  std::string text;
  for (const auto& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t position = 0; !from.empty() && (position = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, position)).append(to);
    text.remove_prefix(position + from.size());
  }
  return result.append(text);
}

std::string_view get_base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::optional<int64_t> parse_leading_number(std::string_view text) {
  int64_t number = 0;
  bool found = std::from_chars(text.data(), text.data() + text.size(), number).ec == std::errc{};
  return found ? std::optional(number) : std::nullopt;
}

std::optional<int64_t> parse_number_in_range(std::string_view text, int64_t low, int64_t high) {
  auto number =
      text.find_first_not_of("0123456789") == std::string::npos ? parse_leading_number(text) : std::nullopt;
  return number >= low && number <= high ? number : std::nullopt;
}

std::optional<int64_t> parse_named_number(std::string_view text, std::string_view name) {
  for (std::string_view line : split(text, '\n')) {
    auto words = split(line, ' ');
    if (words.size() > 1 && words[0] == name) return parse_leading_number(words[1]);
  }
  return std::nullopt;
}

std::optional<int64_t> parse_size(std::string_view text) {
  constexpr double kMaxSize = 1e18;
  double number = 0;
  auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed);
  std::string unit = replace_all(to_lower_case(text.substr(end - text.data())), " ", "");
  size_t power = unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (error != std::errc{} || power == std::string_view::npos || !is_any_of(unit.substr(1), {"", "b", "ib"}))
    return std::nullopt;
  double bytes = std::ldexp(number, 10 * static_cast<int>(power + 1));
  return bytes >= 1 && bytes < kMaxSize ? std::optional(static_cast<int64_t>(bytes)) : std::nullopt;
}

std::string format_size(int64_t bytes) {
  int power = bytes < (1 << 20) ? 1 : bytes < (1 << 30) ? 2 : 3;
  auto tenths = std::llround(std::ldexp(static_cast<double>(bytes), -10 * power) * 10);
  return std::to_string(tenths / 10) + "." + std::to_string(tenths % 10) + " " + "KMG"[power - 1] + "iB";
}

bool contains_substring(std::string_view text, std::string_view part) {
  return !text.empty() && ::memmem(text.data(), text.size(), part.data(), part.size()) != nullptr;
}

std::string to_lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

uint64_t compute_stable_hash(std::string_view text) { return XXH3_64bits(text.data(), text.size()); }

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (unsigned char byte : bytes) text += {kDigits[byte / 16], kDigits[byte % 16]};
  return text;
}

std::string escape_unprintable(std::string_view text) {
  std::string result;
  for (char c : text) result += c >= ' ' && c <= '~' ? std::string(1, c) : "\\x" + to_hex({&c, 1});
  return result;
}

}  // namespace archmux
