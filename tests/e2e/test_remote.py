"""The shared cache and remote steps: against Bazel's worker, and against a strict server that fails on request."""

import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import urllib.request
from pathlib import Path

import pytest
from clang import BARE_HIP, HIP22, KERNEL as HIP_KERNEL, REAL_HIP, REAL_KERNEL
from edits import get_cache_report, run_and_remove_outputs
from harness import ROOT, TWO_ARCHES, assert_results_equal, find_processes, variant, wait_until
from servers import Network

SIX_ARCHES = " ".join(f"-gencode arch=compute_{arch},code=sm_{arch}" for arch in (75, 80, 86, 89, 90, 120))
SIX_AMD = "--offload-arch=gfx900,gfx908,gfx1010,gfx1030"
NVCC = f"nvcc {TWO_ARCHES} -c k.cu"
SOURCE = """
namespace { __constant__ float table[4]; __device__ float f(float x){return x*table[1]+0.3f;} }
template <int N> __global__ void k(float*p){int unused; p[N]=f(*p)+__FILE__[N]+VALUE;}
void run(){k<2><<<1,1>>>(0);}
"""
# Needs libdevice and the toolkit's headers.
LIBRARY_SOURCE = """
#include <cstdio>
namespace { __constant__ float table[4]; __device__ float f(float x){return sinf(x)*table[1]+expf(0.3f);} }
template <int N> __global__ void k(float*p){int unused; p[N]=f(*p); printf("%s %d", __FILE__, VALUE);}
void run(){k<2><<<1,1>>>(0);}
"""

GETENV_LOGGER = """
#include <errno.h>
#include <string.h>
#include <unistd.h>
char* getenv(const char* name) {
  const char* tool = program_invocation_short_name;
  size_t size = strlen(name);
  if (!strcmp(tool, "cicc") || !strcmp(tool, "ptxas")) write(9, name, size), write(9, " ", 1);
  for (char** entry = environ; entry && *entry; ++entry)
    if (!strncmp(*entry, name, size) && (*entry)[size] == '=') return *entry + size + 1;
  return 0;
}
"""


@pytest.fixture(scope="module")
def network():
    with contextlib.closing(Network()) as namespace:
        yield namespace


@pytest.fixture(scope="module")
def worker(network, tmp_path_factory):
    directory = tmp_path_factory.mktemp("worker")
    with network.run_worker(directory) as process:
        yield process
    shutil.rmtree(directory)


@pytest.fixture
def sandbox(sandbox, network):
    sandbox.prefix = network.prefix
    # Other tests keep the CPUs busy.
    sandbox.env["ARCHMUX_REMOTE_TIMEOUT"] = "60"
    sandbox.start_daemon(1)
    sandbox.write("k.cu", SOURCE.replace("VALUE", str(hash(sandbox.root) % 2**31)))
    return sandbox


@pytest.fixture
def start_server(sandbox, network):
    with contextlib.ExitStack() as stack:

        def start(*behaviors):
            (sandbox.root / "server").mkdir(exist_ok=True)
            server = stack.enter_context(network.run_strict_server(sandbox.root / "server", *behaviors))
            sandbox.env["ARCHMUX_REMOTE"] = server.url
            return server

        yield start


def read_server_calls(sandbox):
    return (sandbox.root / "server/calls").read_text().split()


def compile_and_compare(sandbox, command, warning=None, **env):
    """Compares `command` with the plain compiler, from an empty local cache. Returns the daemon's counters."""
    sandbox.check_output("archmuxctl stats --zero && archmuxctl cache --clear --zero")
    actual = run_and_remove_outputs(sandbox, f"archmux {command}", ARCHMUX_DIAGNOSTICS="raw", **env)
    if warning:
        actual.stderr, _, message = actual.stderr.partition(b"archmux: warning: ")
        assert warning.encode() in message and message.count(b"\n") == 1, message
    assert_results_equal(actual, run_and_remove_outputs(sandbox, command, **env))
    assert sandbox.read_log()[-1].get("reason") in (None, "other-compiler")
    return sandbox.get_stats()


def count_device_misses(sandbox):
    kinds = get_cache_report(sandbox)["kinds"]
    return sum(kinds.get(kind, {}).get("misses", 0) for kind in ("device-compile", "device-assemble"))


def test_worker_requires_a_private_network_namespace(tmp_path):
    """This namespace is isolated, but it has a second interface."""
    script = (
        f"ip link add v0 type veth peer name v1 && ip link set v0 up && {ROOT}/tests/worker.sh {tmp_path} 1"
    )
    result = subprocess.run(["unshare", "-rn", "timeout", "60", "sh", "-c", script], capture_output=True)
    assert result.returncode == 1 and b"no private network namespace" in result.stderr


