#include "toolchains/nvcc/host_unit.h"

#include "proto/base/strings.h"

namespace archmux::nvcc {
namespace {

constexpr std::string_view kStubBody = "{__device_stub_";
constexpr size_t kMaxRawDelimiter = 16;

// Whether `line` starts a raw string, a block comment or a continuation. In those, a later line that looks
// like a directive is not one.
bool may_span_lines(std::string_view line) {
  char quote = 0;
  for (size_t position = 0; position < line.size(); ++position) {
    char character = line[position];
    if (character == '\\' && ++position == line.size()) return true;
    if (character == quote) {
      quote = 0;
    } else if (quote == 0 && (character == '"' || character == '\'')) {
      if (character == '"' && position > 0 && line[position - 1] == 'R' &&
          line.substr(position + 1, kMaxRawDelimiter + 1).contains('('))
        return true;
      quote = character;
    } else if (quote == 0 && line.substr(position).starts_with("/*") &&
               !line.substr(position).contains("*/")) {
      return true;
    }
  }
  return false;
}

class HostSourceNormalizer {
 public:
  explicit HostSourceNormalizer(bool keep_lines) : keep_lines_(keep_lines) {}

  bool parse_line(std::string_view line) {
    line = line.substr(0, line.find_last_not_of(" \n") + 1);
    ++line_;
    if (line.find_first_of("\"\\/") != std::string_view::npos && may_span_lines(line)) return false;
    if (skipped_depth_ > 0 || line == "#if 0") {
      if (line.starts_with("#el")) return false;
      skipped_depth_ += line.starts_with("#if") ? 1 : line.starts_with("#endif") ? -1 : 0;
      last_line_ = 0;
    } else if (auto number = line.starts_with("# ") ? parse_leading_number(line.substr(2)) : std::nullopt) {
      line_ = *number - 1;
      if (line.contains('"')) file_ = line.substr(line.find('"'));
    } else if (!line.empty()) {
      append_line(line);
    }
    return true;
  }

  std::optional<std::string> finish() && {
    return skipped_depth_ > 0 ? std::nullopt : std::optional(std::move(normalized_));
  }

 private:
  // Without optimization, gcc's code depends on whether two statements share a line, so that is preserved.
  // The exception is the end of a generated body, which moves to the device body's last line.
  void append_line(std::string_view line) {
    bool ends_generated_body = is_any_of(line, {"::exit(___);}", "return;}"}) || (is_in_stub_ && line == "}");
    is_in_stub_ = line.starts_with(kStubBody);
    if (line.starts_with("#pragma GCC diagnostic")) {
      normalized_.append("\n");
    } else if (keep_lines_ || !ends_generated_body) {
      if (file_ != last_file_) normalized_.append("\n#").append(last_file_ = file_);
      normalized_.append(keep_lines_           ? "\n" + std::to_string(line_) + " "
                         : line_ == last_line_ ? "\r"
                                               : "\n");
    }
    last_line_ = line_;
    if (!keep_lines_ && is_in_stub_ && line.ends_with(" }")) {
      normalized_.append(line.substr(0, line.size() - 2)).append("}");
    } else {
      normalized_.append(line);
    }
  }

  bool keep_lines_;
  std::string normalized_;
  int64_t line_ = 0;
  int64_t last_line_ = 0;
  std::string_view file_;  // Includes the line marker's flags.
  std::string_view last_file_;
  int skipped_depth_ = 0;
  bool is_in_stub_ = false;
};

}  // namespace

bool uses_line_numbers(std::string_view text) {
  return contains_substring(text, "__LINE__") || contains_substring(text, "__builtin_LINE") ||
         contains_substring(text, "__builtin_COLUMN") ||
         contains_substring(text, "__builtin_source_location");
}

std::optional<std::string> normalize_host_source(std::string_view text, bool keep_lines) {
  HostSourceNormalizer normalizer(keep_lines);
  for (std::string_view line : split_lines(text)) {
    if (!normalizer.parse_line(line)) return std::nullopt;
  }
  return std::move(normalizer).finish();
}

}  // namespace archmux::nvcc
