#!/bin/sh
# gcc runs its LTRANS jobs through $MAKE, which the launcher points here. The last -j wins.
# The launcher has taken the jobserver's tokens already, and make would warn about a -j under a jobserver.
unset MAKEFLAGS MFLAGS
# gcc probes for make, and links serially without it.
command -v "${ARCHMUX_LTO_MAKE%% *}" >/dev/null || exit 127
# shellcheck disable=SC2086  # The variable may hold options too.
exec ${ARCHMUX_LTO_MAKE:?} "$@" "-j${ARCHMUX_LTO_JOBS:?}"
