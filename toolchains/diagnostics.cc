#include "toolchains/diagnostics.h"

#include <string>

#include "proto/base/strings.h"

namespace archmux {
namespace {

constexpr std::string_view kDigits = "0123456789";

enum class LineKind { kContext, kMessage, kNote, kDetail, kTrailer, kOther };

std::string strip_color_codes(std::string_view line) {
  std::string text;
  for (size_t position = 0; position < line.size(); ++position) {
    if (line.substr(position).starts_with("\x1b[")) {
      position = std::min(line.find_first_of("mK", position), line.size());
    } else if (line[position] != '\n') {
      text += line[position];
    }
  }
  return text;
}

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return contains_substring(text, part); });
}

bool is_caret_line(std::string_view text) {
  return text.contains('^') && text.find_first_not_of(" ~^") == std::string_view::npos;
}

LineKind classify_line(std::string_view text, std::string_view next_line) {
  // clang before 17 does not indent source excerpts, so only the caret on the next line identifies one.
  if (text.empty() || text[0] == ' ' || text[0] == '\t' || is_caret_line(text) || is_caret_line(next_line)) {
    return LineKind::kDetail;
  }
  if (text.starts_with("In file included from ")) return LineKind::kContext;
  if (starts_with_any(text, {"Remark: ", "compilation terminated.", "Compilation terminated."}) ||
      text.contains(" detected in the compilation of ") ||
      contains_any(text, {" warning generated.", " warnings generated.", " error generated.",
                          " errors generated.", " generated when compiling for "})) {
    return LineKind::kTrailer;
  }
  if (starts_with_any(text, {"ptxas info", "nvlink info"})) return LineKind::kOther;
  if (contains_any(text, {": note: ", "): note #"})) return LineKind::kNote;
  if (starts_with_any(text, {"ptxas warning", "ptxas error", "nvlink warning", "nvlink error"}) ||
      contains_any(text, {": warning: ", ": error: ", ": fatal error: ", "): warning #", "): error #",
                          "): remark", "): catastrophic error", "): Warning: ", "): Error: "})) {
    return LineKind::kMessage;
  }
  return LineKind::kOther;
}

// Returns what follows `FILE:LINE: `, `FILE:LINE:COLUMN: ` or `FILE(LINE): `, or nullopt if `text` starts
// with none of them.
std::optional<std::string_view> strip_source_location(std::string_view text) {
  size_t end = text.find(": ");
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view location = text.substr(0, end);
  bool has_parentheses = location.ends_with(')');
  if (has_parentheses) location.remove_suffix(1);
  size_t separator = location.find_last_not_of(kDigits);
  if (separator == std::string_view::npos || separator + 1 == location.size() ||
      location[separator] != (has_parentheses ? '(' : ':'))
    return std::nullopt;
  return text.substr(end + 2);
}

// gcc and clang do not indent an excerpt whose line number fills the margin.
bool is_numbered_excerpt(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(kDigits), text.size())).starts_with(" | ");
}

// Whether a tool's own message in `output` contains one of `phrases`. Source excerpts are ignored, and so are
// diagnostics that may quote the source, as those of `#error` and `static_assert` do.
bool has_tool_message(std::string_view output, std::initializer_list<std::string_view> phrases) {
  if (!contains_any(output, phrases)) return false;
  std::vector<std::string_view> lines = split_lines(output);
  bool follows_location = false;
  for (size_t index = 0; index < lines.size(); ++index) {
    std::string text = strip_color_codes(lines[index]);
    std::string next_line = index + 1 < lines.size() ? strip_color_codes(lines[index + 1]) : "";
    if (follows_location &&
        (classify_line(text, next_line) == LineKind::kDetail || is_numbered_excerpt(text)))
      continue;
    auto message = strip_source_location(text);
    follows_location = message.has_value();
    // A failed system call is fatal, and is reported at the location that the compiler has reached.
    bool may_quote_source =
        message && (message->contains("#error") ||
                    starts_with_any(to_lower_case(*message), {"error", "warning", "note", "remark"}));
    if (!may_quote_source && contains_any(text, phrases)) return true;
  }
  return false;
}

}  // namespace

bool reports_killed_child(std::string_view output) {
  return has_tool_message(
      output, {"fatal error: Killed signal terminated program", "error: unable to execute command: Killed"});
}

bool reports_crash(std::string_view output) {
  return has_tool_message(
      output,
      {"internal compiler error", "Segmentation fault", "signal terminated program", "terminated with signal",
       "failed due to signal", "unable to execute command", "died due to signal", "out of memory",
       "Out of memory", "memory exhausted", "Cannot allocate memory", "bad_alloc",
       "error while loading shared libraries", "symbol lookup error"});
}

bool reports_resource_exhaustion(std::string_view output) {
  return has_tool_message(output,
                          {"No space left on device", "Disk quota exceeded", "Too many open files",
                           "Resource temporarily unavailable", "Cannot fork", "Argument list too long",
                           "Internal error: writing file", "Could not write file", "error while writing"});
}

std::vector<DiagnosticFragment> split_diagnostics(std::string_view output) {
  using Kind = DiagnosticFragment::Kind;
  std::vector<std::string_view> lines = split_lines(output);
  std::vector<DiagnosticFragment> fragments;
  size_t consumed_size = 0;
  size_t end = 0;
  auto emit_fragment = [&](Kind kind, bool extends_previous) {
    if (extends_previous) {
      size_t begin = consumed_size - fragments.back().text.size();
      fragments.back().text = output.substr(begin, end - begin);
    } else {
      fragments.push_back({kind, output.substr(consumed_size, end - consumed_size)});
    }
    consumed_size = end;
  };
  for (size_t index = 0; index < lines.size(); ++index) {
    bool follows_context = consumed_size != end;
    end += lines[index].size();
    std::string next_line = index + 1 < lines.size() ? strip_color_codes(lines[index + 1]) : "";
    bool in_diagnostic = !fragments.empty() && fragments.back().kind == Kind::kDiagnostic;
    switch (classify_line(strip_color_codes(lines[index]), next_line)) {
      case LineKind::kContext:
        break;  // It joins the next fragment.
      case LineKind::kDetail:
        if (!follows_context) emit_fragment(Kind::kOther, !fragments.empty());
        break;
      case LineKind::kMessage:
        emit_fragment(Kind::kDiagnostic, false);
        break;
      case LineKind::kNote:
        emit_fragment(Kind::kOther, in_diagnostic);
        break;
      case LineKind::kTrailer:
        emit_fragment(Kind::kTrailer, false);
        break;
      case LineKind::kOther:
        emit_fragment(Kind::kOther, false);
        break;
    }
  }
  if (consumed_size != end) emit_fragment(Kind::kOther, false);
  return fragments;
}

std::string remove_timings(std::string_view output) {
  std::string kept;
  for (std::string_view line : split_lines(output)) {
    if (!line.contains(": Compile time = ")) kept += line;
  }
  return kept;
}

}  // namespace archmux
