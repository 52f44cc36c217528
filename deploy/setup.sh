#!/usr/bin/env bash
# Installs what is missing on Debian 12 for each named purpose.
#   build   the libraries and tools that build archmux
#   hip     clang and ROCm's headers, for the demo on a machine with no nvcc
#   test    the test tools, and the compilers that the tests run
#   full    what only tests/run.sh --full needs
#   bench   the peers that the benchmarks run
#   lint    the formatters and linters
set -euo pipefail
# shellcheck source=deploy/toolchains.sh
source "$(dirname "$0")/toolchains.sh"

HIP_PACKAGES=(clang-19 clang-tools-19 lld-19 llvm-19 libamdhip64-dev rocm-device-libs)

install_debian() {
  local missing=() sudo_prefix=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo_prefix=(sudo)
  echo "Installing ${missing[*]}"
  "${sudo_prefix[@]}" apt-get update -qq
  "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Usage: install_conda_packages DIRECTORY PACKAGE...
install_conda_packages() {
  local installer
  installer=$(command -v micromamba mamba conda | head -n 1) || true
  [[ -n $installer ]] || fail "${*:2} come from conda-forge: put micromamba, mamba or conda on PATH"
  echo "Installing ${*:2} in $1"
  rm -rf "$1"
  "$installer" create -q -y -p "$1" --override-channels -c conda-forge "${@:2}" >/dev/null
}

# Usage: install_tools NAME PACKAGE...
# Installs the conda-forge packages in $TOOLCHAINS/NAME, unless they are there already.
install_tools() {
  local directory=$TOOLCHAINS/$1
  [[ ! -e $directory/installed ]] || return 0
  install_conda_packages "$directory" "${@:2}"
  touch "$directory/installed"
}

# Prometheus is only unpacked, since installing its package would start a service.
unpack_prometheus() {
  local directory=$TOOLCHAINS/prometheus
  [[ ! -e $directory/installed ]] || return 0
  mkdir -p "$directory"
  (cd "$directory" && apt-get download -qq prometheus 2>/dev/null && dpkg-deb -x prometheus_*.deb . && rm prometheus_*.deb)
  touch "$directory/installed"
}

# Debian 12's only nvcc is 11.8, in non-free.
install_cuda() {
  local directory=$TOOLCHAINS/cuda-$1
  [[ ! -e $directory/installed ]] || return 0
  install_conda_packages "$directory" "cuda-version=$1" cuda-nvcc-impl cuda-cudart-dev cuda-driver-dev libcurand-dev
  # clang expects the layout of NVIDIA's own installer.
  mkdir -p "$directory/for-clang/targets"
  ln -s .. "$directory/for-clang/targets/$(basename "$directory"/targets/*)"
  ln -s ../{bin,nvvm} "$directory"/targets/*/{include,lib} "$directory/for-clang"
  ln -s lib "$directory/for-clang/lib64"
  touch "$directory/installed"
}

(($#)) || fail "usage: deploy/setup.sh build|hip|test|full|bench|lint..."
for purpose; do
  case $purpose in
    build)
      install_debian cmake g++ make ninja-build pkg-config libboost1.81-dev libcli11-dev libdw-dev libelf-dev \
        libfmt-dev libgrpc++-dev libprotobuf-dev libspdlog-dev libsqlite3-dev libxxhash-dev libzstd-dev \
        bazel-bootstrap-source libssl-dev libsystemd-dev libtomlplusplus-dev prometheus-cpp-dev dpkg-dev file \
        nlohmann-json3-dev protobuf-compiler protobuf-compiler-grpc zlib1g-dev
      ;;
    hip) install_debian "${HIP_PACKAGES[@]}" ;;
    test)
      install_debian "${HIP_PACKAGES[@]}" clang-22 clang-tools-22 lld-22 llvm-22 hipcc libomp-19-dev graphviz \
        ccache libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev python3-pytest python3-pytest-xdist strace \
        bazel-bootstrap-data default-jdk-headless iproute2 openssl python3-grpcio python3-protobuf \
        busybox-static chromium fakeroot squashfs-tools fonts-dejavu-core man-db meson systemd zsh zstd
      [[ $(uname -m) != x86_64 ]] || install_debian libc6-i386
      unpack_prometheus
      for version in "${CUDA_VERSIONS[@]}"; do install_cuda "$version"; done
      # The first version whose driver starts jobs from threads.
      install_tools clang-23 clang-23
      # These versions support a FIFO jobserver. Debian 12's make uses a pipe, and its ninja has no jobserver support.
      install_tools build-tools make=4.4 ninja=1.13
      ;;
    full)
      install_debian curl libclang-rt-19-dev systemd-container
      install_tools pytorch 'pytorch=2.9.*=cpu_generic*' setuptools
      ;;
    bench) install_tools peers ccache=4.14 sccache ;;
    lint) install_debian black clang-format-19 clang-tidy-19 eslint git mypy node-typescript shellcheck ;;
    *) fail "unknown purpose '$purpose': choose from build, hip, test, full, bench and lint" ;;
  esac
done
