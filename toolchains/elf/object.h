// Reads and rewrites a 64-bit little-endian relocatable ELF file, as far as late binding needs.
#pragma once

#include <elf.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace archmux::elf {

class Object {
 public:
  // Returns nullopt if `bytes` are any other kind of file, or have compressed sections.
  static std::optional<Object> parse(std::string bytes);

  size_t section_count() const { return sections_.size(); }
  // Whether a section may copy or describe other sections' data in a format that late binding does not patch.
  bool has_unpatchable_sections() const;
  // Returns the index of the section called `name`, or nullopt unless there is exactly one.
  std::optional<size_t> find_section(std::string_view name) const;
  std::string_view get_contents(size_t section) const;
  std::span<char> get_mutable_contents(size_t section);

  // Returns a copy of the file with the relocations between debug sections applied, so that libdw can read
  // it.
  std::string apply_debug_relocations() const;

  // Returns the file that the assembler would have written with `contents` in `section`, or nullopt if
  // `lay_out_sections` does not reproduce the unmodified file.
  std::optional<std::string> replace_section(size_t section, std::string_view contents) const;

 private:
  std::string lay_out_sections(size_t replaced, std::string_view replacement) const;

  std::string bytes_;
  Elf64_Ehdr header_{};
  std::vector<Elf64_Shdr> sections_;
  std::vector<std::string> names_;
};

}  // namespace archmux::elf
