"""The link commands of a clean build are cached, and are never stale."""

import pytest
from clang import HIP
from edits import build, assert_stored
from harness import ROOT, TWO_ARCHES, variant

LINKERS = pytest.mark.parametrize(
    "driver", ["g++", "g++ -fuse-ld=gold", "clang++-19", "clang++-19 -fuse-ld=lld"]
)
LIBRARY = "echo 'int v(){{return {0};}}' >v.c && gcc -fPIC -c v.c && rm -f {1} && ar rc{2} {1} v.o"


@pytest.fixture(autouse=True)
def build_objects(sandbox):
    sandbox.write("m.c", "int v(void);\nint main(){return v();}\n")
    sandbox.check_output(f"mkdir early late && gcc -fPIC -c m.c && {LIBRARY.format(1, 'late/libv.a', '')}")


@LINKERS
@pytest.mark.parametrize("flags", ["", "-shared", "-static", "-Wl,-Map=m.map", "-r"])
def test_link_is_restored_from_the_cache(sandbox, driver, flags):
    command = f"$A {driver} {flags} m.o -Llate -lv -o m"
    assert not build(sandbox, command).hit
    assert build(sandbox, command).hit


@LINKERS
@pytest.mark.parametrize(
    "before, change",
    [
        (":", "echo 'int main(){return 7;}' >m.c && gcc -c m.c"),
        (":", LIBRARY.format(2, "late/libv.a", "")),
        (":", LIBRARY.format(2, "early/libv.a", "")),
        (":", "gcc -shared v.o -o late/libv.so"),
        (LIBRARY.format(1, "late/libv.a", "T"), "echo 'int v(){return 2;}' >v.c && gcc -c v.c"),
        (
            "echo INPUT\\($PWD/v.o\\) >early/libv.so",
            "echo 'int v(){return 2;}' | gcc -xc -c - -o w.o && sed -i s,/v.o,/w.o, early/libv.so",
        ),
        (":", "echo -Wl,-s >options"),
    ],
    ids=["object", "archive", "shadow", "shared", "thin", "script", "options"],
)
def test_changed_input(sandbox, driver, before, change):
    sandbox.write("options", "-O2\n")
    sandbox.check_output(before)
    command = f"$A {driver} @options m.o -Learly -Llate -lv -o m"
    old = assert_stored(sandbox, command)
    sandbox.check_output(change)
    new = build(sandbox, command)
    assert not new.hit and new.files["m"] != old.files["m"]


def test_transitive_shared_library_is_an_input(sandbox):
    sandbox.write("w.c", "int w(void){return 1;}\n")
    sandbox.write("v.c", "int w(void);\nint v(void){return w();}\n")
    sandbox.check_output(
        "gcc -shared -fPIC w.c -o early/libw.so && gcc -shared -fPIC v.c -Learly -lw -o late/libv.so"
    )
    command = "$A gcc m.o -Llate -lv -o m"
    assert_stored(sandbox, command, LD_LIBRARY_PATH=f"{sandbox.work}/early")
    assert not build(sandbox, command, status=1).hit


@pytest.mark.parametrize("linker", ["bfd -Wl,-plugin,./plugin.so", "lld -flto -Wl,-mllvm,-load=./plugin.so"])
def test_plugin_of_the_linker(sandbox, linker):
    source = "echo '#include <unistd.h>\n__attribute__((constructor)) void f(){{write(1,\"{}\",1);}} int onload(){{return 0;}}'"
    build_plugin = source + " | gcc -shared -fPIC -xc - -o plugin.so"
    sandbox.check_output(build_plugin.format(1))
    command = f"$A clang-19 -fuse-ld={linker} m.o v.o -o m"
    assert_stored(sandbox, command)
    sandbox.check_output(build_plugin.format(2))
    assert not build(sandbox, command).hit


def test_directory_that_changes_after_gold_has_listed_it(sandbox):
    assert (
        build(sandbox, "$A g++ -fuse-ld=gold m.o -Learly -Llate -lv -o early/m").uncached == "input-changed"
    )


@pytest.mark.parametrize("library", ["-lv", "-l:libv.so"])
def test_search_that_will_find_the_output(sandbox, library):
    sandbox.check_output("gcc -shared v.o -o late/libv.so")
    command = f"$A clang-19 -fuse-ld=lld -shared m.o -Learly -Llate {library} -o early/libv.so"
    assert build(sandbox, command).uncached == "input-changed"
    sandbox.check_output(command, A="archmux")
    assert not build(sandbox, command, compare=False).hit


