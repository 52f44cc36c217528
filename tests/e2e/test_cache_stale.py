"""Input changes that a cache could fail to detect. Each result must match the plain compiler's."""

import os
import random
import re
import shutil
import subprocess

import clang
import pytest
from edits import assert_rebuilds, build, list_cache_entries, assert_stored
from harness import TWO_ARCHES, find_processes, wait_until

NVCC = "$A nvcc -arch=sm_80 -MD -c k.cu"
GCC = "$A g++ -x c++ -MD -c k.cu -o k.o"
CLANG = "$A clang++-19 -x c++ -MD -c k.cu -o k.o"
HIP = f"$A {clang.BARE_HIP} -x hip -O2 -c k.cu"
EACH_COMPILER = pytest.mark.parametrize(
    "command", [NVCC, GCC, CLANG, HIP], ids=["nvcc", "gcc", "clang", "hip"]
)
EACH_HOST_COMPILER = pytest.mark.parametrize("command", [GCC, CLANG], ids=["gcc", "clang"])
USES_V = "int v(){return V;}\n"


@pytest.mark.parametrize("guard", ["#ifndef __CUDA_ARCH__", "#if __CUDA_ARCH__ == 860"])
def test_edit_to_code_of_one_pass(sandbox, guard):
    source = f"__host__ __device__ int v(){{\n{guard}\nreturn 111;\n#endif\nreturn 0;}}\n"
    sandbox.write("k.cu", source + "__global__ void k(int*p){*p=v();}\n")
    assert_rebuilds(sandbox, f"$A nvcc {TWO_ARCHES} -c k.cu", "sed -i s/111/222/ k.cu")


@pytest.mark.parametrize(
    "command, name, values",
    [
        (NVCC, "NVCC_APPEND_FLAGS", ["-DV=1", "-DV=2"]),
        (NVCC, "NVCC_PREPEND_FLAGS", ["-DV=1", "-DV=2"]),
        (NVCC, "INCLUDES", ["-DV=1", "-DV=2"]),
        (NVCC + " -DV=1", "PTXAS_FLAGS", ["-O3", "-O0"]),
        (NVCC + " '-DV=$FOO'", "FOO", ["1", "2"]),
        (NVCC + " -include v.h", "CPATH", ["a", "b"]),
        (GCC + " -include v.h", "CPLUS_INCLUDE_PATH", ["a", "b"]),
        (CLANG + " -include v.h", "CPATH", ["a", "b"]),
        (CLANG, "CCC_OVERRIDE_OPTIONS", ["# +-DV=1", "# +-DV=2"]),
        (GCC + " '-DV=__DATE__[4]'", "SOURCE_DATE_EPOCH", ["0", "1000000"]),
        ("$A hipcc --offload-arch=gfx906 -x hip -c k.cu", "HIPCC_COMPILE_FLAGS_APPEND", ["-DV=1", "-DV=2"]),
    ],
)
def test_changed_environment_variable(sandbox, command, name, values):
    sandbox.write("k.cu", USES_V)
    sandbox.write("a/v.h", "#define V 1\n")
    sandbox.write("b/v.h", "#define V 2\n")
    old = assert_stored(sandbox, command, **{name: values[0]})
    assert build(sandbox, command, **{name: values[1]}).files["k.o"] != old.files["k.o"]


@EACH_COMPILER
def test_new_header_that_shadows_another(sandbox, command):
    sandbox.write("k.cu", "#include <sub/v.h>\n" + USES_V)
    sandbox.write("b/sub/v.h", "#define V 1\n")
    assert_rebuilds(sandbox, f"{command} -Ia -Ib", "mkdir -p a/sub && echo '#define V 2' >a/sub/v.h")


@EACH_COMPILER
def test_has_include(sandbox, command):
    sandbox.write("k.cu", '#define V 1\n#if __has_include("v.h")\nint w(){return 2;}\n#endif\n' + USES_V)
    assert_rebuilds(sandbox, command, "touch v.h")
    assert build(sandbox, command).hit
    (sandbox.work / "v.h").unlink()
    assert build(sandbox, command).hit


