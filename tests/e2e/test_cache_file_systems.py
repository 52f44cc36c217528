"""Changes that stat data does not show, and lookups that the C library makes internally."""

import mmap
import os
import subprocess

import pytest
from edits import assert_rebuilds, build, assert_stored

COMPILE = "$A gcc -Ifirst -Ilast -S a.c -o $OUT"
SOURCE = '#include "v.h"\nint v=V;\n'
PATCH = """import mmap, sys
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
    memory[memory.find(b"V 1") + 2] = ord("2")
"""


def run_mounted(sandbox, mount, script=COMPILE):
    """Runs `script` in the directory `m` of a new mount namespace, through archmux. Returns its last outcome
    after comparing with the plain compiler."""
    plain_command = COMPILE.replace("$A ", "").replace("$OUT", "../expected.s")
    sandbox.check_output(
        f"mkdir -p m; unshare -m sh -ec '{mount}; cd m; {script}; {plain_command}'", A="archmux", OUT="../a.s"
    )
    assert (sandbox.work / "a.s").read_text() == (sandbox.work / "expected.s").read_text()
    return sandbox.read_log()[-1]["outcome"]


@pytest.fixture
def privileged(sandbox):
    if os.geteuid() != 0:
        sandbox.prefix = ["sudo", "-E", "env", f"PATH={sandbox.env['PATH']}"]
    return sandbox


def test_header_that_appears_in_a_lower_layer(sandbox):
    sandbox.write("lower/a.c", SOURCE)
    sandbox.write("lower/last/v.h", "#define V 1\n")
    sandbox.check_output("mkdir -p lower/first upper/first overlay-work")
    sandbox.prefix = ["unshare", "-r"]
    mount = "mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=overlay-work m"
    assert [run_mounted(sandbox, mount) for _ in range(2)] == ["passed-through", "cached"]
    sandbox.write("lower/first/v.h", "#define V 2\n")
    assert run_mounted(sandbox, mount) == "passed-through"


@pytest.mark.parametrize("is_layer", [False, True], ids=["direct", "overlay"])
@pytest.mark.parametrize("change", ["last/v.h", "first/v.h"])
def test_image_with_fixed_times_that_is_replaced(privileged, is_layer, change):
    sandbox = privileged
    sandbox.write("tree/a.c", SOURCE)
    sandbox.write("tree/last/v.h", "#define V 1\n")
    sandbox.write("tree/first/w.h", "#define V 2\n")
    pack = (
        "mkdir -p image empty; mksquashfs tree image.squashfs -noappend -quiet -all-time 1000 -mkfs-time 1000"
    )
    overlay = "; mount -t overlay overlay -o lowerdir=image:empty m" if is_layer else ""
    mount = f"mount -o ro image.squashfs {'image' if is_layer else 'm'}{overlay}"
    sandbox.check_output(pack)
    assert [run_mounted(sandbox, mount) for _ in range(2)] == ["passed-through", "cached"]
    sandbox.check_output(
        f"{'mv' if change.startswith('first') else 'cp'} tree/first/w.h tree/{change}; {pack}"
    )
    assert run_mounted(sandbox, mount) == "passed-through"


@pytest.mark.parametrize("is_layer", [False, True], ids=["direct", "overlay"])
def test_write_through_mmap_on_tmpfs(sandbox, is_layer):
    sandbox.write("tree/a.c", SOURCE)
    sandbox.write("tree/last/v.h", "#define V 1\n")
    sandbox.write("patch.py", PATCH)
    sandbox.prefix = ["unshare", "-r"]
    overlay = (
        "mkdir t/upper t/work; mount -t overlay overlay -o lowerdir=tree,upperdir=t/upper,workdir=t/work m"
    )
    mount = f"mkdir t; mount -t tmpfs none t; {overlay if is_layer else 'mount --bind t m'}; cp -r tree/* m"
    run_mounted(sandbox, mount, f"{COMPILE}; {COMPILE}; python3 ../patch.py last/v.h; {COMPILE}")
    assert [line["outcome"] for line in sandbox.read_log()] == ["passed-through", "cached", "passed-through"]


