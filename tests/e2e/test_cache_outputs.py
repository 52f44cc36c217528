"""The cache stores only what its own run wrote, whoever else writes the same path."""

import os

import clang
import pytest
from edits import build, assert_stored
from harness import TIMEOUT, wait_until

SOURCE = "#warning printed\nint get_mode(){return MODE;}\n"
COMMANDS = {
    "gcc": "gcc -c a.c -o out",
    "gcc-depfile": "gcc -c a.c -MD -MT MODE -MF out",
    "gcc-assembly": "gcc -S a.c -o out",
    "gcc-split-dwarf": "gcc -g -gsplit-dwarf -c a.c -o out",
    "clang": "clang-19 -c a.c -o out",
    "link": "gcc -shared a.o -Wl,-z,unknown,-soname,MODE -o out",
    "nvcc-in-place": "nvcc -arch=sm_80 -Xcompiler -pedantic,-w -x cu -c a.c -o out",
}


def get_command(name, mode):
    return COMMANDS[name].replace("MODE", f"mode{mode}") + f" -DMODE={mode}"


@pytest.mark.parametrize("name", [name for name in COMMANDS if name != "nvcc-in-place"])
def test_output_that_is_replaced_while_the_launcher_prints(sandbox, name):
    sandbox.write("a.c", SOURCE)
    sandbox.check_output("gcc -w -DMODE=0 -c a.c")
    expected = sandbox.run(get_command(name, 1)).files["out"]
    (sandbox.work / "out").unlink()
    # The launcher blocks on the full pipe, after the tools have ended and before it stores the result.
    process = sandbox.start(f"head -c 65536 /dev/zero >&2; exec archmux {get_command(name, 1)}")
    wait_until(
        lambda: sandbox.list_processes() == [process.pid] and sandbox.read_files().get("out") == expected
    )
    sandbox.check_output(get_command(name, 2))
    assert (
        sandbox.wait_for_result(process).status == 0 and sandbox.read_log()[-1]["uncached"] == "input-changed"
    )
    for outcome in ("passed-through", "cached"):
        assert sandbox.run(f"rm out; archmux {get_command(name, 1)}").files["out"] == expected
        assert sandbox.read_log()[-1]["outcome"] == outcome


def test_in_place_output_of_a_split_compile_that_is_replaced(sandbox):
    sandbox.write("a.c", SOURCE)
    # Only the directory's existence is an input of the wrapper, so the compile is cacheable.
    ccbin = sandbox.write_host_compiler(
        "*cudafe1.cpp*", f'$REAL "$@"; until [ -d {sandbox.root}/open ]; do :; done; exit'
    )
    command = f"{get_command('nvcc-in-place', 1)} {ccbin}"
    process = sandbox.start(f"archmux {command}")
    wait_until(lambda: (sandbox.work / "out").exists() and (sandbox.work / "out").stat().st_size > 0)
    sandbox.check_output(f"echo other >out; mkdir {sandbox.root}/open")
    assert (
        sandbox.wait_for_result(process).status == 0 and sandbox.read_log()[-1]["uncached"] == "input-changed"
    )
    expected = sandbox.run(f"rm out; {command}").files["out"]
    for outcome in ("expanded", "cached"):
        assert sandbox.run(f"rm out; archmux {command}").files["out"] == expected
        assert sandbox.read_log()[-1]["outcome"] == outcome


def test_second_writer_that_shares_the_inode_during_the_compile(sandbox):
    """cc1 opens its output first, so the other compile truncates and fills the same file."""
    sandbox.write(
        "a.c", "#if MODE == 1\n#include <slow.h>\n#else\nint longer[9]={1,2,3,4,5,6,7,8,9};\n#endif\n"
    )
    sandbox.write(
        "slow.h", "#define TEN(x) x x x x x x x x x x\n" + "TEN(TEN(TEN(TEN(TEN(extern int a;)))))\n" * 9
    )
    command = "gcc -I. -S a.c -o out -DMODE="
    expected = sandbox.run(f"{command}1").files["out"]
    (sandbox.work / "out").unlink()
    process = sandbox.start(f"archmux {command}1")
    wait_until((sandbox.work / "out").exists)
    sandbox.check_output(f"{command}2")
    assert process.wait(TIMEOUT) == 0
    assert sandbox.run(f"rm out; archmux {command}1").files["out"] == expected


@pytest.mark.parametrize(
    "compiler", ["gcc -c", "gcc -S", "clang-19 -c", f"{clang.BARE_HIP} -x hip -c", "nvcc -c"]
)
def test_output_that_is_the_standard_output(sandbox, compiler):
    """The symlink is the test's own, since a failing tool deletes its output."""
    sandbox.write("a.c", "int a;\n")
    (sandbox.work / "stdout").symlink_to("/proc/self/fd/1")
    expected, actual = sandbox.run_plain_and_archmux(f"$A {compiler} a.c -o stdout >out")
    assert actual == expected and sandbox.read_log()[-1]["outcome"] == "passed-through"
    assert not compiler.startswith("gcc") or (expected.status == 0 and len(expected.files["out"][2]) > 0)


