"""Exceeding a documented limit gives a named reason and the plain result, in bounded memory and time."""

import resource
import socket
import struct

import pytest
import wire
from clang import BARE_HIP, KERNEL as HIP_KERNEL
from harness import TWO_ARCHES, IS_SANITIZED, wait_until

# The sanitizers reserve terabytes.
RESOURCE_LIMITS = "ulimit -t 100; " + ("" if IS_SANITIZED else "ulimit -v 3000000; ")


@pytest.fixture
def limited_sandbox(sandbox):
    if "release" in sandbox.daemon.process.args[0].__str__():
        resource.prlimit(sandbox.daemon.process.pid, resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.prlimit(sandbox.daemon.process.pid, resource.RLIMIT_CPU, (100, 100))
    return sandbox


def get_plan_reason(sandbox, command):
    return (
        sandbox.check_output(f"{RESOURCE_LIMITS} archmuxctl plan -- {command}")
        .strip()
        .removeprefix("not split: ")
    )


def test_steps_in_a_plan(sandbox):
    sandbox.check_output("for n in $(seq 4100); do : >$n.s; done")
    command = "clang-19 -fno-integrated-as -fopenmp -fopenmp-targets=x86_64-pc-linux-gnu -B. -c *.s"
    sandbox.write("as", "#!/bin/sh\n", 0o755)
    sandbox.check_output(f"{RESOURCE_LIMITS} archmux {command}")
    assert [line["reason"] for line in sandbox.read_log()] == ["too-many-steps"]


def test_size_of_a_listing(sandbox):
    sandbox.check_output("for n in $(seq 200); do : >$n.cu; done")
    assert get_plan_reason(sandbox, f"nvcc {TWO_ARCHES} -DV={'x' * 60_000} -c *.cu") == "listing-too-large"


@pytest.mark.parametrize("depth, outcome", [(15, "expanded"), (16, "unreadable-options-file")])
def test_nesting_of_options_files(sandbox, depth, outcome):
    for level in range(1, depth + 1):
        sandbox.write(f"f{level}", f"-optf f{level + 1}" if level < depth else "-DV=1")
    expected, actual = sandbox.run_plain_and_archmux(
        f"{RESOURCE_LIMITS} $A nvcc -arch=sm_80 -optf f1 -ptx k.cu"
    )
    assert actual == expected and sandbox.read_log()[0].get("reason", "expanded") == outcome


def test_options_files_that_multiply(sandbox):
    for level in range(14):
        sandbox.write(f"f{level}", f"-optf f{level + 1} " * 10)
    sandbox.write("f14", "")
    assert get_plan_reason(sandbox, "nvcc -optf f0 -c k.cu") == "unreadable-options-file"


@pytest.mark.parametrize("cache", ["on", "off"])
def test_collected_output(sandbox, cache):
    ccbin = sandbox.write_host_compiler("*k.cu*", "head -c 300M /dev/zero >&2")
    script = f"{RESOURCE_LIMITS} set -o pipefail; $A nvcc {ccbin} -arch=sm_80 -ptx k.cu 2>&1 | wc -c"
    expected, actual = sandbox.run_plain_and_archmux(script, ARCHMUX_CACHE=cache)
    assert (
        actual == expected
        and int(actual.stdout) == 300 << 20
        and sandbox.read_log()[0]["reason"] == "too-much-output"
    )


def test_size_of_a_frame(limited_sandbox):
    peer = wire.Peer(wire.connect(limited_sandbox.daemon.socket)).send_hello()
    peer.connection.sendall(struct.pack("<I", (64 << 20) + 1))
    assert peer.receive() is None
    assert "frame size limit of 64.0 MiB" in (limited_sandbox.root / "state/archmuxd.log").read_text()


def test_memory_of_one_users_connections(limited_sandbox):
    sandbox = limited_sandbox
    peers = [wire.connect(sandbox.daemon.socket) for _ in range(12)]
    with pytest.raises(ConnectionError):
        for peer in peers:
            peer.sendall(struct.pack("<I", 64 << 20) + bytes(60 << 20))
    wait_until(lambda: "take more than 512.0 MiB" in (sandbox.root / "state/archmuxd.log").read_text())
    for peer in peers:
        peer.close()
    sandbox.write("k.hip", HIP_KERNEL)
    sandbox.assert_matches_compiler(f"$A {BARE_HIP} -c k.hip")


def test_connections_of_one_user(limited_sandbox):
    sandbox = limited_sandbox
    sandbox.get_status()
    resource.prlimit(sandbox.daemon.process.pid, resource.RLIMIT_NOFILE, (528, 528))
    peers = [wire.connect(sandbox.daemon.socket) for _ in range(300)]
    expected, actual = sandbox.run_plain_and_archmux("$A nvcc -arch=sm_80 -ptx k.cu")
    assert actual == expected and sandbox.read_log()[0]["reason"] == "too-many-connections"
    for peer in peers:
        peer.close()
    wait_until(lambda: sandbox.run("archmuxctl status").status == 0)
    assert sandbox.get_stats()["connections"]["refused"] >= 1


def test_http_requests(sandbox):
    sandbox.start_daemon(2, "--ignore-foreign-load --http 0")
    host, port = sandbox.get_status()["http"].split(":")

    def get_http_status(request):
        with socket.create_connection((host, port)) as connection:
            try:
                connection.sendall(request)
                return connection.recv(12)[9:]
            except ConnectionError:
                return b""

    assert get_http_status(b"GET / HTTP/1.1\r\nX: " + b"x" * 9000 + b"\r\n\r\n") in (b"400", b"")
    idle = [socket.create_connection((host, port)) for _ in range(100)]
    sandbox.check_output("archmux true")
    assert sandbox.get_stats()["requests"]["passed_through"] == 1
    # Each is refused, or ended after five seconds.
    assert {connection.recv(12)[9:] for connection in idle} <= {b"400", b""}
    assert get_http_status(b"GET /metrics HTTP/1.1\r\n\r\n") == b"200"


@pytest.mark.parametrize("count, outcome", [(200, "expanded"), (3000, "system-error")])
def test_long_command_line(sandbox, count, outcome):
    """clang passes such jobs a response file. With 3000 options, the arguments exceed ARG_MAX."""
    sandbox.write("k.hip", HIP_KERNEL + "const char* text = TEXT;\n")
    sandbox.write("flags", " ".join(f"-DV{number}={'1' * 1000}" for number in range(count)))
    sandbox.assert_matches_compiler(
        f"""ulimit -s 8192; $A {BARE_HIP} @flags '-DTEXT="a $b \\"c"' -O1 -MD -c k.hip""", outcome
    )