def test_second_write_through_one_mapping(sandbox):
    """Only a write to a clean page updates the file's times."""
    sandbox.write("a.c", SOURCE)
    with open(sandbox.write("v.h", "#define V 0\n"), "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[10] = ord("1")
        old = assert_stored(sandbox, "$A gcc -S a.c")
        memory[10] = ord("2")
        assert build(sandbox, "$A gcc -S a.c").files["a.s"] != old.files["a.s"]


def build_assembler(sandbox, body, link_options=""):
    """Builds an `as` that runs `body`, which may set `value`, and defines a symbol with that value."""
    headers = "".join(f"#include <{name}.h>\n" for name in "dirent glob stdio stdlib unistd sys/wait".split())
    run = (
        'sprintf(option, "--defsym=v=%d", value); argv[argc++] = option; argv[argc] = 0; execv(*argv, argv);'
    )
    copy = 'char* argv[99] = {"/usr/bin/as"}; for (int i = 1; i < argc; ++i) argv[i] = given[i];'
    main = f"int main(int argc, char** given) {{ int value = 0; char option[99]; {copy} {body} {run} }}"
    sandbox.write("as.c", f"{headers}int get_value(void);\n{main}\n")
    sandbox.write("k.c", "int k;\n")
    sandbox.check_output(f"mkdir -p tools; gcc as.c -o tools/as {link_options}")
    return "$A gcc -Btools/ -c k.c"


def build_library(sandbox, directory, value):
    sandbox.write("library.c", f"int get_value(void){{return {value};}}\n")
    sandbox.check_output(
        f"mkdir -p {directory}; gcc -shared -fPIC library.c -Wl,-soname,libv.so.1 -o {directory}/libv.so.1"
    )


@pytest.mark.parametrize("directory", ["first", "last/glibc-hwcaps/x86-64-v2"])
@pytest.mark.parametrize("tag", ["--enable-new-dtags", "--disable-new-dtags"])
def test_library_that_appears_on_a_tools_run_path(sandbox, tag, directory):
    build_library(sandbox, "last", 1)
    build_library(sandbox, "new", 2)
    options = f"last/libv.so.1 '-Wl,{tag},-rpath,$ORIGIN/../first:$ORIGIN/../last'"
    command = build_assembler(sandbox, "value = get_value();", options)
    old = assert_stored(sandbox, command)
    sandbox.check_output(f"mkdir -p {directory}; cp new/libv.so.1 {directory}")
    new = build(sandbox, command)
    assert not new.hit and (new.files["k.o"] != old.files["k.o"] or os.uname().machine != "x86_64")


def test_library_that_the_loaders_cache_finds_elsewhere(sandbox):
    for value, name in enumerate(["old", "new"]):
        build_library(sandbox, name, value)
        sandbox.write(f"{name}.conf", f"{sandbox.work}/{name}\n")
        sandbox.check_output(f"/sbin/ldconfig -X -i -f {name}.conf -C {name}.cache")
    command = build_assembler(sandbox, "value = get_value();", "old/libv.so.1")
    command = f"unshare -rm sh -c 'mount --bind old.cache /etc/ld.so.cache && {command}'"
    assert_rebuilds(sandbox, command, "cp new.cache old.cache")


@pytest.mark.parametrize(
    "body",
    [
        'struct dirent** names; value = scandir("data", &names, 0, 0);',
        'glob_t found; glob("data/*", 0, 0, &found); value = found.gl_pathc;',
        'value = system("test -e data/b") != 0;',
        *(
            f"if (!fork()) _exit({call}); wait(&value);"
            for call in [
                'execl("/usr/bin/test", "test", "-e", "data/b", NULL)',
                'execlp("test", "test", "-e", "data/b", NULL)',
                'execle("/usr/bin/test", "test", "-e", "data/b", NULL, __environ)',
            ]
        ),
    ],
    ids=["scandir", "glob", "system", "execl", "execlp", "execle"],
)
def test_lookup_inside_the_c_library(sandbox, body):
    sandbox.write("data/a", "")
    assert_rebuilds(sandbox, build_assembler(sandbox, body), "touch data/b")


def test_program_that_execle_starts_without_the_trace(sandbox):
    body = 'char* none[] = {0}; if (!fork()) _exit(execle("/bin/true", "true", NULL, none)); wait(&value);'
    assert build(sandbox, build_assembler(sandbox, body)).uncached == "untraced-tool"


@pytest.mark.parametrize("pragma", ["#pragma GCC dependency", "# pragma GCC \tdependency"])
def test_dependency_pragma_under_usr(sandbox, pragma):
    os.utime(sandbox.write("tree/v.h", ""), (1000, 1000))
    sandbox.write("tree/a.c", f'{pragma} "v.h"\n')
    command = "unshare -rm sh -c 'mount --bind tree /usr/src && $A gcc -Werror -c /usr/src/a.c'"
    assert_stored(sandbox, command)
    subprocess.run(["touch", "-d", "tomorrow", sandbox.work / "tree/v.h"], check=True)
    build(sandbox, command, status=1)
