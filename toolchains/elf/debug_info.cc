#include "toolchains/elf/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstring>
#include <memory>

#include "proto/base/strings.h"

namespace archmux::elf {
namespace {

std::optional<uint64_t> get_unsigned_attribute(Dwarf_Die& die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word value = 0;
  if (dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) != 0) return std::nullopt;
  return value;
}

std::optional<Dwarf_Die> get_type(Dwarf_Die& die) {
  Dwarf_Attribute attribute;
  Dwarf_Die type;
  if (dwarf_formref_die(dwarf_attr(&die, DW_AT_type, &attribute), &type) == nullptr) return std::nullopt;
  return type;
}

void collect_descendants(Dwarf_Die& parent, std::vector<Dwarf_Die>& dies) {
  Dwarf_Die die;
  for (int status = dwarf_child(&parent, &die); status == 0; status = dwarf_siblingof(&die, &die)) {
    dies.push_back(die);
    collect_descendants(die, dies);
  }
}

// Compilers write a constant in the narrowest form that holds it.
std::pair<unsigned, size_t> select_form(uint64_t value) {
  if (value <= UINT8_MAX) return {DW_FORM_data1, 1};
  if (value <= UINT16_MAX) return {DW_FORM_data2, 2};
  return {DW_FORM_data4, 4};
}

// Whether the DWARF 5 line `table` may contain file checksums. libdw has no function for this.
bool has_checksums(std::string_view table) {
  auto get_byte = [&](size_t position) -> size_t {
    return position < table.size() ? static_cast<uint8_t>(table[position]) : 0;
  };
  constexpr size_t kVersionOffset = 4;
  constexpr size_t kOpcodeBaseOffset = 17;
  if (get_byte(kVersionOffset) < 5) return false;
  size_t position = kOpcodeBaseOffset + get_byte(kOpcodeBaseOffset);
  if (get_byte(position) != 1 || get_byte(position + 2) != DW_FORM_line_strp) return true;
  position += 3;
  size_t directory_count = 0;
  for (unsigned shift = 0, more = 1; more != 0 && shift < 28; shift += 7, ++position) {
    directory_count |= (get_byte(position) & 0x7f) << shift;
    more = get_byte(position) & 0x80;
  }
  position += directory_count * sizeof(uint32_t);
  for (size_t field = 0; field < get_byte(position); ++field) {
    if (get_byte(position + 1 + 2 * field) >= DW_LNCT_MD5) return true;
  }
  return false;
}

class DebugInfoPatcher {
 public:
  DebugInfoPatcher(Dwarf_Die unit, std::span<char> section) : unit_(unit), section_(section) {
    collect_descendants(unit_, dies_);
  }

  Reason apply_growth(const ArrayGrowth& growth) {
    auto files = find_file_indices(growth.file_name);
    if (!files) return UNKNOWN_DEBUG_INFO;
    for (Dwarf_Die& die : dies_) {
      auto file = get_unsigned_attribute(die, DW_AT_decl_file);
      if (!file || !contains(*files, *file) ||
          get_unsigned_attribute(die, DW_AT_decl_line) <= growth.after_line)
        continue;
      if (Reason reason = add_to_attribute(die, DW_AT_decl_line, growth.added_lines)) return reason;
      const char* name = dwarf_diename(&die);
      if (name == nullptr) return UNKNOWN_DEBUG_INFO;
      if (name != growth.array) continue;
      if (Reason reason = grow_array(die, growth.added_elements)) return reason;
    }
    return NO_REASON;
  }

 private:
  std::optional<std::vector<uint64_t>> find_file_indices(std::string_view file_name) {
    Dwarf_Files* files = nullptr;
    size_t count = 0;
    if (dwarf_getsrcfiles(&unit_, &files, &count) != 0) return std::nullopt;
    std::vector<uint64_t> indices;
    for (size_t index = 0; index < count; ++index) {
      if (get_base_name(dwarf_filesrc(files, index, nullptr, nullptr)) == file_name) indices.push_back(index);
    }
    return indices;
  }

