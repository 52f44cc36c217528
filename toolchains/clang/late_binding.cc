#include "toolchains/clang/late_binding.h"

#include "toolchains/elf/object.h"
#include "toolchains/gnu/options.h"

namespace archmux::clang {
namespace {

constexpr std::string_view kMarker = "archmux: the GPU binary goes here";
// LLVM uses different section flags for a constant of at most this size, and for a C string.
constexpr size_t kMaxMergeableSize = 32;

}  // namespace

bool can_bind_late(const Command& job) {
  return job.gpu_binary && job.has("-emit-obj") && !job.outputs.empty() &&
         job.outputs.front().role != File::Role::kInPlace &&
         !gnu::has_option(job.arguments, gnu::kPreventsLateBinding);
}

std::string make_placeholder() { return std::string(kMarker).append(kMaxMergeableSize, '\0'); }

OrReason<std::string> bind_gpu_binary(std::string bytes, std::string_view binary) {
  size_t marker = bytes.find(kMarker);
  bool is_unique = marker == bytes.rfind(kMarker);
  auto object = elf::Object::parse(bytes);
  if (!object || object->has_unpatchable_sections() || !is_unique)
    return std::unexpected(UNKNOWN_OBJECT_LAYOUT);
  // A source with no kernel and no device variable embeds nothing.
  if (marker == std::string::npos) return bytes;
  if (binary.size() <= kMaxMergeableSize || binary.find('\0') >= binary.size() - 1) {
    return std::unexpected(UNKNOWN_OBJECT_LAYOUT);
  }
  for (size_t section = 0; section < object->section_count(); ++section) {
    // Some versions end the data with a zero byte.
    for (const std::string& terminator : {std::string(), std::string(1, '\0')}) {
      if (object->get_contents(section) != make_placeholder() + terminator) continue;
      if (auto bound = object->replace_section(section, std::string(binary) + terminator))
        return std::move(*bound);
    }
  }
  return std::unexpected(UNKNOWN_OBJECT_LAYOUT);
}

}  // namespace archmux::clang
