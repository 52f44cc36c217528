#include "toolchains/elf/object.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <tuple>

#include "proto/base/strings.h"

namespace archmux::elf {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename Record>
std::optional<Record> read_record(std::string_view bytes, uint64_t index) {
  if (index >= bytes.size() / sizeof(Record)) return std::nullopt;
  Record record;
  std::memcpy(&record, bytes.data() + index * sizeof record, sizeof record);
  return record;
}

uint64_t get_size_in_file(const Elf64_Shdr& section) {
  return section.sh_type == SHT_NOBITS || section.sh_type == SHT_NULL ? 0 : section.sh_size;
}

void pad_to_alignment(std::string& bytes, uint64_t alignment) {
  if (alignment > 1) bytes.resize((bytes.size() + alignment - 1) / alignment * alignment);
}

}  // namespace

std::optional<Object> Object::parse(std::string bytes) {
  auto header = read_record<Elf64_Ehdr>(bytes, 0);
  if (!header || !bytes.starts_with(ELFMAG) || header->e_ident[EI_CLASS] != ELFCLASS64 ||
      header->e_ident[EI_DATA] != ELFDATA2LSB || header->e_type != ET_REL || header->e_shoff > bytes.size()) {
    return std::nullopt;
  }
  std::string_view table = std::string_view(bytes).substr(header->e_shoff);
  auto first = read_record<Elf64_Shdr>(table, 0);
  if (!first) return std::nullopt;
  // With over 65279 sections, the section count and the name table's index are stored in section header 0.
  uint64_t count = header->e_shnum != 0 ? header->e_shnum : first->sh_size;
  uint64_t name_table = header->e_shstrndx != SHN_XINDEX ? header->e_shstrndx : first->sh_link;

  Object object;
  for (uint64_t index = 0; index < count; ++index) {
    auto section = read_record<Elf64_Shdr>(table, index);
    if (!section || (section->sh_flags & SHF_COMPRESSED) != 0 || section->sh_offset > bytes.size() ||
        get_size_in_file(*section) > bytes.size() - section->sh_offset ||
        section->sh_addralign > bytes.size()) {
      return std::nullopt;
    }
    object.sections_.push_back(*section);
  }
  if (name_table >= count) return std::nullopt;
  object.header_ = *header;
  object.bytes_ = std::move(bytes);
  std::string_view names = object.get_contents(name_table);
  for (const Elf64_Shdr& section : object.sections_) {
    if (section.sh_name >= names.size()) return std::nullopt;
    object.names_.emplace_back(
        names.substr(section.sh_name, names.find('\0', section.sh_name) - section.sh_name));
  }
  return object;
}

bool Object::has_unpatchable_sections() const {
  return std::ranges::any_of(names_, [](std::string_view name) {
    return starts_with_any(name, {".gnu.lto_", ".gnu.debuglto_", ".llvmbc", ".llvm.lto", ".zdebug",
                                  ".debug_mac", ".debug_types", ".ctf", ".BTF", ".stab"});
  });
}

std::optional<size_t> Object::find_section(std::string_view name) const {
  if (std::ranges::count(names_, name) != 1) return std::nullopt;
  return std::ranges::find(names_, name) - names_.begin();
}

std::string_view Object::get_contents(size_t section) const {
  return std::string_view(bytes_).substr(sections_[section].sh_offset, get_size_in_file(sections_[section]));
}

std::span<char> Object::get_mutable_contents(size_t section) {
  return std::span(bytes_).subspan(sections_[section].sh_offset, get_size_in_file(sections_[section]));
}

std::string Object::apply_debug_relocations() const {
  std::string bytes = bytes_;
  auto is_debug = [&](size_t index) { return index < names_.size() && names_[index].starts_with(".debug_"); };
  for (size_t index = 0; index < sections_.size(); ++index) {
    const Elf64_Shdr& table = sections_[index];
    if (table.sh_type != SHT_RELA || !is_debug(table.sh_info) || table.sh_link >= sections_.size()) continue;
    for (size_t entry = 0; auto relocation = read_record<Elf64_Rela>(get_contents(index), entry); ++entry) {
      auto symbol = read_record<Elf64_Sym>(get_contents(table.sh_link), ELF64_R_SYM(relocation->r_info));
      if (!symbol) continue;
      // With SHN_XINDEX the real index is in a separate table, and may be that of a debug section.
      if (symbol->st_shndx != SHN_XINDEX && !is_debug(symbol->st_shndx)) continue;
      auto offset = static_cast<uint32_t>(symbol->st_value + relocation->r_addend);
      uint64_t size = get_contents(table.sh_info).size();
      if (relocation->r_offset > size || size - relocation->r_offset < sizeof offset) continue;
      std::memcpy(&bytes[sections_[table.sh_info].sh_offset + relocation->r_offset], &offset, sizeof offset);
    }
  }
  return bytes;
}

std::optional<std::string> Object::replace_section(size_t section, std::string_view replacement) const {
  if (lay_out_sections(section, get_contents(section)) != bytes_) return std::nullopt;
  return lay_out_sections(section, replacement);
}

// Sections keep their order in the file, each at the next multiple of its alignment.
std::string Object::lay_out_sections(size_t replaced, std::string_view replacement) const {
  std::vector<size_t> order(sections_.size() - 1);
  std::iota(order.begin(), order.end(), 1);  // NOLINT(modernize-use-ranges): g++ 12 has no ranges::iota.
  std::ranges::sort(order, {}, [&](size_t index) {
    return std::tuple(sections_[index].sh_offset, get_size_in_file(sections_[index]) != 0, index);
  });
  std::vector<Elf64_Shdr> sections = sections_;
  sections[replaced].sh_size = replacement.size();
  std::string bytes(sizeof header_, '\0');
  for (size_t index : order) {
    pad_to_alignment(bytes, sections[index].sh_addralign);
    sections[index].sh_offset = bytes.size();
    bytes += index == replaced ? replacement : get_contents(index);
  }
  pad_to_alignment(bytes, alignof(Elf64_Shdr));
  Elf64_Ehdr header = header_;
  header.e_shoff = bytes.size();
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes.append(reinterpret_cast<const char*>(sections.data()), sections.size() * sizeof(Elf64_Shdr));
}

}  // namespace archmux::elf
