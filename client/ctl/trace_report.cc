#include "client/ctl/trace_report.h"

#include <fmt/compile.h>

#include <queue>
#include <set>

#include "proto/base/strings.h"
#include "proto/names.h"

namespace archmux {
namespace {

struct Slice {
  int64_t start;
  const control::Record* record;
  const control::Record::Step* step;
};

// `text` must be printable ASCII. The JSON library would take ten times as long for a large build.
std::string escape_json(std::string_view text) {
  return replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"");
}

class TrackAllocator {
 public:
  size_t allocate_track(int64_t start, int64_t end) {
    for (; !busy_.empty() && busy_.top().first <= start; busy_.pop()) free_.insert(busy_.top().second);
    size_t track = free_.empty() ? ++count : free_.extract(free_.begin()).value();
    busy_.emplace(end, track);
    return track;
  }

  size_t count = 0;

 private:
  using BusyTrack = std::pair<int64_t, size_t>;

  std::priority_queue<BusyTrack, std::vector<BusyTrack>, std::greater<>> busy_;
  std::set<size_t> free_;
};

}  // namespace

std::string format_trace(const Records& records) {
  std::vector<Slice> slices;
  for (const control::Record& record : records) {
    for (const control::Record::Step& step : record.steps())
      slices.push_back({record.start_us() + step.start_us(), &record, &step});
  }
  std::ranges::sort(slices, {}, &Slice::start);
  std::string text = R"({"displayTimeUnit":"ms","traceEvents":[)"
                     "\n"
                     R"({"ph":"M","pid":1,"name":"process_name","args":{"name":"archmux"}})";
  TrackAllocator tracks;
  for (const auto& [start, record, step] : slices) {
    std::string source = escape_json(escape_unprintable(record->source()));
    std::string arch = escape_json(step->arch());
    text += fmt::format(
        FMT_COMPILE(
            ",\n"
            R"({{"ph":"X","pid":1,"tid":{},"ts":{},"dur":{},"name":"{}{}{} {}","cat":"{}",)"
            R"("args":{{"source":"{}","arch":"{}","waited_us":{},"cpu_ms":{},"peak_memory":{},"outcome":"{}"}}}})"),
        tracks.allocate_track(start, start + step->run_us()), start - slices.front().start, step->run_us(),
        escape_json(step->tool()), arch.empty() ? "" : " ", arch, get_base_name(source), step->kind(), source,
        arch, step->wait_us(), step->cpu_ms(), step->peak_memory(),
        get_outcome_name(step->cached(), !step->failed(), step->is_remote()));
  }
  for (size_t track = 1; track <= tracks.count; ++track) {
    text += fmt::format(
        ",\n"
        R"({{"ph":"M","pid":1,"tid":{0},"name":"thread_name","args":{{"name":"slot {0}"}}}})",
        track);
  }
  return text + "\n]}\n";
}

}  // namespace archmux
