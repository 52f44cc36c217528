// Replays recorded builds on a host of any size: through the real scheduler, and through models of
// ninja with plain nvcc and with --threads. A trace is the `step` lines of the daemon's debug log.
#include <fmt/core.h>
#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <fstream>
#include <list>
#include <sstream>

#include "scheduler/scheduler.h"

namespace archmux {
namespace {

constexpr Bytes kMiB = 1 << 20;

struct TracedFile {
  std::vector<Task> tasks;
  std::vector<std::string> kinds;
  std::vector<Bytes> memory;
};

std::vector<TracedFile> read_trace(const std::string& path) {
  std::map<uint64_t, TracedFile> files;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    std::istringstream fields(line.substr(std::min(line.find("step "), line.size())));
    std::string word;
    std::string kind;
    uint64_t request = 0;
    size_t step = 0;
    int64_t milliseconds = 0;
    Bytes mebibytes = 0;
    if (!(fields >> word >> request >> step >> kind >> milliseconds >> mebibytes)) continue;
    TracedFile& file = files[request];
    size_t size = std::max(file.tasks.size(), step + 1);
    file.tasks.resize(size);
    file.kinds.resize(size);
    file.memory.resize(size);
    file.tasks[step] = {Duration(milliseconds), {std::istream_iterator<uint32_t>(fields), {}}};
    file.kinds[step] = kind;
    file.memory[step] = mebibytes * kMiB;
  }
  std::vector<TracedFile> ordered;
  ordered.reserve(files.size());
  for (auto& [request, file] : files) ordered.push_back(std::move(file));
  return ordered;
}

// Exact for nvcc. In a HIP job, only the backend stage is hermetic.
bool is_hermetic(const std::string& kind) { return kind == "device-compile" || kind == "device-assemble"; }

enum class Model { kPlain, kThreads, kArchmux, kArchmuxWithoutHistory };

// Adds the dependencies that `model` imposes on `file`. With --threads, only the device steps run in
// parallel.
TracedFile apply_model(Model model, TracedFile file) {
  for (uint32_t step = 1; step < file.tasks.size(); ++step) {
    const std::string& kind = file.kinds[step];
    bool waits_for_all = model == Model::kPlain ||
                         (model == Model::kThreads && (kind == "early-host" || kind == "host-compile"));
    for (uint32_t earlier = 0; waits_for_all && earlier < step; ++earlier)
      file.tasks[step].needs.push_back(earlier);
  }
  return file;
}

struct SimulationResult {
  double seconds = 0;
  Bytes peak_memory = 0;
};

// Models ninja, which starts files in order, `jobs` at a time. If steps outnumber `cores`, they share them
// equally.
class Simulation {
 public:
  Simulation(const std::vector<TracedFile>& files, Model model, unsigned cores, unsigned jobs,
             WorkerPool pool = {})
      : cores_(cores),
        jobs_(jobs),
        pool_(pool),
        scheduler_({model == Model::kPlain || model == Model::kThreads ? UINT_MAX : cores}) {
    std::map<std::string, std::pair<Duration, int>> totals;
    for (const TracedFile& file : files) {
      files_.push_back({apply_model(model, file)});
      for (size_t step = 0; step < file.tasks.size(); ++step) {
        totals[file.kinds[step]].first += file.tasks[step].cost;
        ++totals[file.kinds[step]].second;
      }
    }
    for (FileState& file : files_) {
      std::vector<Task> predicted = file.tasks;
      // With no history of a file, the scheduler knows only the mean of each kind of step.
      for (size_t step = 0; model == Model::kArchmuxWithoutHistory && step < predicted.size(); ++step) {
        auto [total, count] = totals[file.kinds[step]];
        predicted[step].cost = total / count;
      }
      file.paths = compute_remaining_paths(predicted);
      file.ended.resize(predicted.size());
    }
  }

  SimulationResult run() {
    while (started_ < std::min<size_t>(jobs_, files_.size())) start_file();
    for (grant_steps(); !running_.empty(); grant_steps()) {
      auto first = std::ranges::min_element(running_, {}, &Running::seconds_left);
      double work = first->seconds_left;
      result_.seconds += work * std::max(1.0, static_cast<double>(scheduler_.get_used_slots()) / cores_);
      for (Running& step : running_) step.seconds_left -= work;
      Grant ended = first->grant;
      running_.erase(first);
      end_step(ended);
    }
    return result_;
  }

 private:
  struct FileState : TracedFile {
    std::vector<Duration> paths;
    std::vector<bool> ended;
  };
  struct Running {
    Grant grant;
    double seconds_left;
  };

  FileState& get_file(RequestId request) { return files_[static_cast<size_t>(request)]; }

  void start_file() {
    RequestId request{started_++};
    scheduler_.open_request(
        request, {},
        Scheduler::Time(std::chrono::round<Duration>(std::chrono::duration<double>(result_.seconds))));
    scheduler_.set_worker_pool(request, pool_);
    enqueue_ready_steps(request);
  }

  void enqueue_ready_steps(RequestId request) {
    const FileState& file = get_file(request);
    for (uint32_t step = 0; step < file.tasks.size(); ++step) {
      bool ready =
          std::ranges::all_of(file.tasks[step].needs, [&](uint32_t need) { return file.ended[need]; });
      if (!ready || file.ended[step]) continue;
      scheduler_.enqueue_step(request, step,
                              {.remaining_path = file.paths[step],
                               .memory = file.memory[step],
                               .time = file.tasks[step].cost,
                               .may_run_remotely = is_hermetic(file.kinds[step])});
    }
  }

