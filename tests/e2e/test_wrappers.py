"""Wrappers and specs files, which give the real compiler what no command line shows."""

import shutil

import pytest
from edits import assert_rebuilds, build, assert_stored
from harness import TWO_ARCHES, KERNEL

NVCC = "$A nvcc -arch=sm_80 -c k.cu"
HOST_FUNCTION = "int f(int x){return x>1?x:2;}\n"


def write_wrapper(sandbox, text):
    return f"-ccbin {sandbox.write('wrapper/g++', text, 0o755)}"


@pytest.mark.parametrize("cache", ["on", "off"])
@pytest.mark.parametrize("flags", ["-fprofile-generate", "-fstack-usage", "@flags"])
def test_hidden_flag_that_needs_the_real_output_path(sandbox, cache, flags):
    sandbox.write("k.cu", "#warning once\n" + KERNEL + HOST_FUNCTION)
    sandbox.write("flags", "-fprofile-generate")
    ccbin = write_wrapper(sandbox, f'#!/bin/sh\nexec g++ -frandom-seed=1 {flags} "$@"\n')
    expected, actual = sandbox.run_plain_and_archmux(
        f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu; strings k.o | grep gcda; rm k.o", ARCHMUX_CACHE=cache
    )
    assert (actual.stdout, actual.stderr, sorted(actual.files)) == (
        expected.stdout,
        expected.stderr,
        sorted(expected.files),
    )
    assert "k.su" in expected.files or f"{sandbox.work}/k.gcda".encode() in expected.stdout
    assert (sandbox.read_log()[0]["outcome"], sandbox.read_log()[0]["early-host"]) == (
        "expanded",
        "host-flag",
    )


def test_specs_file_that_adds_a_flag(sandbox):
    sandbox.write("k.cu", KERNEL + HOST_FUNCTION)
    ccbin = write_wrapper(sandbox, '#!/bin/sh\nexec g++ -Bprefix/ "$@"\n')
    sandbox.write(
        "prefix/specs",
        sandbox.check_output("g++ -dumpspecs").replace("*cc1plus:\n", "*cc1plus:\n-fprofile-arcs "),
    )
    expected, actual = sandbox.run_plain_and_archmux(f"{NVCC} {ccbin}; strings k.o | grep gcda")
    assert actual.stdout == expected.stdout == f"{sandbox.work}/k.gcda\n".encode()


def test_hidden_debug_info_names_no_scratch_directory(sandbox):
    ccbin = write_wrapper(sandbox, '#!/bin/sh\nexec g++ -g "$@"\n')
    assert_stored(sandbox, f"{NVCC} {ccbin}")
    expected, actual = sandbox.run_plain_and_archmux(f"{NVCC} {ccbin}; strings k.o | grep -F $TMPDIR | sort")
    assert actual.stdout == expected.stdout != b""


def test_early_host_compile_resumes_once_the_wrapper_adds_no_flag(sandbox):
    for index, flag in enumerate(["-fprofile-arcs", "-O2 -B/nowhere", "-O2 -B/nowhere"]):
        ccbin = write_wrapper(sandbox, f'#!/bin/sh\nexec g++ {flag} "$@"\n')
        sandbox.check_output(f"archmux nvcc {ccbin} -arch=sm_80 -c k.cu -o {index}.o")
    assert [line["early-host"] for line in sandbox.read_log()] == ["host-flag", "host-flag", "bound"]


def write_assembler(sandbox, script):
    sandbox.write("k.c", "int k;\n")
    sandbox.write("tools/as", script.replace("AS", shutil.which("as")), 0o755)
    return "$A gcc -Btools/ -c k.c"


SHELL = '#!/bin/bash\nvalue={}\nexec AS "$@"\n'
PERL = '#!/usr/bin/perl\nmy $value = {};\nexec "AS", @ARGV;\n'


@pytest.mark.parametrize(
    "script",
    [
        *map(
            SHELL.format, ["$EPOCHSECONDS", "${EPOCHREALTIME}", "$((RANDOM % 9))", "$$", "$(printf '%(%s)T')"]
        ),
        *map(
            SHELL.format, ["$(od -N4 /dev/urandom)", "$(cat /proc/sys/kernel/random/uuid)", "$(shuf -i 1-9)"]
        ),
        *map(
            SHELL.format,
            ["$([ k.c -nt k.cu ])", "$(nproc)", "$(readlink /proc/self)", "1; declare -i n=RANDOM"],
        ),
        *map(SHELL.format, ["$(awk 'BEGIN{print rand()}')"]),
        *map(PERL.format, ["time", "rand", "$$", "$^T"]),
        '#!/usr/bin/python3\nimport os, sys, time\nvalue = time.time()\nos.execv("AS", sys.argv)\n',
    ],
    ids=lambda script: script.split("\n")[-3],
)
def test_wrapper_that_reads_a_clock_or_a_random_number(sandbox, script):
    assert build(sandbox, write_assembler(sandbox, script)).uncached == "time-macro"


