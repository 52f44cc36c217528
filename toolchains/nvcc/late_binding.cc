#include "toolchains/nvcc/late_binding.h"

#include <numeric>

#include "toolchains/elf/debug_info.h"
#include "toolchains/elf/object.h"
#include "toolchains/nvcc/fatbin_source.h"

namespace archmux::nvcc {
namespace {

// Within a size class, the DWARF fields for the array's bound and for the line numbers after the data each
// have a constant width: one byte below 256, two below 65536, then four.
struct SizeClass {
  double quad_limit;
  uint64_t placeholder_quads;
};
constexpr SizeClass kSizeClasses[] = {
    {256, 211}, {950, 701}, {65'536, 3'001}, {262'000, 100'003}, {4e6, 300'007}};

// Beyond the last class, gcc runs out of source locations and omits columns from the real debug info.
constexpr uint64_t kMaxDebugQuads = 4'000'000;

// Returns the expected size of `image` relative to a cubin. PTX and LTO images are compressed. From sm_100,
// cubins measure 0.9 to 1.7 times the size of those for earlier architectures.
double get_image_weight(std::string_view image) {
  if (!image.ends_with(".cubin")) return 0.15;
  return parse_leading_number(image.substr(image.rfind('_') + 1)) >= 100 ? 1.3 : 1.0;
}

double sum_image_weights(const Strings& images) {
  return std::transform_reduce(images.begin(), images.end(), 0.0, std::plus(), get_image_weight);
}

const SizeClass* find_size_class(double quads) {
  return std::ranges::find_if(kSizeClasses, [&](auto& size) { return quads < size.quad_limit; });
}

}  // namespace

OrReason<std::string> make_placeholder(std::string_view sample_source, const Strings& sampled_images,
                                       const Strings& images, bool has_debug_info) {
  auto source = FatbinSource::parse(sample_source);
  if (!source) return std::unexpected(UNKNOWN_FATBIN_SOURCE);
  if (!has_debug_info) return source->make_placeholder(kSizeClasses[0].placeholder_quads);
  if (sampled_images.empty()) return std::unexpected(FATBIN_SIZE_UNSURE);
  double quads = static_cast<double>(source->declared_quads) * sum_image_weights(images) /
                 sum_image_weights(sampled_images);
  // A misprediction costs a second host compile.
  const SizeClass* size = find_size_class(quads);
  if (size == std::end(kSizeClasses)) return std::unexpected(FATBIN_SIZE_UNSURE);
  return source->make_placeholder(size->placeholder_quads);
}

OrReason<std::string> bind_fatbin(std::string bytes, std::string_view placeholder, std::string_view real,
                                  std::string_view file_name) {
  auto placeholder_source = FatbinSource::parse(placeholder);
  auto real_source = FatbinSource::parse(real);
  if (!placeholder_source || !real_source || placeholder_source->head != real_source->head ||
      placeholder_source->tail != real_source->tail) {
    return std::unexpected(UNKNOWN_FATBIN_SOURCE);
  }
  auto object = elf::Object::parse(std::move(bytes));
  auto section = object ? object->find_section(real_source->section) : std::nullopt;
  if (!section || object->get_contents(*section) != placeholder_source->data ||
      object->has_unpatchable_sections()) {
    return std::unexpected(UNKNOWN_OBJECT_LAYOUT);
  }
  if (object->find_section(".debug_info")) {
    if (real_source->declared_quads > kMaxDebugQuads) return std::unexpected(FATBIN_SIZE_MISSED);
    elf::ArrayGrowth growth{
        .file_name = file_name,
        .after_line = placeholder_source->head_lines,
        .added_lines = static_cast<int64_t>(real_source->data_lines - placeholder_source->data_lines),
        .array = "fatbinData",
        .added_elements =
            static_cast<int64_t>(real_source->declared_quads - placeholder_source->declared_quads)};
    if (Reason reason = elf::patch_debug_info(*object, growth)) return std::unexpected(reason);
  }
  auto bound = object->replace_section(*section, real_source->data);
  if (!bound) return std::unexpected(UNKNOWN_OBJECT_LAYOUT);
  return std::move(*bound);
}

}  // namespace archmux::nvcc