@pytest.mark.parametrize("compiler", ["gcc -Wa,-al", "clang-19 -Xclang -ast-dump"])
def test_output_that_cannot_be_printed_gives_the_compilers_status(sandbox, compiler):
    sandbox.write("a.c", "int a;\n")
    mount = "mkdir -p ../full; mount -t tmpfs -o size=4k none ../full; head -c 4096 /dev/zero >../full/filler"
    sandbox.check_output(f"archmux {compiler} -c a.c; rm -f a.o")
    script = f"unshare -rm sh -c '{mount}; $A {compiler} -c a.c >../full/out'"
    for cache in ("on", "off"):
        expected, actual = sandbox.run_plain_and_archmux(script, ARCHMUX_CACHE=cache)
        assert actual.status == expected.status and (expected.status != 0 or compiler.startswith("gcc"))


@pytest.mark.parametrize("compiler", ["gcc -x c -S", "gcc -x c -c", "nvcc -arch=sm_80 -ptx"])
def test_output_that_the_caller_holds_open(sandbox, compiler):
    sandbox.write("k.cu", "int k;\n")
    script = f"for run in 1 2; do rm -f out; exec 7<>out; $A {compiler} k.cu -o out; cat <&7; done"
    expected, actual = sandbox.run_plain_and_archmux(script)
    assert actual == expected and expected.stdout and sandbox.read_log()[-1]["outcome"] == "cached"


@pytest.mark.parametrize("compiler", ["gcc -x c -S", "nvcc -arch=sm_80 -ptx"])
def test_output_keeps_its_extended_attributes(sandbox, compiler):
    sandbox.write("k.cu", "int k;\n")
    os.setxattr(output := sandbox.write("out", "old"), "user.note", b"kept")
    expected = sandbox.run(f"{compiler} k.cu -o out").files
    for _ in range(2):
        assert sandbox.run(f"echo old >out; archmux {compiler} k.cu -o out").files == expected
        assert os.getxattr(output, "user.note") == b"kept"
    assert sandbox.read_log()[-1]["outcome"] == "cached"


def test_output_that_is_a_mount_point(sandbox):
    sandbox.write("a.c", "int a;\n")
    script = "unshare -rm sh -c ': >real; : >out; mount --bind real out; $A gcc -c a.c -o out'"
    expected, actual = sandbox.run_plain_and_archmux(f"{script}; {script}")
    assert actual == expected and expected.files["real"][2]


def test_path_that_one_tool_opens_twice(sandbox):
    sandbox.write("a.c", "int f(){return 1;}\n")
    expected, actual = sandbox.run_plain_and_archmux(
        "$A gcc -O3 -c a.c -fdump-noaddr -fdump-ipa-cgraph=dump -fdump-ipa-inline=dump"
    )
    assert actual == expected and expected.files["dump"][2]


def test_link_that_reopens_its_output(sandbox):
    """GNU ld keeps an eighth of the descriptor limit open, and closes the least recently used file."""
    sandbox.write("a.c", "static int a;\n")
    sandbox.check_output("gcc -c a.c; for index in $(seq 200); do cp a.o $index.o; done")
    assert_stored(sandbox, "ulimit -n 1024; $A gcc -shared [0-9]*.o -o out")
    assert build(sandbox, "ulimit -n 1024; $A gcc -shared [0-9]*.o -o out").hit


def test_report_that_cannot_be_printed_fails(sandbox):
    with open("/dev/full", "w") as full:
        process = sandbox.start("archmuxctl stats", stdout=full)
    assert process.wait(TIMEOUT) == 1 and b"standard output" in process.stderr.read()


def test_messages_of_two_commands_on_one_pipe_do_not_interleave(sandbox):
    for name in "ab":
        sandbox.write(f"{name}.c", "".join(f"#warning {name}{index}\n" for index in range(3000)))
    compile_both = "for name in a b; do $A gcc -fno-diagnostics-show-caret -c $name.c & done; wait"
    expected = [sandbox.run(f"gcc -fno-diagnostics-show-caret -c {name}.c").stderr for name in "ab"]
    process = sandbox.start("rm a.o b.o; " + compile_both, {"A": "archmux"})
    # Both launchers then wait for the pipe.
    wait_until(
        lambda: len(sandbox.list_processes()) == 3
        and all((sandbox.work / f"{name}.o").exists() for name in "ab")
    )
    actual = b""
    while chunk := os.read(process.stderr.fileno(), 4096):
        actual += chunk
    assert actual in (expected[0] + expected[1], expected[1] + expected[0]) and process.wait(TIMEOUT) == 0
