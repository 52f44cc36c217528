#!/usr/bin/env bash
# Builds archmux, then builds docs/examples with and without it, and compares the objects and the times.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/toolchains.sh
source deploy/toolchains.sh

deploy/setup.sh build
if nvcc=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc); then
  language=CUDA cmake_options=("-DCMAKE_CUDA_COMPILER=$nvcc")
else
  deploy/setup.sh hip
  language=HIP cmake_options=(-C deploy/debian-hip.cmake)
fi
cmake --preset release --log-level=WARNING >/dev/null
cmake --build --preset release

bin_directory=$PWD/build/release/bin
work_directory=$(mktemp -d)
# A separate daemon and cache, so that other builds affect neither the counters nor the times.
export ARCHMUX_SOCKET=$work_directory/daemon.sock ARCHMUX_CACHE_DIR=$work_directory/cache
SPDLOG_LEVEL=warn "$bin_directory/archmuxd" --state-dir "$work_directory/state" &
daemon_pid=$!
trap 'kill $daemon_pid; wait; rm -rf "$work_directory"' EXIT

# Usage: build_example NAME LAUNCHER
# Every build uses the same directory, since objects may record its path, and is then renamed to NAME.
build_example() {
  cmake -S docs/examples -B "$work_directory/build" -GNinja -DCMAKE_BUILD_TYPE=Release \
    "${cmake_options[@]}" -DGPU_LANGUAGE=$language "-DCMAKE_${language}_COMPILER_LAUNCHER=$2" >/dev/null
  local TIMEFORMAT="$1: %1R s"
  time ninja -C "$work_directory/build" --quiet
  mv "$work_directory/build" "$work_directory/$1"
}

# Prints the file $1 with zeros for the process id in nvcc's temporary names, which differs between any two runs.
mask_process_id() { LC_ALL=C sed -E 's/tmpxft_[0-9a-f]{8}/tmpxft_00000000/g' "$1"; }

echo "Building docs/examples as $language on $(nproc) cores"
build_example plain ""
build_example archmux "$bin_directory/archmux"
build_example cached "$bin_directory/archmux"

cd "$work_directory/plain"
objects=(CMakeFiles/signal.dir/*.o)
for object in "${objects[@]}"; do
  for build in archmux cached; do
    cmp <(mask_process_id "$object") <(mask_process_id "../$build/$object") || fail "$object differs"
  done
done
split_count=$("$bin_directory/archmuxctl" stats | awk '$1 == "requests.expanded" { print $2 }')
((split_count == ${#objects[@]})) || fail "archmux split only $split_count of ${#objects[@]} compiles"
echo "All ${#objects[@]} GPU objects are identical, and archmux split each compile."