@pytest.mark.parametrize(
    "script",
    [
        SHELL.format("$(basename $0 | sed s/a/b/) \n# $RANDOM"),
        SHELL.format("$(awk 1 k.c)"),
        PERL.format('"$!"; use Cwd; use File::Basename'),
    ],
)
def test_wrapper_that_reads_neither_is_cached(sandbox, script):
    assert_stored(sandbox, write_assembler(sandbox, script))


@pytest.mark.parametrize("value", ['(stat "k.c")[9]', "`stat -c %Y k.c` + 0"])
def test_wrapper_that_reads_a_files_time(sandbox, value):
    command = write_assembler(sandbox, f'#!/usr/bin/perl\nexec "AS", "--defsym=t=" . ({value}), @ARGV;\n')
    assert_rebuilds(sandbox, command, "touch -d 2020-01-01 k.c")


@pytest.mark.parametrize("name, real", [("site-gcc", "gcc"), ("as", "as")])
def test_compiled_wrapper_that_is_named_like_a_tool(sandbox, name, real):
    body = f'*argv = "/usr/bin/{real}"; return time(0) > 0 && execv(*argv, argv);'
    sandbox.write(
        "main.c", f"#include <time.h>\n#include <unistd.h>\nint main(int argc, char** argv) {{ {body} }}"
    )
    sandbox.check_output(f"mkdir tools; gcc main.c -o tools/{name}")
    compiler = "gcc -Btools/" if name == "as" else f"tools/{name}"
    assert build(sandbox, f"$A {compiler} -c main.c").uncached == "time-macro"


@pytest.mark.parametrize("command", ["gcc -c k.c", "clang-19 -fno-integrated-cc1 -c k.c", "g++ -c k.c"])
def test_real_driver_is_no_wrapper(sandbox, command):
    sandbox.write("k.c", "int k;\n")
    assert_stored(sandbox, f"$A {command}")
    sandbox.check_output("touch -d 2020-01-01 k.c")
    assert build(sandbox, f"$A {command}").hit


def test_host_wrapper_that_defines_a_timestamp(sandbox):
    ccbin = write_wrapper(sandbox, '#!/bin/bash\nexec g++ -DSTAMP=$EPOCHSECONDS "$@"\n')
    assert build(sandbox, f"{NVCC} {ccbin}").uncached == "time-macro"


@pytest.mark.parametrize("name", ["$HOSTNAME", "$(hostname)", "$(uname -n)"])
def test_wrapper_that_reads_the_host_name(sandbox, name):
    command = write_assembler(sandbox, f'#!/bin/bash\nexec AS --defsym {name}=1 "$@"\n')
    on_host = "unshare -ru sh -c 'hostname {} && " + command + "'"
    old = assert_stored(sandbox, on_host.format("one"))
    assert build(sandbox, on_host.format("two")).files["k.o"] != old.files["k.o"]


def test_native_cpu_from_a_specs_file(sandbox):
    sandbox.write("k.c", "int k;\n")
    sandbox.write("native.specs", "*self_spec:\n-march=native\n")
    assert_stored(sandbox, "$A gcc -specs=native.specs -c k.c")
    sandbox.write("cpuinfo", "model name\t: another\n")
    why = "ARCHMUX_DIAGNOSTICS=raw archmuxctl why -- gcc -specs=native.specs -c k.c"
    assert "the CPU has changed" in sandbox.check_output(
        f"unshare -rm sh -c 'mount --bind cpuinfo /proc/cpuinfo && {why}'"
    )


@pytest.mark.parametrize("name", ["./archmux-site", "archmux-site", "./archmux"])
def test_wrapper_that_is_named_like_the_launcher(sandbox, name):
    sandbox.write(name, '#!/bin/sh\nexec "$@" -DV=1\n', 0o755)
    sandbox.write("k.c", "int v=V;\n")
    sandbox.assert_matches_compiler(f"PATH=$PATH:.; $A {name} gcc -c k.c", "other-compiler")
