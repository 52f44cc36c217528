#!/usr/bin/env bash
# Installs what the tests need, builds archmux and runs the tests.
#   tests/run.sh                the default stage
#   tests/run.sh --list         lists the stages
#   tests/run.sh --stage NAME   one stage, which installs and builds what it needs
#   tests/run.sh --full         every stage; continues after a failure, and names the failed stages at the end
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/toolchains.sh
source deploy/toolchains.sh

# Prints the stages NAME-1 to NAME-COUNT. Arguments: NAME COUNT DESCRIPTION.
list_shards() {
  local index
  for index in $(seq "$2"); do echo "$1-$index $3, shard $index/$2"; done
}

# Prints each stage's name and description. The description of a shard ends with INDEX/COUNT.
list_stages() {
  echo "default Unit tests, and end-to-end tests with minimal CUDA and HIP headers"
  list_shards lint 3 "Every linter, with clang-tidy on each source separately"
  list_shards real-headers 4 "All end-to-end tests and their variants with the toolkits' headers"
  for version in "${CUDA_VERSIONS[@]:1}"; do
    list_shards "nvcc-$version" 2 "The tests that depend on nvcc's version, with nvcc $version and its headers"
  done
  echo "random-edits Six sequences of random edits for each compiler"
  echo "faults 1,000 random faults"
  echo "fuzz Each libFuzzer target"
  echo "pytorch A PyTorch extension"
  echo "systemd The Debian package under systemd, in a container; needs root or sudo"
  echo "tsan The daemon under ThreadSanitizer"
  echo "asan-unit Unit tests under AddressSanitizer and UBSan, with 5,000 cases for each property"
  list_shards asan 3 "End-to-end tests and their variants under AddressSanitizer and UBSan"
}

# Arguments: PRESET CMAKE_OPTION...
build_preset() {
  cmake --preset "$1" --log-level=WARNING "${@:2}"
  cmake --build --preset "$1"
}

# Arguments: PRESET PYTEST_ARGUMENT... Many tests wait for a timeout, so there are more workers than CPUs.
run_end_to_end_tests() {
  ARCHMUX_TEST_BIN=$PWD/build/$1/bin ARCHMUX_TOOLCHAINS=$TOOLCHAINS \
    pytest-3 -q -n "$(($(nproc) * 3 / 2))" -p no:cacheprovider --tb=short "${@:2}"
}

run_stage() {
  local stage=$1 description preset=release shard=1/1
  description=$(list_stages | awk -v stage="$stage" '$1 == stage')
  [[ -n $description ]] || fail "unknown stage '$stage': tests/run.sh --list prints the names"
  echo "Stage ${description/ /: }"
  [[ $description != *", shard "* ]] || shard=${description##* }
  export ARCHMUX_TEST_CUDA=${CUDA_VERSIONS[0]} ARCHMUX_TEST_SHARD=$shard
  [[ $stage == default ]] || export ARCHMUX_TEST_VARIANTS=all
  [[ $stage != asan-* ]] || preset=sanitize

  deploy/setup.sh build test
  [[ ! $stage =~ ^(fuzz|pytorch|systemd|tsan|asan-.*)$ ]] || deploy/setup.sh full
  build_preset "$preset" -DBUILD_TESTING=ON
  case $stage in
    default)
      RC_PARAMS="seed=1" build/release/bin/unit_tests --gtest_brief=1
      run_end_to_end_tests release tests/e2e
      ;;
    lint-*) tests/lint.sh --all "$shard" ;;
    real-headers-*) ARCHMUX_TEST_HEADERS=real run_end_to_end_tests release tests/e2e ;;
    nvcc-*)
      ARCHMUX_TEST_CUDA=$(cut -d- -f2 <<<"$stage") ARCHMUX_TEST_HEADERS=real run_end_to_end_tests release \
        tests/e2e/test_{cache_stale,cache_steps,cmake,depfile,diagnostics,drop_in,errors,module_id,optimizations,remote,verify}.py \
        -k 'not hip and (not test_remote.py or no_cuda or every_variable)'
      ;;
    random-edits)
      ARCHMUX_TEST_SEEDS=6 ARCHMUX_TEST_HEADERS=real \
        run_end_to_end_tests release tests/e2e/test_cache_stale.py::test_random_edits
      ;;
    faults)
      ARCHMUX_TEST_FAULTS=1000 ARCHMUX_TEST_HEADERS=real \
        run_end_to_end_tests release -rP tests/e2e/test_faults.py::test_random_faults
      ;;
    fuzz)
      build_preset fuzz
      ARCHMUX_TEST_HEADERS=real run_end_to_end_tests release -rP tests/e2e/full_fuzz.py
      ;;
    pytorch) ARCHMUX_TEST_HEADERS=real run_end_to_end_tests release tests/e2e/full_pytorch.py ;;
    systemd) ARCHMUX_TEST_HEADERS=real run_end_to_end_tests release tests/e2e/full_service.py ;;
    tsan)
      build_preset threads
      ARCHMUX_TEST_DAEMON=$PWD/build/threads/bin/archmuxd TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/tsan.supp" \
        run_end_to_end_tests release tests/e2e/test_{daemon,limits,monitoring,reports}.py
      ;;
    asan-unit) RC_PARAMS="seed=2 max_success=5000" build/sanitize/bin/unit_tests --gtest_brief=1 ;;
    # A sanitized launcher is not static, so its packages are not those that users get.
    asan-*) run_end_to_end_tests sanitize tests/e2e --ignore tests/e2e/test_install.py ;;
  esac
}

run_all_stages() {
  local stage failed_stages=()
  for stage in $(list_stages | cut -d' ' -f1); do
    tests/run.sh --stage "$stage" || failed_stages+=("$stage")
  done
  ((${#failed_stages[@]} == 0)) || fail "failed stages: ${failed_stages[*]}"
}

case "$# ${1-}" in
  "0 ") run_stage default ;;
  "1 --list") list_stages | while read -r stage description; do printf '%-16s%s\n' "$stage" "$description"; done ;;
  "2 --stage") run_stage "$2" ;;
  "1 --full") run_all_stages ;;
  *) fail "usage: tests/run.sh [--list | --stage NAME | --full]" ;;
esac
