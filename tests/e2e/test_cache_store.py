"""The cache directory: corruption, size limits and ownership."""

import os
import random
import time

import pytest
from edits import build, get_cache_report, list_cache_entries, assert_stored
from harness import TWO_ARCHES, wait_until

NVCC = "$A nvcc -arch=sm_80 -MD -c k.cu"
CORRUPTIONS = {
    "flipped": lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:],
    "truncated": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "other-version": lambda data: data.replace(b"cache 1", b"cache 9", 1),
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_entries_are_misses(sandbox, corruption):
    assert_stored(sandbox, NVCC)
    for path in list_cache_entries(sandbox):
        path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert build(sandbox, NVCC).hits == {}
    assert get_cache_report(sandbox)["damaged"] > 0
    assert build(sandbox, NVCC).hit


def test_entries_under_other_names_are_misses(sandbox):
    assert_stored(sandbox, NVCC)
    paths = list_cache_entries(sandbox)
    for path, data in zip(paths[1:] + paths[:1], [path.read_bytes() for path in paths]):
        path.write_bytes(data)
    assert build(sandbox, NVCC).hits == {}


def test_saved_and_restored_by_ci(sandbox):
    assert_stored(sandbox, NVCC)
    sandbox.check_output(
        "cd ..; tar cf all.tar home-cache work/k.cu; rm -r home-cache work/k.cu; tar xmf all.tar; chmod -R go+rX home-cache"
    )
    assert build(sandbox, NVCC).hit
    assert (sandbox.root / "home-cache/archmux/store").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    "mount", ["-t tmpfs -o size=8k none", "-t tmpfs -o ro none"], ids=["full", "read-only"]
)
@pytest.mark.parametrize("command", [NVCC, "$A g++ -x c++ -c k.cu"], ids=["nvcc", "gcc"])
def test_directory_that_cannot_be_written(sandbox, command, mount):
    sandbox.write("k.cu", "int v(){return 1;}\n")
    (sandbox.root / "small").mkdir()
    script = f"unshare -rm sh -c 'mount {mount} ../small && {command} && {command}'"
    expected, actual = sandbox.run_plain_and_archmux(script, ARCHMUX_CACHE_DIR="../small")
    assert (actual.status, actual.files) == (0, expected.files) and sandbox.read_log()[-1][
        "outcome"
    ] != "cached"
    assert (
        len(actual.stderr.splitlines()) == actual.stderr.count(b"Read-only file system") == ("-o ro" in mount)
    )


def test_read_only_cache_still_hits(sandbox):
    assert_stored(sandbox, NVCC)
    directory = sandbox.root / "home-cache"
    assert build(sandbox, f"unshare -rm sh -c 'mount -o bind,ro {directory} {directory} && {NVCC}'").hit


def compile_random_data(sandbox, seed, **env):
    """Compiles a source whose entry has 100 KB of incompressible data. Returns whether it was a hit."""
    sandbox.write(f"{seed}.bin", random.Random(seed).randbytes(100_000))
    sandbox.write(f"{seed}.c", f'asm(".incbin \\"{seed}.bin\\"");\n')
    sandbox.check_output(f"archmux gcc -c {seed}.c", **env)
    return sandbox.read_log()[-1]["outcome"] == "cached"


