#include "client/trace/volatile_inputs.h"

#include "client/process/files.h"
#include "toolchains/source_scan.h"
#include "toolchains/tool_traits.h"

namespace archmux::cache {
namespace {

bool is_volatile_file(std::string_view path) {
  return is_any_of(path, {"/dev/urandom", "/proc/stat", "/proc/meminfo"}) ||
         path.starts_with("/proc/sys/kernel/");
}

ScriptInputs find_wrapper_inputs(const Invocation& invocation) {
  Interpreter interpreter = get_interpreter(invocation.program);
  ScriptInputs inputs;
  auto scan = [&](std::string_view script) {
    ScriptInputs found = find_script_inputs(script, interpreter);
    inputs.has_volatile_variable |= found.has_volatile_variable;
    inputs.has_host_name |= found.has_host_name;
  };
  // An argument may be the script's text. For a shell it is the first operand.
  auto operand =
      std::ranges::find_if(invocation.arguments, [](auto& argument) { return !argument.starts_with('-'); });
  if (interpreter == Interpreter::kShell && operand != invocation.arguments.end()) scan(*operand);
  if (interpreter == Interpreter::kPerl || interpreter == Interpreter::kAwk)
    std::ranges::for_each(invocation.arguments, scan);
  // Perl reads every volatile input before it opens its script. Other interpreters read them at any time.
  bool are_calls_from_script = interpreter == Interpreter::kNone;
  for (const TraceEvent* event : invocation.events) {
    bool is_read = event->access == Access::kRead;
    if (is_read && is_volatile_file(event->text)) {
      inputs.has_volatile_variable |= are_calls_from_script || interpreter != Interpreter::kPerl;
    } else if (is_read && interpreter != Interpreter::kNone) {
      are_calls_from_script = interpreter == Interpreter::kPerl;
      scan(read_file(event->text).value_or(""));
    }
    inputs.has_volatile_variable |=
        are_calls_from_script && (event->access == Access::kVolatile || event->text == "/proc/self");
    inputs.has_host_name |= are_calls_from_script && event->access == Access::kHostIdentity;
  }
  return inputs;
}

}  // namespace

bool is_wrapper(const Invocation& invocation) {
  return !is_toolchain_program(invocation.program, invocation.arguments) ||
         std::ranges::any_of(invocation.events, [&](const TraceEvent* event) {
           return event->access == Access::kExecuting &&
                  is_wrapped_tool(invocation.program, get_real_path(event->text));
         });
}

Reason check_volatile_inputs(const std::vector<Invocation>& wrappers, DependencyCollector& collector) {
  for (const Invocation& invocation : wrappers) {
    ScriptInputs inputs = find_wrapper_inputs(invocation);
    if (inputs.has_volatile_variable || reports_system_state(invocation.program)) return TIME_MACRO;
    if (inputs.has_host_name) collector.add(Condition::HOST_IDENTITY);
  }
  return NO_REASON;
}

}  // namespace archmux::cache
