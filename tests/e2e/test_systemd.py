"""The units, and the daemon's side of systemd's protocols."""

import os
import re
import socket

import pytest
from harness import BIN, TWO_ARCHES, TIMEOUT, wait_until


@pytest.fixture
def units(sandbox):
    sandbox.check_output(f"cmake --install {BIN.parent} --prefix {sandbox.root}/prefix")
    return sandbox.root / "prefix/lib/systemd"


@pytest.mark.parametrize("manager", ["system", "user"])
def test_units_are_valid(sandbox, units, manager):
    result = sandbox.run(
        f"systemd-analyze verify --{manager} {units}/{manager}/*", MANPATH=f"{sandbox.root}/prefix/share/man"
    )
    assert result.status == 0 and b"archmux" not in result.stdout + result.stderr, result.stderr


def test_exposure_is_at_most_two(sandbox, units):
    sandbox.check_output(
        f"systemd-analyze security --offline=true --threshold=20 {units}/system/archmuxd.service"
    )


def test_units_listen_on_the_default_sockets(sandbox, units):
    socket_name = re.search(r"ListenStream=%t/(.*)", (units / "user/archmuxd.socket").read_text())[1]
    sandbox.check_output("archmux true", ARCHMUX_SOCKET="")
    assert (sandbox.root / socket_name).is_socket()
    # test_recipes.py shows that launchers use this path.
    assert "ListenStream=/run/archmux/archmux.sock\n" in (units / "system/archmuxd.socket").read_text()


def test_daemon_makes_only_the_calls_that_its_sandbox_allows(sandbox):
    def get_system_calls(group):
        names = re.findall(
            r"^ +([@\w-]+)$", sandbox.check_output(f"systemd-analyze syscall-filter {group}"), re.M
        )
        return {
            call for name in names for call in (get_system_calls(name) if name.startswith("@") else [name])
        }

    sandbox.daemon.stop()
    daemon = sandbox.start("strace -f -o ../calls archmuxd --http 0", {"ASAN_OPTIONS": "detect_leaks=0"})
    wait_until(sandbox.daemon.socket.exists)
    sandbox.check_output(f"archmux nvcc {TWO_ARCHES} -c k.cu; archmuxctl slow; archmuxctl drain")
    assert sandbox.wait_for_result(daemon).status == 0
    used_calls = set(re.findall(r"^\d+ +(\w+)\(", (sandbox.root / "calls").read_text(), re.M))
    # As root, SQLite gives its files their directory's owner.
    assert "accept" in used_calls and used_calls - (
        get_system_calls("@system-service") - get_system_calls("@privileged")
    ) <= {"fchown"}


def test_socket_activation_notify_and_watchdog(sandbox):
    sandbox.daemon.stop()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(sandbox.root / "notify"))
        manager.settimeout(TIMEOUT / 10)
        variables = f"-E NOTIFY_SOCKET={sandbox.root}/notify -E WATCHDOG_USEC=30000000 -E XDG_STATE_HOME"
        daemon = sandbox.start(f"exec systemd-socket-activate -l $ARCHMUX_SOCKET {variables} {BIN}/archmuxd")
        assert b"Listening" in daemon.stderr.readline()
        sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -c k.cu")
        assert [manager.recv(99) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
        assert b"another daemon" in sandbox.run("archmuxd").stderr
        sandbox.check_output(f"kill -HUP {daemon.pid}; archmuxctl drain")
        notifications = []
        while b"STOPPING=1" not in notifications:
            notifications.append(manager.recv(99))
    assert b"RELOADING=1" in notifications and sandbox.wait_for_result(daemon).status == 0
    assert sandbox.daemon.socket.exists()


def test_restarts_under_load_fail_no_compile(sandbox):
    """The test holds the socket, as systemd does."""
    sandbox.daemon.stop()
    sandbox.write(
        "build.ninja",
        f"rule cc\n command = archmux nvcc {TWO_ARCHES} -c k.cu -o $out\n"
        + "".join(f"build {n}.o: cc\n" for n in range(8)),
    )
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.daemon.socket))
        listener.listen()
        build = sandbox.start("ninja -j4", {"ARCHMUX_CACHE": "off"})
        restarts = 0
        while build.poll() is None:
            daemon = sandbox.start(
                f"LISTEN_FDS=1 LISTEN_PID=$$ exec archmuxd --jobs 1 3<&{listener.fileno()}",
                pass_fds=[listener.fileno()],
            )
            done = len(list(sandbox.work.glob("*.o")))
            sandbox.get_status()
            wait_until(lambda: build.poll() is not None or len(list(sandbox.work.glob("*.o"))) > done + 1)
            os.kill(daemon.pid, [15, 9][restarts % 2])
            sandbox.wait_for_result(daemon)
            restarts += 1
    assert sandbox.wait_for_result(build).status == 0 and restarts > 1
    files = sandbox.run(f"nvcc {TWO_ARCHES} -c k.cu").files
    assert all(files[f"{n}.o"] == files["k.o"] for n in range(8))
    assert sum(entry["outcome"] == "expanded" for entry in sandbox.read_log()) >= 4