  Reason grow_array(Dwarf_Die& variable, int64_t delta) {
    auto type = get_type(variable);
    if (type && dwarf_tag(&*type) == DW_TAG_const_type) type = get_type(*type);
    Dwarf_Die range;
    if (!type || dwarf_tag(&*type) != DW_TAG_array_type || dwarf_child(&*type, &range) != 0) {
      return UNKNOWN_DEBUG_INFO;
    }
    // Arrays of equal size share one type entry, so no other array may have the old or the new size.
    auto bound = get_unsigned_attribute(range, DW_AT_upper_bound);
    if (!bound) return UNKNOWN_DEBUG_INFO;
    for (Dwarf_Die& other : dies_) {
      if (get_unsigned_attribute(other, DW_AT_upper_bound) == *bound + delta && delta != 0)
        return UNKNOWN_DEBUG_INFO;
      if (other.addr != variable.addr && uses_type(other, *type)) return UNKNOWN_DEBUG_INFO;
    }
    return add_to_attribute(range, DW_AT_upper_bound, delta);
  }

  static bool uses_type(Dwarf_Die& user, const Dwarf_Die& array) {
    if (dwarf_tag(&user) == DW_TAG_const_type) return false;
    auto type = get_type(user);
    if (type && dwarf_tag(&*type) == DW_TAG_const_type) type = get_type(*type);
    return type && type->addr == array.addr;
  }

  Reason add_to_attribute(Dwarf_Die& die, unsigned name, int64_t delta) {
    Dwarf_Attribute attribute;
    auto old_value = get_unsigned_attribute(die, name);
    if (!old_value || dwarf_attr(&die, name, &attribute) == nullptr) return UNKNOWN_DEBUG_INFO;
    uint64_t new_value = *old_value + delta;
    if (attribute.form != select_form(*old_value).first || would_be_shared(die, name, new_value)) {
      return UNKNOWN_DEBUG_INFO;
    }
    auto [form, width] = select_form(new_value);
    if (form != attribute.form) return FATBIN_SIZE_MISSED;
    size_t offset = dwarf_dieoffset(&die) + (attribute.valp - static_cast<unsigned char*>(die.addr));
    std::memcpy(section_.subspan(offset, width).data(), &new_value, width);
    return NO_REASON;
  }

  // gcc moves a value into the abbreviation when all entries that use the abbreviation have it.
  bool would_be_shared(Dwarf_Die& die, unsigned name, uint64_t value) {
    bool shared = false;
    for (Dwarf_Die& other : dies_) {
      // `dwarf_tag` makes libdw fill in `abbrev`.
      if (other.addr == die.addr || dwarf_tag(&other) != dwarf_tag(&die) || other.abbrev != die.abbrev)
        continue;
      if (get_unsigned_attribute(other, name) != value) return false;
      shared = true;
    }
    return shared;
  }

  Dwarf_Die unit_;
  std::span<char> section_;
  std::vector<Dwarf_Die> dies_;
};

}  // namespace

Reason patch_debug_info(Object& object, const ArrayGrowth& growth) {
  auto info = object.find_section(".debug_info");
  auto lines = object.find_section(".debug_line");
  if (!info || !lines || has_checksums(object.get_contents(*lines))) return UNKNOWN_DEBUG_INFO;

  std::string relocated_bytes = object.apply_debug_relocations();
  elf_version(EV_CURRENT);
  std::unique_ptr<Elf, decltype(&elf_end)> file(elf_memory(relocated_bytes.data(), relocated_bytes.size()),
                                                elf_end);
  std::unique_ptr<Dwarf, decltype(&dwarf_end)> dwarf(
      file ? dwarf_begin_elf(file.get(), DWARF_C_READ, nullptr) : nullptr, dwarf_end);

  Dwarf_Off end = 0;
  size_t header_size = 0;
  Dwarf_Die unit;
  if (!dwarf || dwarf_nextcu(dwarf.get(), 0, &end, &header_size, nullptr, nullptr, nullptr) != 0 ||
      end != object.get_contents(*info).size() || dwarf_offdie(dwarf.get(), header_size, &unit) == nullptr ||
      dwarf_tag(&unit) != DW_TAG_compile_unit || dwarf_hasattr(&unit, DW_AT_GNU_dwo_name) != 0) {
    return UNKNOWN_DEBUG_INFO;
  }
  return DebugInfoPatcher(unit, object.get_mutable_contents(*info)).apply_growth(growth);
}

}  // namespace archmux::elf