@EACH_HOST_COMPILER
@pytest.mark.parametrize(
    "change",
    [
        "touch -r a/v.h time; printf '#define V 2\\n' >a/v.h; touch -r time a/v.h",
        "ln -sfn b symlink",
        "mv a old; mv b a",
        "rm a/v.h; ln -s ../b/v.h a/v.h",
        "echo '#define V 2' >nowhere",
        "rmdir first/dir.h; echo '#define W 2' >first/dir.h",
    ],
    ids=[
        "same-size-and-time",
        "symlink",
        "directory",
        "file-to-symlink",
        "dangling-symlink",
        "directory-to-file",
    ],
)
def test_change_in_the_file_system(sandbox, command, change):
    sandbox.write("k.cu", "#include <v.h>\n#include <dir.h>\nint v(){return V+W;}\n")
    sandbox.write("a/v.h", "#define V 1\n")
    sandbox.write("b/v.h", "#define V 2\n")
    sandbox.write("last/dir.h", "#define W 0\n")
    sandbox.check_output("ln -s a symlink; mkdir -p first/dir.h; ln -s ../nowhere first/v.h; touch time")
    assert_rebuilds(sandbox, f"{command} -Ifirst -Isymlink -Ilast", change)


@pytest.mark.parametrize("command, change", [(GCC, "touch -r a.h b.h"), (CLANG, "ln -f a.h b.h")])
def test_pragma_once_on_headers_that_become_identical(sandbox, command, change):
    sandbox.write("k.cu", 'int v(){return 0\n#include "a.h"\n#include "b.h"\n;}\n')
    for name in ("a.h", "b.h"):
        sandbox.write(name, "#pragma once\n+1\n")
    os.utime(sandbox.work / "a.h", (1000, 1000))
    assert_rebuilds(sandbox, command, change)


@pytest.mark.parametrize(
    "command, outer",
    [
        (f"{NVCC} --options-file outer", "--options-file inner"),
        (f"{GCC} @outer", "@inner"),
        (f"{CLANG} @outer", "@inner"),
        (f"{HIP} @outer", "@inner"),
    ],
)
def test_nested_options_file(sandbox, command, outer):
    sandbox.write("k.cu", USES_V)
    sandbox.write("outer", outer)
    sandbox.write("inner", "-DV=1")
    assert_rebuilds(sandbox, command, "echo -DV=2 >inner")


def test_header_of_hips_device_passes(sandbox):
    sandbox.write(
        "k.hip",
        clang.PRELUDE
        + '#ifdef __HIP_DEVICE_COMPILE__\n#include "v.h"\n#else\n#define V 0\n#endif\n__global__ void k(int*p){*p=V;}\n',
    )
    sandbox.write("v.h", "#define V 1\n")
    assert_rebuilds(sandbox, f"$A {clang.BARE_HIP} -O2 -c k.hip", "echo '#define V 2' >v.h")


def test_device_bitcode_library(sandbox):
    shutil.copytree(clang.DEVICE_LIBS, sandbox.work / "libs")
    sandbox.write("k.hip", clang.LIBRARY_KERNEL)
    command = f"$A clang++-19 --rocm-path=/usr --rocm-device-lib-path=libs {clang.AMD} {clang.HEADER_FLAGS} -O2 -c k.hip"
    assert_rebuilds(sandbox, command, "cp libs/oclc_finite_only_on.bc libs/oclc_finite_only_off.bc")


@EACH_COMPILER
def test_incbin(sandbox, command):
    sandbox.write(
        "k.cu", 'int v(){asm(".pushsection .data\\n.incbin \\"data\\"\\n.popsection"); return 1;}\n'
    )
    sandbox.write("data", "one")
    assert_rebuilds(sandbox, command, "printf two >data")


@EACH_COMPILER
@pytest.mark.parametrize("macro", ["__TIME__", "PASTE(__DA,TE__)", "__TIMESTAMP__"])
def test_time_macro(sandbox, command, macro):
    sandbox.write("k.cu", f"#define PASTE(a,b) a##b\nconst char*v(){{return {macro};}}\n")
    for _ in range(2):
        assert build(sandbox, command, compare=False).uncached == "time-macro"


