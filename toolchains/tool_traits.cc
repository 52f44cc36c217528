#include "toolchains/tool_traits.h"

#include "toolchains/clang/options.h"
#include "toolchains/gnu/options.h"
#include "toolchains/source_scan.h"

namespace archmux {

bool is_gcc_driver(std::string_view program) {
  return is_any_of(get_bare_name(program), {"gcc", "g++", "cc", "c++"}) && get_base_name(program) != "cc1";
}

bool is_archiver(std::string_view program) { return get_bare_name(program) == "ar"; }

ToolTraits get_tool_traits(std::string_view program, std::string_view first_argument) {
  bool is_nvidia_tool = is_any_of(program, {"nvcc", "cudafe++", "cicc", "ptxas", "nvlink", "fatbinary"});
  // Each step declares the variables that its shell command expands.
  bool runs_one_command = is_any_of(program, {"sh", "dash", "bash"}) && first_argument == "-c";
  bool is_linker = is_any_of(get_bare_name(program), {"ld", "ld.bfd", "ld.gold", "lld"}) ||
                   is_any_of(program, {"collect2", "nvlink"});
  bool is_known = is_nvidia_tool || is_linker || runs_one_command || is_gcc_driver(program) ||
                  is_any_of(program, {"cc1", "cc1plus", "amdllvm"}) ||
                  is_any_of(get_bare_name(program), {"as", "objcopy"}) ||
                  starts_with_any(program, {"clang", "llvm-"});
  return {.may_read_any_variable = !is_known,
          .always_reads_clock = is_nvidia_tool,
          .ignores_write_errors = is_nvidia_tool,
          .records_times = program == "ptxas" || program == "nvlink",
          .is_clang = clang::is_driver(program),
          .is_linker = is_linker || is_any_of(program, {"lto1", "mold", "ld.mold", "clang-linker-wrapper"})};
}

bool is_toolchain_program(std::string_view path, const Strings& arguments) {
  if (get_interpreter(path) == Interpreter::kPerl) {
    auto script = std::ranges::find_if(arguments, [](auto& argument) { return !argument.starts_with('-'); });
    return script != arguments.end() && starts_with_any(get_base_name(*script), {"hipcc", "hipconfig"});
  }
  ToolTraits traits = get_tool_traits(get_base_name(path), "");
  return !traits.may_read_any_variable || traits.is_linker || writes_compiler_outputs(path) ||
         is_any_of(get_bare_name(path), {"hipcc", "hipcc.bin", "hipconfig"});
}

bool is_wrapped_tool(std::string_view path, std::string_view child_path) {
  if (is_gcc_driver(path)) return is_gcc_driver(child_path) || clang::is_driver(get_base_name(child_path));
  return path != child_path && get_bare_name(path) == get_bare_name(child_path);
}

bool reports_system_state(std::string_view path) {
  return is_any_of(get_base_name(path),
                   {"df", "free", "getconf", "groups", "id", "nproc", "ps", "tty", "uptime"});
}

bool queries_gpu(std::string_view program) {
  return starts_with_any(program, {"__nvcc_device_query", "amdgpu-arch", "nvptx-arch", "offload-arch",
                                   "rocm_agent_enumerator", "rocminfo"});
}

OptionTraits get_option_traits(const Strings& arguments) {
  gnu::Properties properties = gnu::collect_properties(arguments);
  OptionTraits traits{.is_unrepeatable = (properties & gnu::kUnrepeatable) != 0,
                      .queries_cpu = (properties & gnu::kQueriesCpu) != 0,
                      .records_inodes = (properties & gnu::kRecordsInodes) != 0};
  // These depend on an option's value, not on its name.
  for (std::string_view previous; const std::string& argument : arguments) {
    traits.is_unrepeatable |=
        argument.ends_with("-build-id=uuid") || (previous.ends_with("-build-id") && argument == "uuid");
    traits.queries_cpu |= argument.ends_with("=native") || argument.contains("=native+");
    previous = argument;
  }
  return traits;
}

Strings split_options_text(std::string_view text) {
  Strings arguments(1);
  for (char character : text) {
    if (static_cast<signed char>(character) <= ' ' || character == ',') {
      arguments.emplace_back();
    } else if (!std::string_view("\"'\\^+").contains(character)) {
      arguments.back() += character;
    }
  }
  std::erase(arguments, "");
  return arguments;
}

bool names_options_file(const Strings& arguments, std::string_view path) {
  auto config = std::ranges::find(arguments, "--config");
  return std::ranges::any_of(arguments, [&](const std::string& argument) {
    return (starts_with_any(argument, {"@", "--config="}) ||
            (config != arguments.end() && &argument == &*config + 1)) &&
           argument.ends_with(get_base_name(path));
  });
}

}  // namespace archmux
