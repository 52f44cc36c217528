#!/usr/bin/env python3
"""Runs clang-tidy on the C++ sources, with the compile commands of the release build.

Most of clang-tidy's time goes into the library headers, so by default the sources of each unity batch are
checked as one translation unit. They are concatenated, not included, because the static analyzer and several
checks only examine the main file.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD_DIRECTORY = ROOT / "build" / "release"
# The static analyzer's default limit of 225000 nodes costs 2 s for most functions that use the standard
# library. Only --per-file keeps it.
FAST_ANALYZER_OPTIONS = ["-Xclang", "-analyzer-config", "-Xclang", "max-nodes=15000"]


@dataclass
class TranslationUnit:
    sources: list[Path]
    compile_options: list[str]


def read_translation_units() -> list[TranslationUnit]:
    """Returns one unit for each compile command, without the generated sources."""
    units = []
    for entry in json.loads((BUILD_DIRECTORY / "compile_commands.json").read_text()):
        path = Path(entry["file"])
        names = re.findall(r'#include "(.*)"', path.read_text()) if path.parent.name == "Unity" else [path]
        sources = [
            source for name in names if BUILD_DIRECTORY not in (source := Path(name).resolve()).parents
        ]
        arguments = shlex.split(entry["command"])
        if sources:
            units.append(TranslationUnit(sources, arguments[1 : arguments.index("-o")]))
    return units


def run_clang_tidy(unit: TranslationUnit) -> bool:
    """Prints the diagnostics of `unit` with their original locations. Returns whether there were none."""
    lines = [
        (f"{source}:{number}:", line)
        for source in unit.sources
        for number, line in enumerate(source.read_bytes().splitlines(), 1)
    ]
    config = next(path for parent in unit.sources[0].parents if (path := parent / ".clang-tidy").exists())
    # Under ROOT, so that a config with InheritParentConfig finds the top-level one.
    with tempfile.NamedTemporaryFile(dir=BUILD_DIRECTORY, suffix=".cc") as main_file:
        main_file.writelines(line + b"\n" for _, line in lines)
        main_file.flush()
        command = ["clang-tidy-19", "--quiet", f"--config-file={config}", main_file.name, "--"]
        command += [*unit.compile_options, "-Wno-unknown-warning-option"]
        result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output = re.sub(rf"{re.escape(main_file.name)}:(\d+):", lambda m: lines[int(m[1]) - 1][0], result.stdout)
    print(re.sub(r"(?m)^\d+ warnings? generated\.\n", "", output), end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="check only the sources under these paths")
    parser.add_argument("--per-file", action="store_true", help="analyze each source separately, in depth")
    parser.add_argument("--shard", default="1/1", metavar="INDEX/COUNT", help="check every COUNTth unit")
    options = parser.parse_args()
    match = re.fullmatch(r"(\d+)/(\d+)", options.shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        parser.error(f"--shard {options.shard}: expected INDEX/COUNT with 1 <= INDEX <= COUNT")

    paths = [path.resolve() for path in options.paths] or [ROOT]
    analyzer_options = [] if options.per_file else FAST_ANALYZER_OPTIONS
    units = []
    for unit in read_translation_units():
        sources = [source for source in unit.sources if any(map(source.is_relative_to, paths))]
        groups = [[source] for source in sources] if options.per_file else [sources]
        units += [
            TranslationUnit(group, unit.compile_options + analyzer_options) for group in groups if group
        ]
    if not units:
        parser.error(f"{BUILD_DIRECTORY} compiles no source under {', '.join(map(str, paths))}")
    # Largest first, so that all workers finish at about the same time.
    units.sort(key=lambda unit: (-sum(source.stat().st_size for source in unit.sources), unit.sources))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(run_clang_tidy, units[int(match[1]) - 1 :: int(match[2])]))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