@pytest.mark.parametrize("flags", [variant("-O3"), "-dc --use_fast_math -std=c++20 -Xptxas -v,-O2"])
@pytest.mark.real_headers
def test_most_device_steps_run_on_a_worker_that_has_no_cuda(sandbox, worker, flags):
    """These steps are shorter than the round-trip latency, unless the host compile keeps the one slot busy."""
    sandbox.write("k.cu", LIBRARY_SOURCE.replace("VALUE", str(hash(sandbox.root) % 2**31)))
    gate = sandbox.create_gate()
    command = f"nvcc {gate.ccbin} {SIX_ARCHES} {flags} -MD -c k.cu"
    process = sandbox.start(
        f"archmux {command}", {"ARCHMUX_REMOTE": worker.url, "ARCHMUX_DIAGNOSTICS": "raw"}
    )
    wait_until(lambda: sandbox.get_stats()["steps"]["remote"] > 6)
    gate.open()
    assert_results_equal(sandbox.wait_for_result(process), sandbox.run(command))
    stats = sandbox.get_stats()
    assert stats["steps"]["returned_from_remote"] == stats["steps"]["cancelled_for_lateness"]
    assert sandbox.get_status()["peak_running"] == 1 and stats["remote"]["stored"] == 0


def test_hip_back_ends_run_on_the_worker(sandbox, worker):
    """With the minimal headers, the steps would be overdue before the tools are uploaded."""
    sandbox.write("k.hip", REAL_KERNEL)
    # While the tools are uploaded, steps may be overdue.
    sandbox.check_output(f"archmux {REAL_HIP} -O1 -c k.hip -o ../first.o", ARCHMUX_REMOTE=worker.url)
    stats = compile_and_compare(sandbox, f"{REAL_HIP} {SIX_AMD} -O2 -g -c k.hip", ARCHMUX_REMOTE=worker.url)
    assert stats["steps"]["remote"] >= 3
    assert stats["steps"]["returned_from_remote"] == stats["steps"]["cancelled_for_lateness"]


def test_remote_results_are_cached_locally_and_never_stale(sandbox, worker):
    sandbox.env["ARCHMUX_REMOTE"] = worker.url
    sandbox.write("k.cu", '#include "v.h"\n__global__ void k(int*p){*p=V;}\n')
    for value, outcome in [(1, "expanded"), (1, "cached"), (2, "expanded")]:
        sandbox.write("v.h", f"#define V {value}\n")
        assert_results_equal(
            run_and_remove_outputs(sandbox, f"archmux {NVCC}"), run_and_remove_outputs(sandbox, NVCC)
        )
        assert sandbox.read_log()[-1]["outcome"] == outcome
    assert sandbox.get_stats()["steps"]["remote"] > 0
    sandbox.check_output(f"archmux {NVCC}", NVVM_IR_VER_CHK="0")
    assert sandbox.read_log()[-1]["outcome"] == "expanded"


def test_second_user_with_an_empty_cache_runs_no_device_step(sandbox, worker):
    sandbox.env["ARCHMUX_REMOTE"] = worker.url
    command = f"nvcc {SIX_ARCHES} -c k.cu"
    assert compile_and_compare(sandbox, command, ARCHMUX_REMOTE_WRITE="1")["remote"]["stored"] > 0
    (sandbox.root / "second").mkdir(0o700)
    sandbox.env.update(
        {name: str(sandbox.root / "second") for name in ("HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")}
    )
    try:
        assert compile_and_compare(sandbox, command)["requests"]["cached"] == 1
        # Another output's name leaves only the steps to be shared.
        stats = compile_and_compare(sandbox, f"{command} -o other.o")
        assert (stats["steps"]["remote"], stats["remote"]["stored"], count_device_misses(sandbox)) == (
            0,
            0,
            0,
        )
        assert stats["steps"]["cached"] >= 12
    finally:
        sandbox.check_output("archmuxctl stop", ARCHMUX_SOCKET="none")


def test_killing_the_worker_midway_fails_nothing(sandbox, network):
    command = f"nvcc {SIX_ARCHES} -c k.cu"
    with network.run_worker(sandbox.root / "worker") as worker:
        process = sandbox.start(
            f"archmux {command}", {"ARCHMUX_REMOTE": worker.url, "ARCHMUX_DIAGNOSTICS": "raw"}
        )
        wait_until(lambda: any((sandbox.root / "worker/work").iterdir()))
    actual = sandbox.wait_for_result(process)
    actual.stderr, _, warning = actual.stderr.partition(b"archmux: warning: ")
    assert_results_equal(actual, sandbox.run(command))
    assert warning.count(b"\n") == 1 and sandbox.get_stats()["steps"]["returned_from_remote"] > 0


