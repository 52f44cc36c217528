"""Drivers that start jobs from threads: clang 23 under --offload-jobs, and ROCm's under -parallel-jobs."""

import re

import pytest
from clang import HIP23, KERNEL

ARCHES = ["gfx900", "gfx906", "gfx908", "gfx90a"]
DEVICE_ONLY = (
    f"{HIP23} --offload-arch={','.join(ARCHES)} -S --offload-device-only --no-gpu-bundle-output k.hip"
)
# Later threads start their jobs sooner. With -DDETACH it schedules as ROCm's driver does.
THREADED_DRIVER = r"""
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>
extern char** environ;
atomic_int finished_count, exit_status;
void* run_job(void* argument) {
  long index = (long)argument;
  char source[] = "0.c", object[] = "0.o";
  source[0] = object[0] = '0' + index;
  char* argv[] = {"/usr/bin/clang-19", "-cc1", "-emit-obj", "-o", object, source, 0};
  usleep((3 - index) * 30000);
  pid_t child;
  int status = 1;
  if (posix_spawn(&child, argv[0], 0, 0, argv, environ) == 0) waitpid(child, &status, 0);
  if (status != 0) exit_status = 10 + index;
  ++finished_count;
  return 0;
}
int main() {
  for (long index = 0; index < 3; ++index) {
    pthread_t thread;
    pthread_create(&thread, 0, run_job, (void*)index);
#ifdef DETACH
    pthread_detach(thread);
#endif
  }
  while (finished_count < 3) usleep(1000);
  return exit_status;
}
"""


def test_offload_jobs_gives_every_output_with_the_plain_cuid(sandbox):
    sandbox.write("k.hip", KERNEL)
    actual = sandbox.assert_matches_compiler(f"$A {DEVICE_ONLY} --offload-jobs=4")
    assert sum(b"__hip_cuid_" in contents for _, _, contents in actual.files.values()) == len(ARCHES)
    assert "uncached" not in sandbox.read_log()[0]


@pytest.mark.parametrize(
    "statement, status", [("#warning", 0), ("#error", 1), ("#pragma clang __debug crash //", None)]
)
def test_offload_jobs_reports_as_the_serial_driver(sandbox, statement, status):
    warnings = "".join(f"#ifdef __{arch}__\n#warning {arch}\n#endif\n" for arch in ARCHES)
    sandbox.write("k.hip", f"{warnings}#ifdef __gfx908__\n{statement} here\n#endif\n")
    command = f"{DEVICE_ONLY} -fno-crash-diagnostics -fuse-cuid=none"

    def get_messages(result):
        return result.status, re.findall(rb".*(?:warning|error): .*", result.stderr), sorted(result.files)

    expected = get_messages(sandbox.run(f"rm -f *.s; {command}", LLVM_DISABLE_SYMBOLIZATION="1"))
    assert status in (None, expected[0])
    for _ in range(3):
        actual = sandbox.run_with_archmux(
            f"rm -f *.s; $A {command} --offload-jobs=4", ARCHMUX_CACHE="off", LLVM_DISABLE_SYMBOLIZATION="1"
        )
        assert get_messages(actual) == expected
    assert {line["outcome"] for line in sandbox.read_log()} == {"expanded"}


def build_threaded_driver(sandbox, flags):
    sandbox.write("../driver.c", THREADED_DRIVER)
    sandbox.check_output(f"gcc -pthread {flags} ../driver.c -o ../clang")
    for index in range(3):
        sandbox.write(f"{index}.c", f"#warning job{index}\n")
    return "../clang -parallel-jobs=3 0.c 1.c 2.c"


def test_jobs_of_detached_threads_are_listed_and_replayed_in_serial_order(sandbox):
    command = build_threaded_driver(sandbox, "-DDETACH")
    sandbox.write("0.c", "#error job0\n")
    expected, actual = sandbox.run_plain_and_archmux(f"$A {command}")
    assert (actual.status, actual.files) == (10, expected.files) and expected.status == 10
    assert re.findall(rb": (job\d)", actual.stderr) == [b"job0", b"job1", b"job2"]
    assert sandbox.get_stats()["requests"]["expanded"] == 1


def test_unknown_threading_runs_the_plain_compiler(sandbox):
    expected, actual = sandbox.run_plain_and_archmux(f"$A {build_threaded_driver(sandbox, '')}")
    assert (actual.status, actual.files) == (0, expected.files)
    assert sandbox.get_stats()["reasons"] == {"unknown-listing": 1}
