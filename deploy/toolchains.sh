# shellcheck shell=bash disable=SC2034
# Sourced by other scripts. TOOLCHAINS is the directory of the compilers that Debian lacks.
TOOLCHAINS=${ARCHMUX_TOOLCHAINS:-${XDG_CACHE_HOME:-$HOME/.cache}/archmux-toolchains}
# The default test run uses the first version.
CUDA_VERSIONS=(13.0 12.9 13.2)

fail() {
  echo "${0##*/}: $*" >&2
  exit 1
}
