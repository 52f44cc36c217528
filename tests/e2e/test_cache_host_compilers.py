"""Plain C and C++, cached whole, and shared among checkouts."""

import pytest
from edits import build, assert_stored

COMPILERS = pytest.mark.parametrize("compiler", ["g++", "clang++-19"])


@COMPILERS
@pytest.mark.parametrize(
    "flags",
    [
        "-c a.cc",
        "-c a.cc b.cc -MMD -MP",
        "-S a.cc",
        "-c a.cc -g -gsplit-dwarf -fstack-usage -MD -MF d/x.d -o d/x.o",
        "-c a.cc -pipe -march=native",
        "@options",
    ],
)
def test_all_outputs_are_restored(sandbox, compiler, flags):
    sandbox.write("a.cc", "#include <vector>\n#warning loud\nint a(){return std::vector<int>(3).size();}\n")
    sandbox.write("b.cc", "int b;\n")
    sandbox.write("d/keep", "")
    sandbox.write("options", "-c\r\na.cc\r\n")
    assert not build(sandbox, f"$A {compiler} {flags}").hit
    assert build(sandbox, f"$A {compiler} {flags}").hit
    assert sandbox.get_stats()["requests"]["cached"] == 1


@pytest.mark.parametrize(
    "command",
    [
        "gcc a.c",
        "gcc -E a.c",
        "gcc -c -x c - <a.c",
        "gcc -c a.c -x c <(cat a.c)",
        "gcc -S a.c -o /dev/stdout",
        "gcc -c a.c --coverage -frandom-seed=1",
    ],
)
def test_never_cached(sandbox, command):
    sandbox.write("a.c", "int main(){}\n")
    assert not any(build(sandbox, f"$A {command}").hit for _ in range(2))


def write_checkout(sandbox, name, compiler, flags, body):
    checkout = sandbox.work / name
    sandbox.write(f"{name}/.git", "")
    sandbox.write(f"{name}/include/v.h", "#define V 1\n")
    sandbox.write(f"{name}/src/a.cc", f"#include <v.h>\n#include <cstddef>\n{body}\n")
    sandbox.write(f"{name}/build/keep", "")
    return f"cd {checkout}/build; $A {compiler} -I{checkout}/include {flags.format(checkout=checkout)} -MD -o a.o -c {checkout}/src/a.cc"


@COMPILERS
@pytest.mark.parametrize(
    "flags, body, is_shared",
    [
        ("-O2", "int v(){return V;}", True),
        ("-g", "int v(){return V;}", False),
        ("-g -ffile-prefix-map={checkout}=.", "const char*v(){return __FILE__;}", True),
        ("-g -fdebug-prefix-map={checkout}=.", "const char*v(){return __FILE__;}", False),
        ("-g -fmacro-prefix-map={checkout}=.", "int v(){return V;}", False),
        ("-O2", "int v(){return sizeof __FILE__;}", False),
        ("-O2", "int v(){return __builtin_strlen(__builtin_FILE());}", False),
        ("-O2 -DTOP='\"{checkout}\"'", "int v(){return sizeof TOP;}", False),
        ("-fsanitize=undefined", "int v(int x){return x+V;}", False),
        ("-O2", "#warning loud", False),
    ],
)
def test_second_checkout(sandbox, compiler, flags, body, is_shared):
    build(sandbox, write_checkout(sandbox, "one", compiler, flags, body), compare=False)
    command = write_checkout(sandbox, "a-much-longer-name-for-the-second", compiler, flags, body)
    assert build(sandbox, command).hit == is_shared
    assert build(sandbox, command).hit


@COMPILERS
def test_second_checkout_with_other_sources(sandbox, compiler):
    body = f'#include "{sandbox.work}/one/include/v.h"\nint v(){{return V;}}'
    assert_stored(sandbox, write_checkout(sandbox, "one", compiler, "-w", body))
    command = write_checkout(sandbox, "two", compiler, "-w", body)
    sandbox.write("one/include/v.h", "#define V 2\n")
    assert not build(sandbox, command).hit

    assert_stored(sandbox, write_checkout(sandbox, "one", compiler, "", "int v(){return V;}"))
    command = write_checkout(sandbox, "two", compiler, "", "int v(){return V;}")
    sandbox.write("two/include/v.h", "#define V 3\n")
    assert not build(sandbox, command).hit


@pytest.mark.parametrize(
    "compiler, flags, env",
    [
        ("g++", "-ffile-prefix-map={checkout}=. -I{checkout}/../one-deps", {}),
        (
            "g++",
            "-ffile-prefix-map={checkout}=. -isystem ../build/../build/../build/../build/../build/../include/system",
            {},
        ),
        (
            "clang++-19",
            "-I{checkout}/include/system -fmacro-prefix-map={checkout}=.",
            {"CCC_OVERRIDE_OPTIONS": "# +-g +-gz +-gdwarf-4"},
        ),
    ],
    ids=["sibling", "relative-system-directory", "hidden-options"],
)
def test_second_checkout_whose_path_affects_the_output_indirectly(sandbox, compiler, flags, env):
    header = "const char*w(){return __FILE__;}\n" + "".join(f"int global{n};\n" for n in range(40))
    sandbox.write("one-deps/w.h", header)
    for name in ("one", "a-much-much-much-much-much-longer-name"):
        sandbox.write(f"{name}/include/system/w.h", header)
        command = write_checkout(sandbox, name, compiler, flags, "#include <w.h>").replace(f"{name}/../", "")
        assert not build(sandbox, command, **env).hit