  void grant_steps() {
    while (auto grant = scheduler_.grant_next_step()) {
      Duration time = get_file(grant->request).tasks[grant->step].cost +
                      (grant->slots == 0 ? pool_.round_trip_latency : Duration());
      running_.push_back({*grant, std::chrono::duration<double>(time).count()});
    }
    result_.peak_memory = std::max(result_.peak_memory, scheduler_.get_held_memory());
  }

  void end_step(const Grant& grant) {
    FileState& file = get_file(grant.request);
    file.ended[grant.step] = true;
    scheduler_.release_step(grant.request, grant.step);
    enqueue_ready_steps(grant.request);
    if (std::count(file.ended.begin(), file.ended.end(), false) != 0) return;
    scheduler_.close_request(grant.request);
    if (started_ < files_.size()) start_file();
  }

  unsigned cores_;
  unsigned jobs_;
  WorkerPool pool_;
  Scheduler scheduler_;
  std::vector<FileState> files_;
  size_t started_ = 0;
  std::list<Running> running_;
  SimulationResult result_;
};

void print_remote_row(const std::string& name, const std::vector<TracedFile>& files, unsigned cores,
                      const std::vector<unsigned>& workers, Duration round_trip_latency) {
  double local_seconds = Simulation(files, Model::kArchmux, cores, UINT_MAX).run().seconds;
  Duration local_work{};
  Duration path{};
  for (const TracedFile& file : files) {
    for (size_t step = 0; step < file.tasks.size(); ++step)
      local_work += is_hermetic(file.kinds[step]) ? Duration() : file.tasks[step].cost;
    path = std::max(path, std::ranges::max(compute_remaining_paths(file.tasks)));
  }
  fmt::print("| {} | {} | {:.1f} |", name, cores, local_seconds);
  for (unsigned count : workers)
    fmt::print(
        " {:.2f}x |",
        local_seconds /
            Simulation(files, Model::kArchmux, cores, UINT_MAX, {count, round_trip_latency}).run().seconds);
  fmt::print(
      " {:.2f}x, by {} |\n",
      local_seconds / std::chrono::duration<double>(std::max<Duration>(local_work / cores, path)).count(),
      local_work / cores > path ? "the steps that stay" : "the longest path");
}

void print_row(const std::string& name, const std::vector<TracedFile>& files, unsigned cores) {
  double work = 0;
  double path = 0;
  for (const TracedFile& file : files) {
    for (const Task& task : file.tasks) work += std::chrono::duration<double>(task.cost).count() / cores;
    path = std::max(
        path, std::chrono::duration<double>(std::ranges::max(compute_remaining_paths(file.tasks))).count());
  }
  fmt::print("| {} | {} | {:.1f} | {:.1f} |", name, cores, work, path);
  // ninja's default.
  unsigned jobs = cores > 2 ? cores + 2 : cores + 1;
  for (Model model : {Model::kPlain, Model::kThreads, Model::kArchmux}) {
    SimulationResult result = Simulation(files, model, cores, jobs).run();
    fmt::print(" {:.1f} s, {:.1f} GiB |", result.seconds,
               static_cast<double>(result.peak_memory) / kMiB / 1024);
  }
  auto compute_excess_percent = [&](Model model, unsigned window) {
    return std::max(0.0,
                    100 * (Simulation(files, model, cores, window).run().seconds / std::max(work, path) - 1));
  };
  fmt::print(" {:.1f}% | {:.1f}% | {:.1f}% |\n", compute_excess_percent(Model::kArchmux, jobs),
             compute_excess_percent(Model::kArchmux, UINT_MAX),
             compute_excess_percent(Model::kArchmuxWithoutHistory, UINT_MAX));
}

}  // namespace
}  // namespace archmux

int main(int argc, char** argv) try {
  CLI::App app("Simulates recorded builds on hosts of other sizes.", "simulate");
  std::vector<std::string> traces;
  std::vector<unsigned> cores{16, 64, 256};
  unsigned copies = 1;
  app.add_option("traces", traces, "Debug logs of archmuxd")->required()->check(CLI::ExistingFile);
  app.add_option("--cores", cores, "Host sizes")->delimiter(',')->check(CLI::PositiveNumber);
  app.add_option("--copies", copies, "Repeat each trace's files, for a larger build")
      ->check(CLI::PositiveNumber);
  std::vector<unsigned> workers;
  unsigned round_trip_latency = 100;
  app.add_option("--workers", workers,
                 "Numbers of remote workers, for a table of their speed-ups under ninja -j0")
      ->delimiter(',');
  app.add_option("--trip", round_trip_latency, "What a remote step costs beyond its own time, in ms");
  CLI11_PARSE(app, argc, argv);
  if (!workers.empty())
    fmt::print("| Build | Cores | Alone, s | {} workers | Bound |\n", fmt::join(workers, " workers | "));
  if (workers.empty())
    fmt::print(
        "| Build | Cores | Work / cores, s | Longest path, s | Plain | `--threads` | archmux | Above the "
        "bound "
        "| With `-j0` | And no history |\n|---|---|---|---|---|---|---|---|---|---|\n");
  for (const std::string& trace : traces) {
    std::vector<archmux::TracedFile> recorded = archmux::read_trace(trace);
    std::vector<archmux::TracedFile> files;
    for (unsigned copy = 0; copy < copies; ++copy)
      files.insert(files.end(), recorded.begin(), recorded.end());
    std::string name =
        fmt::format("{}, {} files", std::filesystem::path(trace).stem().string(), files.size());
    for (unsigned count : cores)
      workers.empty()
          ? archmux::print_row(name, files, count)
          : archmux::print_remote_row(name, files, count, workers, archmux::Duration(round_trip_latency));
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "simulate: %s\n", error.what());
  return 1;
}
