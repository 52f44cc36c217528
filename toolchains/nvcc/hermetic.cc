#include "toolchains/nvcc/hermetic.h"

namespace archmux::nvcc {
namespace {

// Whether the value of `option` is a file name that the tool records in its outputs but does not open.
bool takes_recorded_name(std::string_view option) {
  return is_any_of(option, {"--orig_src_file_name", "--orig_src_path_name", "--include_file_name"});
}

bool is_hermetic_option(std::string_view option) {
  return starts_with_any(option, {"--c++", "-O", "--diag_"}) || takes_recorded_name(option) ||
         is_any_of(
             option,
             {// Both tools.
              "-arch", "-m64", "-o", "-w", "-split-compile", "-split-compile-extended",
              // cicc.
              "--allow_managed", "--clang", "--clang_version", "--device-c", "--device-hidden-visibility",
              "--display_error_number", "--extended-lambda", "--gen_c_file_name", "--gen_device_file_name",
              "--gen_div_approx_ftz", "--gnu_version", "--module_id_file_name", "--no-version-ident",
              "--pending_instantiations", "--promote_warnings", "--relaxed_constexpr", "--static-host-stub",
              "--stub_file_name", "--unsigned_chars", "--unsigned_wchar_t", "--arm", "-fast-math", "-fmad",
              "-ftz", "-gen-lto", "-kernel-params-are-restrict", "-lto", "-maxreg", "-olto", "-prec_div",
              "-prec_sqrt", "-tused",
              // ptxas.
              "--compile-only", "--def-load-cache", "--disable-warnings", "--fmad", "--maxrregcount",
              "--opt-level", "--register-usage-level", "--verbose", "--warn-on-local-memory-usage",
              "--warn-on-spills", "--warning-as-error", "-dlcm", "-maxrregcount", "-v", "-warn-double-usage",
              "-warn-lmem-usage", "-warn-spills"});
}

}  // namespace

bool is_hermetic(const Command& command) {
  if (command.kind != DEVICE_COMPILE && command.kind != DEVICE_ASSEMBLE) return false;
  for (size_t index = 1; index < command.words.size(); ++index) {
    const ShellWord& word = command.words[index];
    const std::string& text = word.value;
    if (word.expands || text.starts_with('~')) return false;
    bool is_file = contains(command.inputs, text) || contains(command.outputs, text) ||
                   (command.result && command.result->word_index == index);
    if (is_file || takes_recorded_name(command.words[index - 1].value)) continue;
    if (text.find_first_of("./@") != std::string::npos ||
        (text.starts_with('-') && !is_hermetic_option(text.substr(0, text.find('=')))))
      return false;
  }
  return true;
}

}  // namespace archmux::nvcc