def test_remote_steps_take_no_token_and_show_in_every_report(sandbox, start_server):
    server = start_server("never-ends")
    sandbox.start_daemon(2, "--ignore-foreign-load --http 0")
    sandbox.write("Makefile", f"all:\n\tarchmux nvcc {SIX_ARCHES} -c k.cu\n")
    process = sandbox.start("make -j1", {"ARCHMUX_REMOTE_JOBS": "3"})
    wait_until(lambda: sandbox.get_status()["running_remotely"] == 3)
    top = sandbox.check_output("archmuxctl top")
    metrics = (
        urllib.request.build_opener(urllib.request.ProxyHandler({}))
        .open(f"http://{sandbox.get_status()['http']}/metrics")
        .read()
    )
    assert "3 on remote workers" in top and "(remote)" in top and b"archmux_slots_remote 3" in metrics
    assert "up to 64 steps run remotely" in sandbox.check_output("archmuxctl doctor")
    # They become overdue and run locally.
    assert sandbox.wait_for_result(process).status == 0 and server.poll() is None
    assert (
        sandbox.get_stats()["steps"]["cancelled_for_lateness"] >= 3
        and sandbox.get_status()["peak_running"] == 1
    )


def test_steps_run_locally_while_slots_are_free(sandbox, start_server):
    start_server()
    sandbox.start_daemon(8)
    assert compile_and_compare(sandbox, NVCC)["steps"]["remote"] == 0
    assert set(read_server_calls(sandbox)) == {"GetCapabilities", "GetActionResult"}


@pytest.mark.parametrize(
    "flags, env",
    [("-lineinfo", {}), ("-Xcicc -show-src -Xptxas -g", {}), ("", {"EDG_BASE": "/", "NVVM_IR_VER_CHK": "0"})],
)
def test_non_hermetic_steps_run_locally(sandbox, start_server, flags, env):
    start_server()
    assert (
        compile_and_compare(sandbox, f"nvcc {TWO_ARCHES} {flags} -fatbin k.cu", **env)["steps"]["remote"] == 0
    )
    assert "Execute" not in read_server_calls(sandbox)


@pytest.mark.parametrize("compiler", [BARE_HIP, HIP22], ids=["19", "22"])
def test_assembly_that_reads_a_file_runs_locally(sandbox, start_server, compiler):
    """This server can see the file. Device code has no assembly outside functions."""
    code = "__attribute__((global)) void k(){asm volatile(TEXT);}"
    start_server()
    sandbox.write(
        "k.hip",
        f'#define TEXT ".INC" "bin \\"{sandbox.work}/blob\\""\n{HIP_KERNEL.replace("void k", "void other")}{code}\n',
    )
    for contents in ("AAAAAAAA", "BBBBBBBB"):
        sandbox.write("blob", contents)
        compile_and_compare(sandbox, f"{compiler} {SIX_AMD} -O2 -c k.hip", ARCHMUX_REMOTE_WRITE="1")
    assert "Execute" not in read_server_calls(sandbox)


def test_every_variable_that_the_tools_read_is_known(sandbox):
    """Otherwise a worker, which has none of them, might give another result."""
    names = set(re.findall(r'"([A-Z_]+)"', (ROOT / "toolchains/tool_traits.h").read_text()))
    # These only say where temporary files go. LLVM asks for `bar` to keep code from being optimised away.
    names |= {"PWD", "TEMP", "TEMPDIR", "TMP", "TMPDIR", "bar"}
    # These choose only threads and CPU instructions, in version 13.2.
    names |= {"MAKEFLAGS", "OPENSSL_ia32cap"}
    sandbox.write("logger.c", GETENV_LOGGER)
    sandbox.check_output("gcc -D_GNU_SOURCE -shared -fPIC logger.c -o logger.so")
    read = set(
        sandbox.check_output(
            f"LD_PRELOAD=$PWD/logger.so nvcc {SIX_ARCHES} -arch=sm_100 -c k.cu 9>&1 2>/dev/null"
        ).split()
    )
    assert "EDG_BASE" in read and read - names == set()


