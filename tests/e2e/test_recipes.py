"""The recipes of docs/recipes.md. CMake's are in test_cmake.py and test_install.py, the CI job's in
test_cache_store.py, the symlink's in test_build_limits.py, and PyTorch's in full_pytorch.py."""

from harness import TWO_ARCHES


def count_expanded_requests(sandbox):
    return sandbox.get_stats()["requests"]["expanded"]


def test_make(sandbox):
    sandbox.write("Makefile", f"NVCC = nvcc\nk.o: k.cu\n\t$(NVCC) {TWO_ARCHES} -c $< -o $@\n")
    sandbox.assert_matches_compiler('make -s -j2 NVCC="$A nvcc"')


def test_meson(sandbox):
    sandbox.write(
        "meson.build",
        "project('p', 'cpp', 'cuda')\nstatic_library('k', 'k.cu', cuda_args: ['-arch=sm_80'])\n",
    )
    sandbox.write("archmux.ini", "[binaries]\ncuda = ['archmux', 'nvcc']\n")
    sandbox.check_output(
        "meson setup build --native-file archmux.ini && archmuxctl stats --zero; ninja -C build"
    )
    assert count_expanded_requests(sandbox) == 1


def test_container_shares_the_hosts_daemon(sandbox):
    """It has its own processes, users and /run, and finds the daemon only by the mounted directory."""
    (sandbox.root / "sockets").mkdir()
    sandbox.daemon.stop()
    daemon = sandbox.start("exec archmuxd --socket ../sockets/archmux.sock")
    try:
        assert b"serves" in daemon.stderr.readline()
        inside = f"mount -t tmpfs none /run; mkdir /run/archmux; mount -o bind,ro ../sockets /run/archmux; archmux nvcc {TWO_ARCHES} -c k.cu"
        sandbox.check_output(f"unshare -rmpf --mount-proc sh -c '{inside}'", ARCHMUX_SOCKET="")
        sandbox.env["ARCHMUX_SOCKET"] = f"{sandbox.root}/sockets/archmux.sock"
        assert count_expanded_requests(sandbox) == 1
    finally:
        daemon.terminate()
        sandbox.wait_for_result(daemon)


def test_moving_from_ccache(sandbox):
    sandbox.write(
        "CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(p CUDA)\nadd_library(k k.cu)\n"
    )
    sandbox.check_output("cmake -GNinja -B build -DCMAKE_CUDA_COMPILER_LAUNCHER=ccache && ninja -C build")
    sandbox.check_output(
        "cmake -B build -DCMAKE_CUDA_COMPILER_LAUNCHER=archmux && ninja -C build clean && ninja -C build"
    )
    assert count_expanded_requests(sandbox) == 1
