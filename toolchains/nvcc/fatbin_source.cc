#include "toolchains/nvcc/fatbin_source.h"

#include <algorithm>
#include <charconv>

#include "proto/base/strings.h"

namespace archmux::nvcc {
namespace {

constexpr std::string_view kQuadLine = "\".quad ";
constexpr std::string_view kQuadLineEnd = "\\n\"\n";
constexpr std::string_view kSectionLine = "\".section ";
constexpr std::string_view kArrayDeclarator = " fatbinData[";

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<uint64_t> consume_number(std::string_view& text, int base) {
  uint64_t number = 0;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base);
  if (error != std::errc{}) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

bool consume_quads(std::string_view& text, std::string& data) {
  do {
    consume_prefix(text, " ");
    auto quad = consume_prefix(text, "0x") ? consume_number(text, 16) : std::nullopt;
    if (!quad) return false;
    data.append(reinterpret_cast<const char*>(&*quad), sizeof *quad);
  } while (consume_prefix(text, ","));
  return consume_prefix(text, kQuadLineEnd);
}

}  // namespace

std::optional<FatbinSource> FatbinSource::parse(std::string_view text) {
  FatbinSource source;
  source.head = text.substr(0, text.find(kQuadLine));
  source.head_lines = std::ranges::count(source.head, '\n');
  size_t section = source.head.find(kSectionLine);
  if (section == std::string::npos) return std::nullopt;
  section += kSectionLine.size();
  source.section = source.head.substr(section, source.head.find(',', section) - section);

  text.remove_prefix(source.head.size());
  for (; text.starts_with('\n') || text.starts_with(kQuadLine); ++source.data_lines) {
    if (!consume_prefix(text, "\n") && !(consume_prefix(text, kQuadLine) && consume_quads(text, source.data)))
      return std::nullopt;
  }

  size_t array = text.find(kArrayDeclarator);
  if (array == std::string_view::npos) return std::nullopt;
  source.tail = text.substr(0, array + kArrayDeclarator.size());
  text.remove_prefix(source.tail.size());
  auto quads = consume_number(text, 10);
  if (!quads) return std::nullopt;
  source.declared_quads = *quads;
  source.tail += text;
  return source;
}

std::string FatbinSource::make_placeholder(uint64_t quads) const {
  std::string text = head;
  text.append(kQuadLine).append("0x0").append(kQuadLineEnd).append((quads - 1) / kQuadsPerLine, '\n');
  return text + replace_all(tail, kArrayDeclarator, std::string(kArrayDeclarator) + std::to_string(quads));
}

}  // namespace archmux::nvcc
