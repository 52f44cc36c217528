#!/usr/bin/env bash
# Checks the format, the lints and the types of every source. Needs the release build, with its tests.
# clang-tidy checks each target as one translation unit. With --all it checks each source separately, which finds
# missing includes and analyzes longer paths, at half a minute for each source.
# INDEX/COUNT, such as 1/3, selects one shard of the sources.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ $* =~ ^(--all( [0-9]+/[0-9]+)?)?$ ]] || { echo "usage: tests/lint.sh [--all [INDEX/COUNT]]" >&2; exit 2; }
tidy_options=()
[[ -z $* ]] || tidy_options=(--per-file --shard "${2:-1/1}")

sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

deploy/setup.sh lint
sources '*.cc' '*.h' '*.cu' '*.hip' | xargs -0 clang-format-19 --dry-run -Werror
sources '*.sh' '*.bash' .ci/run 'deploy/packaging/p*' | xargs -0 shellcheck
# Finds Debian's modules even if another Node.js is first on PATH.
export NODE_PATH=/usr/share/nodejs:/usr/lib/nodejs
sources '*.js' | xargs -0 eslint --format unix
sources '*.js' | xargs -0 tsc --allowJs --checkJs --noEmit --strict --target es2020 --typeRoots daemon/dashboard
sources '*.py' | xargs -0 black --line-length 110 --check --quiet --diff
sources 'tests/bench/*.py' tests/tidy.py | xargs -0 mypy --strict --cache-dir build/mypy
tests/tidy.py "${tidy_options[@]}"