def test_least_recently_used_entries_are_evicted(sandbox):
    for seed in range(12):
        compile_random_data(sandbox, seed, ARCHMUX_CACHE_SIZE="800 kib")
        wait_until(lambda: get_cache_report(sandbox)["bytes"] <= 800 << 10 and not sandbox.list_processes())
        assert compile_random_data(sandbox, 0)
    assert get_cache_report(sandbox)["bytes"] == sum(
        -(-path.stat().st_size // 4096) * 4096 for path in list_cache_entries(sandbox)
    )
    assert compile_random_data(sandbox, 11) and not compile_random_data(sandbox, 1)


def test_trim_and_clear_touch_only_entries(sandbox):
    for seed in range(3):
        compile_random_data(sandbox, seed)
    (sandbox.root / "home-cache/archmux/mine").write_text("kept")
    assert 0 < get_cache_report(sandbox, "--trim", ARCHMUX_CACHE_SIZE="200K")["bytes"] <= 200 << 10
    assert "whole-command" in sandbox.check_output("archmuxctl cache")
    assert get_cache_report(sandbox, "--clear")["bytes"] == 0 and list_cache_entries(sandbox) == []
    assert (sandbox.root / "home-cache/archmux/mine").read_text() == "kept"


def test_entries_with_future_times_are_evicted_first(sandbox):
    compile_random_data(sandbox, 0)
    for path in list_cache_entries(sandbox):
        os.utime(path, (time.time() + 86400,) * 2)
    compile_random_data(sandbox, 1)
    get_cache_report(
        sandbox, "--trim", ARCHMUX_CACHE_SIZE=f"{(get_cache_report(sandbox)['bytes'] >> 10) - 90}K"
    )
    assert compile_random_data(sandbox, 1) and not compile_random_data(sandbox, 0)


def write_user_files(sandbox):
    """Fills data/store with files that are named like archmux's. Returns them, with their modes and contents."""
    entry_name = "0" * 30
    for name in [
        "orders/list.csv",
        f"ab/{entry_name}",
        "ab/notes",
        "insurance.claim",
        "0" * 32 + ".claim",
        "tally.0",
        "trim.lock",
    ]:
        sandbox.write(f"data/store/{name}", "user 1\n")
    sandbox.write(f"data/elsewhere/{entry_name}", "archmux cache 1\n")
    sandbox.write("data/elsewhere/empty", "")
    for name, target in {"cd": "elsewhere", "link": "elsewhere", "tally.1": "elsewhere/empty"}.items():
        (sandbox.work / "data/store" / name).symlink_to(sandbox.work / "data" / target)
    return sandbox.read_files()


@pytest.mark.parametrize("mode", [0o700, 0o755, 0o775], ids=oct)
def test_users_own_store_directory_is_not_changed(sandbox, mode):
    (sandbox.work / "data/store").mkdir(parents=True)
    (sandbox.work / "data/store").chmod(mode)
    expected = write_user_files(sandbox)
    sandbox.env["ARCHMUX_CACHE_DIR"] = str(sandbox.work / "data")
    sandbox.write("c.c", "int c;\n")
    sandbox.check_output("archmux gcc -c c.c; archmux gcc -c c.c")
    assert get_cache_report(sandbox)["kinds"]["whole-command"]["misses"] >= 1
    # A private directory is used in place, and there an entry that belongs under the symlink `cd` is not stored.
    assert mode == 0o700 or sandbox.read_log()[-1]["outcome"] == "cached"
    assert get_cache_report(sandbox, "--clear --zero")["bytes"] == 0
    actual = sandbox.read_files()
    # The link count of a directory includes its subdirectories.
    assert {name: actual[name][::2] for name in expected} == {
        name: info[::2] for name, info in expected.items()
    }


def test_symlink_to_a_users_directory_is_not_followed(sandbox):
    sandbox.write("target/notes", "user\n")
    sandbox.check_output(
        "mkdir -p $XDG_CACHE_HOME/archmux; chmod 700 target; ln -s $PWD/target $XDG_CACHE_HOME/archmux/store"
    )
    assert not compile_random_data(sandbox, 0) and compile_random_data(sandbox, 0)
    assert os.listdir(sandbox.work / "target") == ["notes"]


@pytest.mark.parametrize(
    "change", ["sed -i 2d CACHEDIR.TAG; touch stray", "rm CACHEDIR.TAG"], ids=["old-tag", "no-tag"]
)
def test_restored_store_of_version_0_3_is_recognized(sandbox, change):
    compile_random_data(sandbox, 0)
    store = sandbox.root / "home-cache/archmux/store"
    sandbox.check_output(f"cd {store}; {change}; chmod -R go+rX .")
    assert compile_random_data(sandbox, 0) and store.stat().st_mode & 0o077 == 0
    assert get_cache_report(sandbox, "--clear")["bytes"] == 0 and list_cache_entries(sandbox) == []


def test_many_writers_while_it_is_trimmed(sandbox):
    for index in range(8):
        sandbox.write(f"{index}.c", f"int v(){{return {index};}}\n")
    script = "for i in $(seq 48); do $A gcc -c $((i % 8)).c -o $i.o & done; wait"
    build(sandbox, script, ARCHMUX_CACHE_SIZE="100K")
    build(sandbox, script, ARCHMUX_CACHE_SIZE="100K")
    wait_until(lambda: not sandbox.list_processes())


@pytest.mark.parametrize("value", ["off", "0", " OFF\r"])
def test_cache_can_be_disabled(sandbox, value):
    sandbox.check_output(
        f"archmux nvcc {TWO_ARCHES} -c k.cu && archmux nvcc {TWO_ARCHES} -c k.cu", ARCHMUX_CACHE=value
    )
    assert [entry["outcome"] for entry in sandbox.read_log()] == ["expanded"] * 2 and list_cache_entries(
        sandbox
    ) == []
    assert b"the cache is off" in sandbox.run("archmuxctl cache", ARCHMUX_CACHE=value).stderr


@pytest.mark.parametrize(
    "name, value",
    [
        ("ARCHMUX_CACHE_SIZE", "10"),
        ("ARCHMUX_CACHE_SIZE", "-1G"),
        ("ARCHMUX_CACHE", "maybe"),
        ("ARCHMUX_CACHE_DIR", "~/cache"),
    ],
)
def test_invalid_setting_is_reported_and_still_compiles(sandbox, name, value):
    result = sandbox.run("archmux nvcc -c k.cu", **{name: value})
    assert result.status == 0 and name.encode() in result.stderr and sorted(result.files) == ["k.cu", "k.o"]


def test_another_users_cache_is_not_used(sandbox):
    assert_stored(sandbox, NVCC)
    store = sandbox.root / "home-cache/archmux/store"
    if os.geteuid() == 0:
        os.chown(store, 12345, 12345)
    else:
        store.rename(store.with_name("old"))
        store.symlink_to("/usr")
    sandbox.write("c.c", "int c;\n")
    actual = sandbox.run(f"for i in 1 2 3 4; do $A gcc -c c.c -o $i.o & done; wait; {NVCC}", A="archmux")
    assert sandbox.read_log()[-1]["outcome"] == "expanded"
    assert len(actual.stderr.splitlines()) == actual.stderr.count(b"another user's") == 1
    assert b"another user's" in sandbox.run("archmuxctl cache").stderr
