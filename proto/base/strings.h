#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace archmux {

using Strings = std::vector<std::string>;

// Returns the non-empty substrings between occurrences of `separator`.
std::vector<std::string_view> split(std::string_view text, char separator);

// Returns each line with its newline, so that their concatenation equals `text`.
std::vector<std::string_view> split_lines(std::string_view text);

std::string join(const Strings& parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
// Like `contains`, and much faster over megabytes.
bool contains_substring(std::string_view text, std::string_view part);
std::string to_lower_case(std::string_view text);
std::string_view get_base_name(std::string_view path);

// Returns nullopt unless `text` starts with an integer.
std::optional<int64_t> parse_leading_number(std::string_view text);
// Returns nullopt unless all of `text` is an unsigned integer from `low` to `high`.
std::optional<int64_t> parse_number_in_range(std::string_view text, int64_t low, int64_t high);
// Returns the integer in the second column of the line whose first column is `name`.
std::optional<int64_t> parse_named_number(std::string_view text, std::string_view name);

// Converts `8G`, `1.5 GiB` or `512mb` to bytes. A bare number is rejected, since its unit was probably
// forgotten.
std::optional<int64_t> parse_size(std::string_view text);

// Returns a string such as `1.5 GiB`.
std::string format_size(int64_t bytes);

// Returns a hash that is the same in every version and on every host. It is not cryptographic.
uint64_t compute_stable_hash(std::string_view text);

std::string to_hex(std::string_view bytes);

// Escapes all but printable ASCII, for terminals, logs and labels.
std::string escape_unprintable(std::string_view text);

inline bool is_any_of(std::string_view text, std::initializer_list<std::string_view> choices) {
  return std::ranges::find(choices, text) != choices.end();
}

inline bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

// `word` must be in lower case.
inline bool is_true_value(std::string_view word) { return is_any_of(word, {"1", "on", "yes", "true"}); }
inline bool is_false_value(std::string_view word) { return is_any_of(word, {"0", "off", "no", "false"}); }

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
  return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

}  // namespace archmux