@pytest.mark.parametrize(
    "command", [NVCC, "g++ -O2 -MD -c k.cc", f"{BARE_HIP} -O2 -c k.hip"], ids=["nvcc", "c++", "hip"]
)
def test_cache_only_server_is_written_only_on_request(sandbox, start_server, command):
    start_server("cache-only")
    sandbox.write("k.cc", '#include "v.h"\nint v = V;\n')
    sandbox.write("k.hip", '#include "v.h"\n' + HIP_KERNEL + "int v = V;\n")
    sandbox.write("k.cu", '#include "v.h"\n__global__ void k(int*p){*p=V;}\n')
    sandbox.write("v.h", "#define V 1\n")
    compile_and_compare(sandbox, command)
    assert set(read_server_calls(sandbox)) == {"GetCapabilities", "GetActionResult"}
    assert compile_and_compare(sandbox, command, ARCHMUX_REMOTE_WRITE="1")["remote"]["bytes_sent"] < 3 << 20
    assert compile_and_compare(sandbox, command)["requests"]["cached"] == 1
    sandbox.write("v.h", "#define V 2\n")
    assert compile_and_compare(sandbox, command)["requests"]["cached"] == 0


def test_locally_run_device_steps_are_shared_too(sandbox, start_server):
    start_server("cache-only")
    compile_and_compare(sandbox, NVCC, ARCHMUX_REMOTE_WRITE="1")
    assert count_device_misses(sandbox) == 4
    compile_and_compare(sandbox, f"{NVCC} -o other.o")
    assert count_device_misses(sandbox) == 0


def test_result_that_depends_on_every_variable_is_not_shared(sandbox, start_server):
    start_server("cache-only")
    command = f"nvcc {sandbox.write_host_compiler('none', ':')} {TWO_ARCHES} -c k.cu"
    compile_and_compare(sandbox, command, ARCHMUX_REMOTE_WRITE="1")
    assert compile_and_compare(sandbox, command)["requests"]["cached"] == 0


@pytest.mark.parametrize(
    "behavior, call",
    [
        ("evicts-blobs", "Execute"),
        ("breaks-streams", "WaitExecution"),
        ("forgets-operations", "WaitExecution"),
        ("flaky", "Write"),
    ],
)
def test_transient_failures_are_retried(sandbox, start_server, behavior, call):
    start_server(behavior, "instance")
    stats = compile_and_compare(
        sandbox,
        NVCC,
        ARCHMUX_REMOTE_INSTANCE="/team/main",
        ARCHMUX_REMOTE_PLATFORM="pool=a=b, OSFamily=linux",
    )
    assert (
        stats["steps"]["remote"] > 0
        and stats["remote"]["failures"] == 0
        and call in read_server_calls(sandbox)
    )


@pytest.mark.parametrize(
    "behavior, warning",
    [
        ("down", "GetCapabilities failed"),
        ("hangs", "no response within 2 s"),
        ("out-of-quota", "the quota is used up"),
        ("damaged", "returned a corrupt blob"),
        ("sha1", "SHA-256"),
        ("wrong-cpu", "could not run the tool"),
        ("read-only", "only CI may write"),
    ],
)
def test_failing_server_gives_one_warning_and_is_not_retried(sandbox, start_server, behavior, warning):
    server = start_server(behavior)
    if behavior == "down":
        server.kill()
        server.wait()
    sandbox.env.update(
        ARCHMUX_REMOTE_WRITE="1" if behavior == "read-only" else "",
        **({"ARCHMUX_REMOTE_TIMEOUT": "2"} if behavior == "hangs" else {}),
    )
    assert compile_and_compare(sandbox, NVCC, warning)["remote"]["failures"] > 0
    assert warning in sandbox.check_output("archmuxctl doctor")
    stats = compile_and_compare(sandbox, f"{NVCC} -DOTHER")
    assert stats["remote"]["failures"] == 0 or behavior == "out-of-quota"


@pytest.mark.parametrize(
    "behavior, warning",
    [
        ("anonymous-reads", "need credentials"),
        ("empty-pool", "no workers"),
        ("lost-worker", "has disappeared"),
    ],
)
def test_server_that_refuses_only_writes_or_steps_is_still_read(sandbox, start_server, behavior, warning):
    refuses_writes = behavior == "anonymous-reads"
    start_server(behavior, *["cache-only"] * refuses_writes)
    sandbox.env["ARCHMUX_REMOTE_WRITE"] = "1"
    sandbox.write("c.c", "int c;\n")
    command = "gcc -c c.c" if refuses_writes else NVCC
    assert compile_and_compare(sandbox, command, warning)["remote"]["failures"] > 0
    counters = compile_and_compare(sandbox, command)["remote"]
    assert counters["failures"] == 0 and counters["misses" if refuses_writes else "hits"] > 0


