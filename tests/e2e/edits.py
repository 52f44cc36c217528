"""Builds a command again and again with one cache, and compares each build with the plain compiler."""

import json
import re
from dataclasses import dataclass

from harness import assert_results_equal


@dataclass
class BuildResult:
    outcome: str
    uncached: str
    hits: dict
    misses: dict
    files: dict

    @property
    def hit(self):
        return self.outcome == "cached"


def run_and_remove_outputs(sandbox, command, **env):
    """Runs `command` and removes the files that it creates. The sources keep their inodes and times."""
    before = set(sandbox.read_files())
    result = sandbox.run(command, **env)
    for name in set(result.files) - before:
        (sandbox.work / name).unlink()
    return result


def build(sandbox, command, status=0, compare=True, **env):
    """`command` has `$A` where the launcher goes."""
    sandbox.check_output("archmuxctl cache --zero")
    actual = run_and_remove_outputs(sandbox, command, **{"ARCHMUX_DIAGNOSTICS": "raw", **env}, A="archmux")
    assert actual.status == status, actual.stderr.decode()
    if compare:
        reference_launcher = ""
        if re.search(r"nvcc .*-g\b", command):
            reference_launcher = f"env LD_PRELOAD={sandbox.build_preload_library('fixed_pid')}"
        assert_results_equal(
            actual,
            run_and_remove_outputs(
                sandbox, command, **{"ARCHMUX_DIAGNOSTICS": "raw", **env}, A=reference_launcher
            ),
        )
    kinds = get_cache_report(sandbox)["kinds"]
    counts = [
        {kind: row[column] for kind, row in kinds.items() if row[column]} for column in ("hits", "misses")
    ]
    entry = sandbox.read_log()[-1]
    return BuildResult(entry["outcome"], entry.get("uncached", ""), *counts, actual.files)


def get_cache_report(sandbox, options="", **env):
    return json.loads(sandbox.check_output(f"archmuxctl cache --json {options}", **env))


def list_cache_entries(sandbox):
    return sorted((sandbox.root / "home-cache/archmux/store").glob("??/*"))


def assert_stored(sandbox, command, **env):
    """Builds twice, and asserts a miss and then a hit. Without a stored result no later build could be stale."""
    first = build(sandbox, command, compare=False, **env)
    assert (first.hit, first.uncached) == (False, "")
    second = build(sandbox, command, compare=False, **env)
    assert second.hit and second.files == first.files
    return second


def assert_rebuilds(sandbox, command, change, **env):
    """Asserts that the shell command `change` makes the stored `command` miss and changes k.o."""
    old = assert_stored(sandbox, command, **env)
    sandbox.check_output(change)
    new = build(sandbox, command, **env)
    assert not new.hit and new.files.get("k.o") != old.files.get("k.o")