def test_unexpanded_time_macro_is_cacheable(sandbox):
    sandbox.write("k.cu", "// __TIME__\n#define NOW __TIME__\nint v;\n")
    assert_stored(sandbox, GCC)


def test_source_that_is_edited_and_reverted_during_the_compile(sandbox):
    sandbox.write("k.cu", "__global__ void k(int*p){*p=111;}\n")
    edit = f'[ -e {sandbox.root}/edit ] && sed -i s/111/222/ k.cu; $REAL "$@"; s=$?; [ -e {sandbox.root}/edit ] && sed -i s/222/111/ k.cu; exit $s'
    command = f"$A nvcc {sandbox.write_host_compiler('*__CUDA_ARCH__=800*k.cu*', edit)} -arch=sm_80 -c k.cu"
    (sandbox.root / "edit").touch()
    assert build(sandbox, command, compare=False).uncached
    (sandbox.root / "edit").unlink()
    assert not build(sandbox, command).hit


@pytest.mark.parametrize(
    "change",
    ["sed -i s/1/2/ v.h", "cp v.h old; sed -i s/1/2/ v.h; cat old >v.h", "cp v.h first/v.h", "rm v.h"],
)
def test_header_that_changes_during_the_compile(sandbox, change):
    sandbox.write("k.cu", "#include <v.h>\n" + USES_V)
    sandbox.write("v.h", "#define V 1\n")
    (sandbox.work / "first").mkdir()
    # The assembler waits for that directory, after the compiler has read the header.
    sandbox.write(
        "gate/as", f'#!/bin/bash\nuntil [ -d {sandbox.root}/open ]; do :; done\nexec as "$@"\n', 0o755
    )
    process = sandbox.start(GCC + " -Ifirst -I. -Bgate", {"A": "archmux"})
    wait_until(lambda: set(find_processes("gate/as", "cmdline")) & set(sandbox.list_processes()))
    sandbox.check_output(f"{change}; mkdir {sandbox.root}/open")
    assert sandbox.wait_for_result(process).status == 0
    assert sandbox.read_log()[-1]["uncached"] == "input-changed"


@pytest.mark.parametrize("command", [NVCC, GCC], ids=["nvcc", "gcc"])
@pytest.mark.parametrize("tool", ["as", "cc1plus"])
def test_tool_that_appears_or_changes(sandbox, command, tool):
    sandbox.write("k.cu", "int v(){return 1;}\n")
    real = sandbox.check_output(f"command -v $(g++ -print-prog-name={tool})").strip()
    flag = {"as": "--defsym v{}=1", "cc1plus": "-O{}"}[tool]
    (sandbox.work / "tools").mkdir()
    env = {
        "PATH": f"{sandbox.work}/tools:{sandbox.env['PATH']}",
        "COMPILER_PATH": f"{sandbox.work}/tools" if tool == "cc1plus" else "",
    }
    objects = {assert_stored(sandbox, command, **env).files["k.o"]}
    for version in (1, 2):
        sandbox.write(f"tools/{tool}", f'#!/bin/sh\nexec {real} "$@" {flag.format(version)}\n', 0o755)
        objects.add(build(sandbox, command, **env).files["k.o"])
    assert len(objects) == 3


def test_wrapper_that_reads_any_variable(sandbox):
    sandbox.write("k.cu", USES_V)
    command = NVCC + " " + sandbox.write_host_compiler("*", 'set -- "$@" -DV=${WRAPPED:-1}')
    old = assert_stored(sandbox, command)
    assert build(sandbox, command, WRAPPED="2").files["k.o"] != old.files["k.o"]


@pytest.mark.parametrize(
    "action, reason",
    [
        ('exec env -i PATH="$PATH" $REAL "$@"', "untraced-tool"),
        ("echo >>../calls", "undeclared-output"),
        ("date >/dev/null", "time-macro"),
        ("cd .", "special-input"),
    ],
)
def test_wrapper_that_cannot_be_traced(sandbox, action, reason):
    command = f"{NVCC} {sandbox.write_host_compiler('*k.cu*', action)}"
    for _ in range(2):
        assert build(sandbox, command).uncached == reason


