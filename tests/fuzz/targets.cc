// libFuzzer targets for the parsers. ARCHMUX_FUZZ names the one to run. Besides crashes, each checks what its
// callers rely on.
#include <spdlog/spdlog.h>

#include <cstdlib>

#include "client/cache/entry.h"
#include "client/launcher/build.h"
#include "daemon/broker/broker.h"
#include "proto/base/path_mapper.h"
#include "proto/endpoint.h"
#include "proto/framing.h"
#include "toolchains/clang/depfile.h"
#include "toolchains/clang/plan.h"
#include "toolchains/clang/rewrite.h"
#include "toolchains/clang/stages.h"
#include "toolchains/diagnostics.h"
#include "toolchains/elf/object.h"
#include "toolchains/nvcc/depfile.h"
#include "toolchains/nvcc/fatbin_source.h"
#include "toolchains/nvcc/host_unit.h"
#include "toolchains/nvcc/plan.h"
#include "toolchains/nvcc/rewrite.h"
#include "toolchains/tool_traits.h"

namespace archmux {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void require_serial_order(const Plan& plan) {
  for (StepId id = 0; const Step& step : plan.steps()) {
    require(std::ranges::all_of(step.needs(), [&](StepId need) { return need < id; }));
    ++id;
  }
}

void nvcc_listing(std::string_view text) {
  auto listing = nvcc::parse_listing(text, "/t");
  if (!listing) return;
  nvcc::find_module_id_writer(*listing);
  for (bool is_early : {false, true}) {
    Plan plan = nvcc::make_plan(*listing, is_early, is_early);
    require_serial_order(plan);
    for (const Step& step : plan.steps()) {
      nvcc::get_input_paths(*listing, step);
      nvcc::get_output_paths(*listing, step);
      if (step.kind() != DEPFILE) nvcc::make_command_text(*listing, step, "/tmp");
    }
  }
}

void clang_listing(std::string_view text) {
  auto listing = clang::parse_listing(clang::extract_job_lines(text).value_or(""), "/t");
  if (!listing) return;
  Plan plan = clang::make_plan(*listing, true);
  require_serial_order(plan);
  for (const Step& step : plan.steps()) {
    Strings arguments = clang::make_arguments(*listing, step, 2);
    if (clang::get_stage_split(listing->jobs[step.line()], step.kind()) != clang::StageSplit::kNone)
      clang::make_backend_arguments(clang::make_frontend_arguments(arguments, "b"), "b");
  }
}

void shell(std::string_view text) {
  if (auto words = split_shell_words(text)) {
    find_expanded_variables(*words);
    for (const ShellWord& word : *words) require(word.begin < word.end && word.end <= text.size());
  }
  auto quoted = split_shell_words(quote_for_shell(text));
  require(quoted && quoted->size() == 1 && quoted->front().value == text && !quoted->front().expands);
}

// The file named `f` holds the text again, so it may include itself.
void options_files(std::string_view text) {
  auto read = [&](const std::string& path) {
    return path == "f" ? std::optional(std::string(text)) : std::nullopt;
  };
  nvcc::parse_invocation(Strings{"-optf", "f"}, {"", std::string(text), read});
  get_option_traits(split_options_text(text));
}

void depfiles(std::string_view text) {
  nvcc::Depfile depfile({.phony_targets = true}, "k.cu");
  depfile.add_pass(text);
  require(depfile.format_text().starts_with("k.o : k.cu"));
  require(clang::merge_depfiles(text, {std::string(text)}, true) == text);
  clang::merge_depfiles("k.o: k.c\n", {std::string(text)}, true);
}

void diagnostics(std::string_view text) {
  std::string joined;
  for (const DiagnosticFragment& piece : split_diagnostics(text)) joined += piece.text;
  require(joined == text);
}

void makeflags(std::string_view text) {
  require(BuildFlags::parse_makeflags(text).jobs.value_or(0) <= UINT16_MAX);
  BuildFlags::parse_ninja_arguments(split_options_text(text));
}

// Whatever a connection sends, closing it frees all that it held.
void frames(std::string_view bytes) {
  static Counters counters(":memory:");
  static History history(":memory:", 100);
  RequestObserver observer;
  Broker broker({.limits = {2, 1 << 30}}, counters, history, observer);
  RequestId id = broker.open_request({}, {}, [](const ToLauncher&) {});
  FrameReader reader;
  reader.feed(bytes);
  for (ToDaemon message;
       reader.next(message) == FrameReader::Result::kMessage && broker.handle_message(id, message);)
    broker.count_wait_reasons();
  broker.close_request(id);
  require(broker.get_scheduler().get_used_slots() == 0 && broker.get_scheduler().get_waiting_count() == 0 &&
          broker.get_held_memory() == 0);
}

void cache_entries(std::string_view bytes) {
  cache::Digest key = cache::compute_digest("");
  cache::decode_entry(key, bytes);
  require(cache::decode_entry(key, cache::encode_entry(key, bytes).value()) == bytes);
  PathMapper mapper(Strings{"a", "bc"});
  std::string text(bytes);
  require(!is_text(text) || mapper.unmap(mapper.map(text)) == text);
}

// What late binding and the host compile's key read.
void tool_outputs(std::string_view bytes) {
  nvcc::normalize_host_source(bytes, false);
  nvcc::FatbinSource::parse(bytes);
  auto object = elf::Object::parse(std::string(bytes));
  if (auto text = object ? object->find_section(".text") : std::nullopt) object->replace_section(*text, "x");
}

auto chosen_target() {
  std::map<std::string, void (*)(std::string_view)> targets{{"nvcc-listing", nvcc_listing},
                                                            {"clang-listing", clang_listing},
                                                            {"shell", shell},
                                                            {"options-files", options_files},
                                                            {"depfiles", depfiles},
                                                            {"diagnostics", diagnostics},
                                                            {"makeflags", makeflags},
                                                            {"frames", frames},
                                                            {"cache-entries", cache_entries},
                                                            {"tool-outputs", tool_outputs}};
  spdlog::set_level(spdlog::level::off);
  return targets.at(get_environment_variable("ARCHMUX_FUZZ"));
}

}  // namespace
}  // namespace archmux

// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  static auto* target = archmux::chosen_target();
  target({data, size});
  return 0;
}
