#include "toolchains/clang/stages.h"

#include "toolchains/elf/object.h"
#include "toolchains/gnu/options.h"
#include "toolchains/tool_traits.h"

namespace archmux::clang {
namespace {

// Decodes the ASCII character at offset `bit`, or returns zero. Bitcode stores a character of inline assembly
// unaligned, as two 6-bit chunks: the low five bits with a continuation flag, then the remaining bits.
char decode_character(std::string_view bitcode, size_t bit) {
  uint32_t window = 0;
  bitcode.copy(reinterpret_cast<char*>(&window), sizeof window, std::min(bit / 8, bitcode.size()));
  window >>= bit % 8;
  uint32_t high = window >> 6 & 63;
  return (window & 32) != 0 && high < 4 ? static_cast<char>(high << 5 | (window & 31)) : '\0';
}

// Whether inline assembly in `bitcode` may have `.incbin` or `.include`, in any letter case, or a macro that
// could expand to them.
bool assembly_may_read_files(std::string_view bitcode) {
  constexpr size_t kCharacterBits = 12;
  for (size_t bit = 0; bit < 8 * bitcode.size(); ++bit) {
    if (decode_character(bitcode, bit) != '.') continue;
    std::string name;
    for (size_t index = 1; index <= 3; ++index)
      name += decode_character(bitcode, bit + index * kCharacterBits);
    if (is_any_of(to_lower_case(name), {"inc", "mac", "irp"})) return true;
  }
  return false;
}

}  // namespace

StageSplit get_stage_split(const Command& job, StepKind kind) {
  bool is_device = kind == DEVICE_COMPILE;
  std::string_view language = job.arguments.size() > 2 && job.arguments.end()[-3] == "-x"
                                  ? job.arguments.end()[-2]
                                  : std::string_view();
  bool writes_only_object = job.outputs.size() == (job.find_depfile() != nullptr ? 2 : 1);
  gnu::Properties properties = gnu::collect_properties(job.arguments);
  bool tunes_backend = (properties & gnu::kTunesBackend) != 0;
  if (job.tool != "cc1" || !job.has("-emit-obj") || !writes_only_object ||
      (properties & gnu::kNeedsSource) != 0)
    return StageSplit::kNone;
  // In two stages, CUDA's device code would lose fused multiply-adds. Its ptxas step is cached instead.
  if (is_device) return language == "hip" && !tunes_backend ? StageSplit::kBoth : StageSplit::kNone;
  // Without optimization the backend stage is short, and it marks different symbols as address-significant.
  bool optimizes = job.has_prefix({"-O"}) && !job.has("-O0");
  if (!is_any_of(language, {"hip", "cuda"}) || !optimizes || (job.gpu_binary && kind != EARLY_HOST))
    return StageSplit::kNone;
  return tunes_backend || (language == "cuda" && !job.has_prefix({"-ffp-contract="}))
             ? StageSplit::kFrontendOnly
             : StageSplit::kBoth;
}

Strings make_frontend_arguments(Strings arguments, const std::string& bitcode) {
  std::ranges::replace(arguments, std::string("-emit-obj"), std::string("-emit-llvm-bc"));
  // The last -o takes precedence.
  arguments.insert(arguments.end() - 3, {"-emit-llvm-uselists", "-disable-llvm-passes", "-o", bitcode});
  return arguments;
}

Strings make_backend_arguments(const Strings& arguments, const std::string& bitcode) {
  Strings backend_arguments;
  for (size_t index = 0; index + 3 < arguments.size(); ++index) {
    const std::string& argument = arguments[index];
    if (!gnu::has_property(argument, gnu::kFrontendOnly)) {
      backend_arguments.push_back(argument);
    } else if (!argument.contains('=')) {
      ++index;
    }
  }
  backend_arguments.insert(backend_arguments.end(), {"-x", "ir", bitcode});
  return backend_arguments;
}

Strings enable_all_warnings(Strings arguments) {
  std::erase_if(arguments, [](const std::string& argument) {
    return argument == "-w" || argument.starts_with("-Wno-");
  });
  arguments.insert(arguments.end() - 3, "-Weverything");
  return arguments;
}

bool names_backend_warning(std::string_view source) {
  constexpr std::string_view kWarnings[] = {"-Wpass-failed",  "-Wbackend-plugin",    "-Winline-asm",
                                            "-Wframe-larger", "-Wattribute-warning", "-Wmisexpect",
                                            "-Wsource-mgr",   "-Weverything"};
  return std::ranges::any_of(kWarnings,
                             [&](std::string_view warning) { return contains_substring(source, warning); });
}

bool is_hermetic(const Strings& backend_arguments, std::string_view bitcode) {
  auto may_name_a_file = [](const std::string& previous, const std::string& argument) {
    return previous == "-mllvm" ? !argument.starts_with("-amdgpu-") || argument.contains('/') ||
                                      argument.contains("file") || argument.contains("summary")
                                : gnu::has_property(argument, gnu::kBackendReadsFile);
  };
  OptionTraits option_traits = get_option_traits(backend_arguments);
  return !option_traits.is_unrepeatable && !option_traits.queries_cpu &&
         std::ranges::adjacent_find(backend_arguments, may_name_a_file) == backend_arguments.end() &&
         !assembly_may_read_files(bitcode);
}

bool predict_numbered_names(std::string_view code) {
  for (size_t position = 1; (position = code.find("printf", position)) != std::string_view::npos;
       ++position) {
    if (!std::string_view("fnsv_").contains(code[position - 1])) return true;
  }
  return false;
}

bool has_numbered_names(const std::string& object, std::string_view bitcode) {
  auto parsed = elf::Object::parse(object);
  auto names = parsed ? parsed->find_section(".strtab") : std::nullopt;
  if (!names) return true;
  return std::ranges::any_of(split(parsed->get_contents(*names), '\0'), [&](std::string_view name) {
    size_t last = name.find_last_not_of("0123456789");
    if (last == std::string_view::npos || last + 1 == name.size() || name[last] != '.') return false;
    // A section name is relevant only if it contains the name of a private symbol.
    size_t local = name.find(".L");
    if (local == std::string_view::npos && name.starts_with('.')) return false;
    if (local != std::string_view::npos) name.remove_prefix(local + 2);
    return name.starts_with("str.") || !bitcode.contains(name);
  });
}

}  // namespace archmux::clang