def test_static_tool(sandbox):
    sandbox.write("as.c", '#include <unistd.h>\nint main(int,char**v){return execv("/usr/bin/as",v);}\n')
    sandbox.check_output("mkdir tools; g++ -static as.c -o tools/as")
    sandbox.write("k.cu", "int v;\n")
    assert build(sandbox, GCC + " -Btools").uncached == "untraced-tool"


def test_static_symbols_only_link_on_the_device(sandbox):
    sandbox.write("k.cu", "static __global__ void k(){}\nstatic int run=(k<<<1,1>>>(),0);\n")
    command_line = "archmux nvcc -arch=sm_80 -dc k.cu -o"
    sandbox.check_output(f"{command_line} a.o && {command_line} b.o && mv b.o c.o && {command_line} b.o")
    sandbox.check_output("nvcc -arch=sm_80 -dlink a.o b.o c.o -o link.o")
    assert {entry["uncached"] for entry in sandbox.read_log()} == {"random-module-id"}


def test_random_module_id_of_an_object_whose_symbol_is_renamed(sandbox):
    sandbox.write(
        "k.cu",
        'template<int N> __global__ void k(){}\nstatic void go(){k<1><<<1,1>>>();}\nextern "C" void run(){go();}\n',
    )
    rename = "objcopy --redefine-sym run=run_$o k.o $o.o"
    sandbox.check_output(f"for o in a b; do archmux nvcc -arch=sm_80 -dc k.cu && {rename}; done")
    sandbox.check_output("nvcc -arch=sm_80 -dlink a.o b.o -o link.o")
    assert [entry["uncached"] for entry in sandbox.read_log()] == ["random-module-id"] * 2


def test_random_module_id_is_cached_for_one_output_only(sandbox):
    sandbox.write("k.cu", "namespace{__global__ void k(){}}\nstatic int run=(k<<<1,1>>>(),0);\n")
    sandbox.check_output("for o in a b a; do archmux nvcc -arch=sm_80 -c k.cu -o $o.o; done")
    assert [entry["outcome"] for entry in sandbox.read_log()] == ["expanded", "expanded", "cached"]
    assert (sandbox.work / "a.o").read_bytes() != (sandbox.work / "b.o").read_bytes()


def test_cuids_stay_distinct(sandbox):
    sandbox.write("k.hip", clang.KERNEL)
    objects = [
        build(sandbox, f"$A {clang.BARE_HIP} -O2 -fgpu-rdc -c k.hip -o {name}").files[name][2]
        for name in ("a.o", "b.o")
    ]
    assert len({re.search(rb"__hip_cuid_\w+", data)[0] for data in objects}) == 2


def test_line_info_depends_on_the_source_mtime(sandbox):
    assert_rebuilds(sandbox, f"{NVCC} -lineinfo", "touch -d 2020-01-01 k.cu")


def test_openmp_symbols_depend_on_the_source_inode(sandbox):
    sandbox.write("k.c", clang.OPENMP_SUM)
    assert_rebuilds(sandbox, f"$A {clang.OPENMP_HOST} -c k.c", "cp k.c new; mv new k.c")


def test_debug_info_names_the_temporary_directory(sandbox):
    old = assert_stored(sandbox, f"{NVCC} -g")
    (sandbox.root / "other").mkdir()
    assert build(sandbox, f"{NVCC} -g", TMPDIR=f"{sandbox.root}/other").files["k.o"] != old.files["k.o"]


@EACH_HOST_COMPILER
def test_debug_info_depends_on_pwd(sandbox, command):
    sandbox.write("k.cu", "int v;\n")
    old = assert_stored(sandbox, f"{command} -g")
    (sandbox.root / "symlink").symlink_to("work")
    assert build(sandbox, f"cd ../symlink; {command} -g").files["k.o"] != old.files["k.o"]


