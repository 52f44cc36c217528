#!/usr/bin/env bash
# Runs Bazel's reference worker, with the compilers hidden from it: worker.sh DIRECTORY PORT [OPTION...]
# It runs any command for anyone and listens on every interface, so it starts only where loopback is the only one:
# in a private network namespace, as under `unshare -rn`.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=deploy/toolchains.sh
source deploy/toolchains.sh

(($# >= 2)) || fail "usage: tests/worker.sh DIRECTORY PORT [OPTION...]"
[[ -z $(ip -o link show up | grep -v ': lo:' || true) && -z $(ip route) && $(</proc/self/uid_map) != *4294967295 ]] ||
  fail "this is no private network namespace"

jar=/usr/share/bazel/A-server.jar
classes=$PWD/build/worker
mkdir -p "$classes" "$1"/{work,cas}
exec 9>"$classes/lock"
flock 9
if [[ ! -e $classes/built ]]; then
  find /usr/src/bazel-bootstrap/src/tools/remote/src/main -name '*.java' -print0 |
    xargs -0 javac -nowarn -proc:none -cp "$jar" -d "$classes"
  touch "$classes/built"
fi
exec 9>&-

# shellcheck disable=SC2016
hide_compilers='for directory in "$0" /usr/lib/llvm-* /usr/local/cuda*; do [ ! -d "$directory" ] || mount -t tmpfs none "$directory"; done; exec "$@"'
exec unshare -m sh -ec "$hide_compilers" "$TOOLCHAINS" java -XX:+UseSerialGC -cp "$classes:$jar" \
  com.google.devtools.build.remote.worker.RemoteWorker --listen_port "$2" --cas_path "$1/cas" --work_path "$1/work" "${@:3}"
