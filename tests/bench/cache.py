"""Compares archmux's cache with ccache and sccache, which `deploy/setup.sh bench` installs."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from comparison import (
    BIN,
    CORPUS,
    Variant,
    compare_variants,
    make_hip_command,
    make_nvcc_command,
    print_header,
    time_variant,
)

PEERS_BIN = (
    Path(os.environ.get("ARCHMUX_TOOLCHAINS", Path.home() / ".cache/archmux-toolchains")) / "peers/bin"
)
EXTRA_KERNEL = "__global__ void scale(float* values) { values[threadIdx.x] *= 2; }\n"
# For each source and kind of edit: the old text and its replacement.
# N in the replacement becomes a different number in each round.
EDITS = {
    "templates.cu": {
        "kernel": ("Epilogue{}(sums[i])", "Epilogue{}(sums[i] +\n N)"),
        "host": ("values(-4, 4)", "values(-4, N)"),
    },
    "thrust.cu": {
        "kernel": ("*= 2", "*=\n N"),
        "host": ("return thrust::reduce", "return N * thrust::reduce"),
    },
}


def make_cached_variant(argv: list[str], expected_outcome: str) -> Variant:
    env = {"ARCHMUX_CACHE": "on", "ARCHMUX_CACHE_DIR": os.path.abspath("archmux-cache")}
    return Variant("archmux", [str(BIN / "archmux"), *argv], env, expected_outcome)


def make_ccache_variant(argv: list[str]) -> Variant:
    return Variant("ccache", [str(PEERS_BIN / "ccache"), *argv], {"CCACHE_DIR": os.path.abspath("ccache")})


@contextlib.contextmanager
def start_sccache(argv: list[str]) -> Iterator[Variant]:
    program = str(PEERS_BIN / "sccache")
    env = {"SCCACHE_DIR": os.path.abspath("sccache"), "SCCACHE_SERVER_UDS": os.path.abspath("sccache.sock")}
    subprocess.run([program, "--start-server"], env={**os.environ, **env}, check=True, capture_output=True)
    try:
        yield Variant("sccache", [program, *argv], env)
    finally:
        subprocess.run([program, "--stop-server"], env={**os.environ, **env}, check=True, capture_output=True)


def bench_hits(repeats: int, before_round: Callable[[int], object] = lambda _: None) -> None:
    print_header()
    Path("plain.cc").write_text(
        '#include <iostream>\n#include <regex>\nint main() { std::cout << std::regex("a").flags(); }\n'
    )
    # ccache does not store the result of a source that is younger than a second.
    time.sleep(2)
    commands = {
        source: make_nvcc_command(source, "-O3") for source in ("templates.cu", "thrust.cu", "tiny.cu")
    }
    commands["plain.cc"] = ["g++", "-O2", "-c", "plain.cc", "-o", "out.o"]
    for source, argv in commands.items():
        time_variant(make_ccache_variant(argv))
        time_variant(make_cached_variant(argv, "outcome"))
        compare_variants(
            f"`{source}` unchanged",
            [make_ccache_variant(argv), make_cached_variant(argv, "cached")],
            20 * repeats,
            before_round,
        )


def bench_overlay_hits(repeats: int) -> None:
    """Puts the compilers, their headers and the corpus on overlayfs. Needs root, and `unshare -m`."""
    if os.readlink("/proc/self/ns/mnt") == os.readlink(f"/proc/{os.getppid()}/ns/mnt"):
        raise SystemExit("the overlay benchmark mounts over system directories: run it under `unshare -m`")
    directories = [Path("/usr/include"), Path("/usr/lib/gcc"), PEERS_BIN.parents[1], CORPUS]
    # A container engine unpacks an image's layers, which gives each file a change time from the clock.
    lower_layers = {directory: directory for directory in directories}
    for directory in directories[:2]:
        lower_layers[directory] = Path(tempfile.mkdtemp(dir=Path.cwd()))
        subprocess.run(["cp", "-aT", directory, lower_layers[directory]], check=True)
    # archmux trusts a large file's timestamps only once they are a minute old.
    time.sleep(61)

    def mount_overlays() -> None:
        for directory in directories:
            layers = Path(tempfile.mkdtemp(dir=Path.cwd()))
            for name in ("upper", "work"):
                (layers / name).mkdir()
            options = f"lowerdir={lower_layers[directory]},upperdir={layers}/upper,workdir={layers}/work"
            subprocess.run(["mount", "-t", "overlay", "-o", options, "overlay", directory], check=True)

    def unmount_overlays() -> None:
        subprocess.run(["umount", "--lazy", *directories], check=True)

    def remount_overlays(_round: int) -> None:
        unmount_overlays()
        mount_overlays()

    mount_overlays()
    print("In one mount:")
    bench_hits(repeats)
    print("The first compile in each new mount:")
    bench_hits(repeats, remount_overlays)
    unmount_overlays()


def compare_edits(title: str, name: str, kind: str, variants: list[Variant], repeats: int) -> None:
    source = (CORPUS / name).read_text() + (EXTRA_KERNEL if name == "thrust.cu" else "")
    old, new = EDITS[name][kind]
    assert old in source
    Path(name).write_text(source)
    for variant in variants:
        time_variant(variant)
    compare_variants(
        title,
        variants,
        repeats,
        lambda round_index: Path(name).write_text(
            source.replace(old, new.replace("N", str(round_index + 5)))
        ),
    )
    print_cached_steps(variants[-1])


def print_cached_steps(variant: Variant) -> None:
    why_command = [str(BIN / "archmuxctl"), "why", "--json", "--", *variant.argv[1:]]
    steps = json.loads(subprocess.check_output(why_command, env={**os.environ, **variant.env}))["steps"]
    kinds = Counter(step["kind"] for step in steps if step["last"] == "cached")
    print(f"| | Cached: {', '.join(f'{count} {kind}' for kind, count in kinds.items())} |", flush=True)


def bench_edits(repeats: int) -> None:
    print_header()
    for name, edits in EDITS.items():
        argv = make_nvcc_command(os.path.abspath(name), "-O3")
        # sccache gets a separate output file, since its server creates files with other permissions.
        with start_sccache([*argv[:-1], "peer.o", "-t2"]) as peer:
            for kind in edits:
                compare_edits(
                    f"`{name}`, {kind} edit",
                    name,
                    kind,
                    [peer, make_cached_variant(argv, "outcome")],
                    repeats,
                )
    shutil.copy(CORPUS / "templates.hip", ".")
    argv = make_hip_command(os.path.abspath("templates.hip"))
    for kind in ("host", "kernel"):
        compare_edits(
            f"`templates.hip`, {kind} edit",
            "templates.cu",
            kind,
            [make_ccache_variant(argv), make_cached_variant(argv, "outcome")],
            repeats,
        )


def bench_cold(repeats: int) -> None:
    print_header()
    commands = {
        source: make_nvcc_command(source, "-O3") for source in ("templates.cu", "thrust.cu", "tiny.cu")
    }
    commands["templates.hip"] = make_hip_command("templates.hip")
    for source, argv in commands.items():
        cold = make_cached_variant(argv, "expanded")
        cold.prepare = lambda: shutil.rmtree("archmux-cache", ignore_errors=True)
        compare_variants(
            f"`{source}`, empty cache", [Variant("Cache off", cold.argv, {}, "expanded"), cold], repeats
        )