def test_precompiled_headers(sandbox):
    sandbox.write("k.cu", USES_V)
    sandbox.write("v.h", "#define V 1\n")
    assert build(sandbox, "$A clang++-19 -x c++-header -c v.h -o v.pch").uncached == "uncacheable-option"
    assert_rebuilds(
        sandbox, f"{GCC} -include v.h", "echo '#define V 2' >w.h; g++ -x c++-header w.h -o v.h.gch"
    )


def test_native_gpu_is_queried_each_time(sandbox):
    sandbox.write("k.hip", clang.KERNEL)
    sandbox.write("amdgpu-arch", "#!/bin/sh\necho gfx906\n", 0o755)
    command = (
        "$A clang++-19 -nogpuinc -nogpulib --offload-arch=native --amdgpu-arch-tool=./amdgpu-arch -c k.hip"
    )
    assert build(sandbox, command).uncached == "native-gpu"
    assert build(sandbox, command).hits["device-compile"] == 1


@pytest.mark.parametrize("option", ["-ftime-report", "@options"])
@EACH_HOST_COMPILER
def test_time_report_is_uncacheable(sandbox, command, option):
    sandbox.write("k.cu", "int v;\n")
    sandbox.write("options", '-O1\r\n"-ftime-report"\r\n')
    assert build(sandbox, f"{command} {option}", compare=False).uncached == "uncacheable-option"


@EACH_COMPILER
def test_color_follows_the_terminal(sandbox, command):
    sandbox.write("k.cu", "#warning loud\nint v(){return 1;}\n")
    for _ in range(2):
        assert b"\x1b[" in sandbox.run_on_terminal(f"A=archmux; {command}")
        assert b"\x1b[" not in sandbox.run_with_archmux(command).stderr
    assert [entry["outcome"] for entry in sandbox.read_log()][2:] == ["cached", "cached"]


@pytest.mark.parametrize("command", [f"{NVCC} -lineinfo", GCC, HIP], ids=["nvcc", "gcc", "hip"])
@pytest.mark.real_headers
def test_trace_has_every_file_that_strace_reports(sandbox, command):
    """Each file that strace sees the plain compiler open is a stored dependency."""
    sandbox.write("k.cu", "#include <vector>\nint v(){return 1;}\n")
    sandbox.check_output(f"strace -ff -o ../calls -e trace=open,openat,execve {command}")
    calls = "".join(path.read_text() for path in sandbox.root.glob("calls.*"))
    opened = {
        os.path.basename(os.path.realpath(sandbox.work / path))
        for path in re.findall(r'"([^"]+)", (?:O_RDONLY|\[).* = \d+', calls)
        if not re.match(rf"{sandbox.temp}|/(dev|proc|sys)/|/etc/(ld.so|localtime)|.*/(gconv|locale)/", path)
        and (sandbox.work / path).is_file()
    }
    sandbox.run_with_archmux(command)
    entry_contents = b"".join(decompress_entry(path) for path in list_cache_entries(sandbox))
    assert len(opened) > 20 and [name for name in opened if name.encode() not in entry_contents] == []


def decompress_entry(entry):
    return subprocess.run(
        ["zstd", "-d"], input=entry.read_bytes()[32:], capture_output=True, check=True
    ).stdout


SOURCE = """#include <v.h>
#if __has_include(<extra.h>)
#include <extra.h>
#endif
#ifndef E
#define E 0
#endif
{prelude}{gap}
#if defined __CUDACC__ || defined __HIP__
__global__ void k(int*p){{*p=V+{kernel};{more}}}
#endif
int host(){{return V+E+F+{host}{line};}}
"""