@LINKERS
def test_output_named_like_its_input(sandbox, driver):
    assert_stored(
        sandbox, f"$A {driver} -shared -Wl,--whole-archive late/libv.a -Wl,--no-whole-archive -o late/libv.so"
    )


def test_cmake_module_without_the_launcher_fails(sandbox):
    sandbox.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(p NONE)\n")
    sandbox.check_output(f"mkdir -p share/cmake && cp -r {ROOT}/deploy/cmake share/cmake/archmux")
    result = sandbox.run(
        "cmake -B build -DCMAKE_PROJECT_INCLUDE=$PWD/share/cmake/archmux/archmux-config.cmake"
    )
    assert result.status == 1 and b"-DARCHMUX_EXECUTABLE" in result.stderr


def test_variable_that_the_linker_reads(sandbox):
    old = assert_stored(sandbox, "$A g++ m.o v.o -o m")
    assert build(sandbox, "$A g++ m.o v.o -o m", LD_RUN_PATH="/there").files["m"] != old.files["m"]


@pytest.mark.parametrize(
    "before, flags, reason",
    [
        ("touch m && chmod +x m", "", ""),
        ("head -c 17M /dev/zero >big && ld -r -b binary -z noexecstack big -o v.big", "v.big", "links"),
        (":", "-Wl,--build-id=uuid", "uncacheable-option"),
        (":", "-Wl,--stats", "uncacheable-option"),
        ("echo -O2 >options", "@options -Wl,--build-id=uuid,-z,now", "uncacheable-option"),
    ],
    ids=["relink", "large", "uuid", "stats", "response-file"],
)
def test_link_is_not_stored(sandbox, before, flags, reason):
    sandbox.check_output(before)
    builds = [build(sandbox, f"$A g++ m.o v.o {flags} -o m", compare=False) for _ in range(2)]
    assert [(each.hit, each.uncached) for each in builds] == [(False, reason)] * 2


@pytest.mark.parametrize("compiler, source", [(f"nvcc {TWO_ARCHES}", "k.cu"), (f"{HIP} --hip-link", "")])
def test_link_of_a_gpu_compiler(sandbox, compiler, source):
    command = f"$A {compiler} {source} m.o -Llate -lv -o m"
    old = assert_stored(sandbox, command)
    sandbox.check_output(LIBRARY.format(2, "late/libv.a", ""))
    new = build(sandbox, command, compare=not source)
    assert not new.hit and new.files["m"] != old.files["m"]


@pytest.mark.parametrize("flags", ["-arch=sm_80 -lineinfo", "-arch=sm_80 -lineinfo -dlto"])
def test_device_link_ignores_the_times_of_objects(sandbox, flags):
    sandbox.check_output(f"nvcc {flags} -dc k.cu && ar rc libk.a k.o")
    for command in (f"$A nvcc {flags} -dlink {inputs} -o d.o" for inputs in ("k.o", "libk.a")):
        assert_stored(sandbox, command)
        sandbox.check_output("touch -d 2020-01-01 k.o libk.a")
        assert build(sandbox, command).hit
        sandbox.check_output("touch -d 2021-01-01 k.cu")
        build(sandbox, command)
        sandbox.check_output("touch k.o libk.a k.cu")


@pytest.mark.parametrize("generator", [variant("Ninja"), "Unix Makefiles"])
@pytest.mark.real_headers
def test_clean_rebuild_starts_no_tool(sandbox, generator):
    sandbox.check_output(
        f"cmake -G '{generator}' -S {ROOT}/docs/examples -B build -DCMAKE_CUDA_ARCHITECTURES=80 "
        "-DCMAKE_CUDA_SEPARABLE_COMPILATION=ON -DARCHMUX_EXECUTABLE=$(command -v archmux) "
        f"-DCMAKE_PROJECT_INCLUDE={ROOT}/deploy/cmake/archmux-config.cmake && cmake --build build -j2"
    )
    first = sandbox.read_files()["build/signal_stats"]
    sandbox.check_output("archmuxctl stats --zero && cmake --build build --clean-first")
    requests = sandbox.get_stats()["requests"]
    assert (requests["cached"], requests["expanded"], requests["passed_through"]) == (6, 0, 0)
    assert sandbox.read_files()["build/signal_stats"] == first