def test_stop_removes_only_helper_files(sandbox, start_server):
    start_server("cache-only")
    sandbox.write("c.c", "int c;\n")
    compile_and_compare(sandbox, "gcc -c c.c")
    expected = [
        sandbox.write(sandbox.root / "archmux" / name, "user")
        for name in ("remote-1.sock", "remote-notes.txt")
    ]
    assert len(list(sandbox.root.glob("archmux/remote-*"))) == 3
    sandbox.check_output("archmuxctl stop")
    assert sorted(sandbox.root.glob("archmux/remote-*")) == expected


def test_remote_failure_is_confirmed_locally(sandbox, start_server):
    start_server("fails-steps")
    assert compile_and_compare(sandbox, NVCC)["steps"]["returned_from_remote"] > 0


def test_remote_compile_error_matches_the_compiler(sandbox, worker):
    sandbox.write("k.cu", '__global__ void k(){asm("bogus;");}\n')
    assert (
        compile_and_compare(sandbox, f"nvcc {SIX_ARCHES} -c k.cu", ARCHMUX_REMOTE=worker.url)["requests"][
            "failed"
        ]
        == 1
    )


def find_helper(sandbox):
    (pid,) = set(find_processes(f"ARCHMUX_REMOTE_TEST={sandbox.root}", "environ")) & set(
        find_processes("archmux-remote\0--serve", "cmdline")
    )
    return pid


def test_killed_helper_is_replaced_and_inherits_nothing_from_its_client(sandbox, start_server):
    start_server("cache-only")
    sandbox.env["ARCHMUX_REMOTE_TEST"] = str(sandbox.root)
    sandbox.check_output(f"archmux {NVCC} 7>&1 | cat")
    first = find_helper(sandbox)
    assert sandbox.list_processes() == [] and os.readlink(f"/proc/{first}/cwd") == "/"
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{first}/cwd").exists())
    assert compile_and_compare(sandbox, NVCC)["remote"]["misses"] > 0 and find_helper(sandbox) != first


def test_tls_client_certificates_and_headers(sandbox, start_server):
    directory = sandbox.root / "server"
    directory.mkdir()
    for name in ("server", "client", "other"):
        sandbox.check_output(
            f"cd {directory}; openssl req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.pem -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        )
    url = start_server("tls", "token", "cache-only").url.replace("grpc:", "grpcs:")
    headers = sandbox.write(
        "../headers", "\ufeff# The CI account\r\n\r\nAuthorization: Bearer right-secret\r\n"
    )
    sandbox.write("../wrong", "authorization: Bearer wrong-secret\n")
    good = {
        "": url,
        "_CA": directory / "server.pem",
        "_CERT": directory / "client.pem",
        "_KEY": directory / "client.key",
        "_HEADERS_FILE": headers,
    }

    def get_finding_level(**changes):
        env = {f"ARCHMUX_REMOTE{name}": str(value) for name, value in {**good, **changes}.items()}
        report = sandbox.check_output("archmuxctl doctor --json", **env)
        assert "secret" not in report
        return next(each["level"] for each in json.loads(report)["findings"] if each["check"] == "remote")

    assert get_finding_level() == "ok"
    assert (
        get_finding_level(_CA="")
        == get_finding_level(_CA=directory / "other.pem")
        == get_finding_level(_CERT="", _KEY="")
        == "warning"
    )
    assert (
        get_finding_level(**{"": url.replace("127.0.0.1", "localhost")})
        == get_finding_level(_HEADERS_FILE=sandbox.root / "wrong")
        == "warning"
    )
    assert find_processes("right-secret", "cmdline") + find_processes("right-secret", "environ") == []


@pytest.mark.parametrize(
    "name, value, cause",
    [
        ("", "https://127.0.0.1:1", "grpcs://HOST:PORT"),
        ("", "grpcs://me:secret@127.0.0.1:1", "with no user"),
        ("_PLATFORM", "linux", "NAME=VALUE"),
        ("_JOBS", "many", "a number from 0"),
        ("_WRITE", "maybe", "1 or 0"),
        ("_HEADERS_FILE", "authorization: secret", "the absolute path"),
        ("_HEADERS_FILE", "/no/such/file", "ARCHMUX_REMOTE_HEADERS_FILE"),
        ("_CA", "/etc/passwd", "PEM"),
    ],
)
def test_invalid_setting_is_reported(sandbox, name, value, cause):
    sandbox.write("c.c", "int c;\n")
    actual = sandbox.run(
        "archmux gcc -c c.c", **{"ARCHMUX_REMOTE": "grpc://127.0.0.1:1", f"ARCHMUX_REMOTE{name}": value}
    )
    assert actual.status == 0 and cause.encode() in actual.stderr and b"secret" not in actual.stderr