@pytest.mark.parametrize("seed", range(int(os.environ.get("ARCHMUX_TEST_SEEDS", 1))))
@pytest.mark.parametrize(
    "compiler", ["nvcc", "g++ -x c++", f"{clang.BARE_HIP} -x hip"], ids=["nvcc", "gcc", "hip"]
)
def test_random_edits(sandbox, compiler, seed):
    """Each choice has few values, so that states recur and every level of the cache gets hits."""
    real = shutil.which("as")
    choices = {
        "kernel": [1, 2],
        "host": [1, 2],
        "more": ["", "\n p[1]=3;\n"],
        "gap": ["", "\n// A comment.\n"],
        "line": ["", "+__LINE__", "+__builtin_LINE()"],
        "a/v.h": [None, "#define V 1\n", "#warning two\n#define V 2\n"],
        "b/v.h": ["#define V 3\n", "#define V 4\n"],
        "c/extra.h": [None, "#define E 5\n"],
        "tools/as": [None, f'#!/bin/sh\nexec {real} --defsym wrapped=1 "$@"\n'],
        "order": ["-Ia -Ib", "-Ib -Ia"],
        "flags": ["-O2", "-O0", "-O2 -g"],
        "define": ["-DF=1", "-DF=2"],
        "CPATH": ["none", "c"],
    }
    generator = random.Random(f"{compiler}{seed}")
    state = {name: values[0] for name, values in choices.items()}
    past = []
    sandbox.check_output("mkdir a b c tools")
    for _ in range(14):
        parts = {name: state[name] for name in ("kernel", "host", "more", "gap", "line")}
        files = {name: text for name, text in state.items() if "/" in name}
        files["k.cu"] = SOURCE.format(prelude=clang.PRELUDE if "hip" in compiler else "", **parts)
        for name, text in files.items():
            path = sandbox.work / name
            if text is None:
                path.unlink(missing_ok=True)
            elif not path.exists() or path.read_text() != text:
                sandbox.write(name, text, 0o755)
        command = f"$A {compiler} {state['order']} {state['flags']} {state['define']} -MD -c k.cu -o k.o"
        result = build(
            sandbox, command, CPATH=state["CPATH"], PATH=f"{sandbox.work}/tools:{sandbox.env['PATH']}"
        )
        assert result.hit or state not in past
        past.append(dict(state))
        if generator.random() < 0.25:
            state = dict(generator.choice(past))
        else:
            name = generator.choice(list(choices))
            state[name] = generator.choice([value for value in choices[name] if value != state[name]])


LOOP = "void g(int);\nvoid f(int n){\n#pragma clang loop vectorize(enable)\nfor(int i=0;i<n;i++)g(i);}\n"


@pytest.mark.parametrize(
    "extra", ["", 'extern "C" int printf(const char*,...);\nvoid say(){printf("a\\n");}\n']
)
def test_pragma_on_a_back_ends_warning(sandbox, extra):
    sandbox.write("k.cu", '#pragma clang diagnostic ignored "-Wpass-failed"\n' + LOOP + extra)
    assert_stored(sandbox, f"{HIP} -Werror")
    sandbox.write("k.cu", LOOP + extra)
    build(sandbox, f"{HIP} -Werror", status=1)
    sandbox.write("k.cu", '#pragma clang diagnostic error "-Wpass-failed"\n' + LOOP + extra)
    build(sandbox, f"{HIP} -Wno-pass-failed", status=1)


@pytest.mark.parametrize(
    "command, source",
    [
        (f"{CLANG} -include-pch v.pch", ""),
        (f"{GCC} -Werror", '#pragma GCC dependency "v.h"\n'),
        (f"{CLANG} -Werror", '#pragma GCC dependency "v.h"\n'),
    ],
)
def test_compile_that_fails_once_a_header_is_newer(sandbox, command, source):
    os.utime(sandbox.write("v.h", "int v();\n"), (1000, 1000))
    sandbox.write("k.cu", source)
    sandbox.check_output("clang++-19 -x c++-header v.h -o v.pch")
    assert_stored(sandbox, command)
    sandbox.check_output("touch -d tomorrow v.h")
    build(sandbox, command, status=1)


def test_import_of_headers_that_become_identical(sandbox):
    sandbox.write("k.cu", 'int v(){return 0\n#import "a.h"\n#import "b.h"\n;}\n')
    sandbox.write("b.h", "+1\n")
    os.utime(sandbox.write("a.h", "+1\n"), (1000, 1000))
    assert_rebuilds(sandbox, f"{GCC} -w", "touch -r a.h b.h")
