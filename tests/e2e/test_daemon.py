"""The daemon's life cycle, and archmuxctl."""

import json
import os
import shutil
import socket
import subprocess

import pytest
from harness import BIN, TWO_ARCHES, TIMEOUT, find_processes, wait_until

PTX = "nvcc -arch=sm_80 -ptx k.cu"


@pytest.fixture
def on_demand_sandbox(sandbox):
    sandbox.daemon.stop()
    del sandbox.env["ARCHMUX_SOCKET"]
    return sandbox


def find_daemons(sandbox):
    return find_processes(f"{sandbox.root}/archmux/", "cmdline")


def test_daemon_inherits_nothing_from_its_first_client(on_demand_sandbox):
    sandbox = on_demand_sandbox
    sandbox.check_output(
        f"mkdir first tmp; cd first; cp ../k.cu .; TMPDIR=../tmp archmux {PTX} 7>&1 | cat; rm -r ../tmp $PWD"
    )
    (pid,) = find_daemons(sandbox)
    assert (
        os.readlink(f"/proc/{pid}/cwd") == "/"
        and os.getsid(pid) != os.getsid(0)
        and sandbox.list_processes() == []
    )
    sandbox.check_output(f"archmux {PTX}")
    assert sandbox.get_stats()["requests"]["expanded"] == 2


def test_concurrent_first_clients_start_one_daemon(on_demand_sandbox):
    sandbox = on_demand_sandbox
    sandbox.check_output(f"for n in $(seq 32); do archmux {PTX} -o $n.ptx & done; wait")
    files = sandbox.run(PTX).files
    assert {files[f"{n}.ptx"] for n in range(1, 33)} == {files["k.ptx"]}
    assert len(find_daemons(sandbox)) == 1 and sandbox.get_stats()["requests"]["expanded"] == 32


def test_programs_replaced_under_a_running_daemon(on_demand_sandbox):
    sandbox = on_demand_sandbox
    for _ in range(2):
        shutil.rmtree(sandbox.root / "bin", ignore_errors=True)
        shutil.copytree(BIN, sandbox.root / "bin")
        shutil.copytree(BIN.parent / "lib", sandbox.root / "lib", dirs_exist_ok=True)
        sandbox.check_output(f"../bin/archmux {PTX}", ARCHMUX_CACHE="off")
    assert len(find_daemons(sandbox)) == 1 and sandbox.get_stats()["requests"]["expanded"] == 2


def test_launcher_without_a_daemon_program_passes_through(on_demand_sandbox):
    shutil.copy(BIN / "archmux", on_demand_sandbox.root / "archmux-alone")
    on_demand_sandbox.check_output(f"../archmux-alone {PTX}")
    assert [line["reason"] for line in on_demand_sandbox.read_log()] == ["no-daemon"]


def test_counters_persist_until_zeroed(on_demand_sandbox):
    sandbox = on_demand_sandbox
    sandbox.check_output(f"archmux {PTX}; archmux true; archmuxctl stop")
    wait_until(lambda: find_daemons(sandbox) == [])
    assert sandbox.run("archmuxctl status").status == 1 and sandbox.run("archmuxctl stop").status == 0
    stats = sandbox.get_stats()
    assert [stats["requests"][name] for name in ["expanded", "passed_through", "cached"]] == [1, 1, 0]
    assert [stats["steps"][name] for name in ["run", "cached", "remote"]] == [2, 0, 0]
    assert "requests.expanded" in sandbox.check_output("archmuxctl stats --zero")
    assert sandbox.get_stats()["requests"]["expanded"] == 0


def test_idle_daemon_exits(sandbox):
    assert sandbox.run("archmuxd --socket ../idle.sock --idle-exit 1").status == 0
    assert not (sandbox.root / "idle.sock").exists()


@pytest.mark.parametrize(
    "options, cause",
    [
        ("--jobs 0", b"--jobs"),
        ("--memory lots", b"such as 512M or 8G, not 'lots'"),
        ("--memory 8", b"with a unit"),
        ("", b"another daemon"),
        ("--socket /no/such/directory/s", b"No such file"),
        ("--socket k.cu", b"k.cu"),
        (f"--socket {'x' * 200}", b"under 108 bytes"),
    ],
)
def test_daemon_reports_invalid_options(sandbox, options, cause):
    actual = sandbox.run(f"archmuxd {options}")
    assert actual.status != 0 and cause in actual.stderr and "k.cu" in actual.files


@pytest.mark.parametrize(
    "payload", [b"\xff" * 64, b"\x04\0\0\0\x0a\x02\x08\x63"], ids=["garbage", "other-protocol"]
)
def test_daemon_disconnects_a_client_on_a_protocol_error(sandbox, payload):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(sandbox.daemon.socket))
        client.sendall(payload)
        assert client.recv(1) == b""
    sandbox.assert_matches_compiler(f"$A {PTX}")


def test_launcher_passes_through_on_a_protocol_error(sandbox):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sandbox.root / "odd.sock"))
        listener.listen()
        process = sandbox.start(f"archmux {PTX}", {"ARCHMUX_SOCKET": str(sandbox.root / "odd.sock")})
        with listener.accept()[0] as connection:
            connection.sendall(b"\xff" * 64)
            assert process.wait(TIMEOUT) == 0
    assert "k.ptx" in sandbox.read_files() and sandbox.read_log()[0]["reason"] == "no-daemon"


def test_status_escapes_file_names(sandbox):
    sandbox.write("k\x1b[31m.cu", "")
    gate = sandbox.create_gate("*.cu*")
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k?[31m.cu")
    gate.wait_until_held(2)
    status = sandbox.check_output("archmuxctl status")
    gate.open()
    process.wait(TIMEOUT)
    assert "2 of 2 slots" in status and r"nvcc k\x1b[31m.cu" in status and "\x1b" not in status
    assert "\x1b" not in (sandbox.root / "log").read_text()


def test_plan_has_the_dependency_edges_and_runs_nothing(sandbox):
    steps = sandbox.get_plan(f"nvcc {TWO_ARCHES} -c k.cu")["steps"]
    ids = {(step["tool"], step["arch"]): step["id"] for step in steps if step["kind"] != "preprocess"}
    assert steps[ids["ptxas", "sm_80"]]["needs"] == [ids["cicc", "sm_80"]]
    assert sorted(steps[ids["gcc", None]]["needs"]) == [ids["cudafe++", None], ids["cicc", "sm_86"]]
    assert sorted(sandbox.read_files()) == ["k.cu"] and sandbox.list_temporary_files() == []


def test_plan_as_a_tree_and_for_graphviz(sandbox):
    command = f"-- nvcc {TWO_ARCHES} -c k.cu -o 'a<b>.o'"
    assert "ptxas sm_86" in sandbox.check_output(f"archmuxctl plan {command}")
    assert "a&lt;b&gt;.o" in sandbox.check_output(f"archmuxctl plan --dot {command} | dot -Tsvg")


def test_plan_gives_the_reason(sandbox):
    assert sandbox.get_plan("nvcc --keep -c k.cu") == {
        "split": False,
        "reason": "side-files",
        "plain_order": [],
        "remarks": [],
        "steps": [],
    }
    assert sandbox.check_output("archmuxctl plan -- g++ -c k.cpp") == "not split: other-compiler\n"
    assert sandbox.run("archmuxctl plan -- no-such-nvcc").status == 127


@pytest.mark.parametrize("program", ["archmux", "archmuxd", "archmuxctl", "archmux-remote"])
def test_help_and_version(program):
    assert b"Usage:" in subprocess.check_output([BIN / program, "--help"])
    assert subprocess.check_output([BIN / program, "--version"]).startswith(f"{program} 0.".encode())


def test_socket_appears_only_once_it_listens(sandbox):
    slow = "strace -o /dev/null -e trace=listen -e inject=listen:delay_enter=500000"
    daemon = sandbox.start(
        f"{slow} archmuxd --socket slow.sock --state-dir {sandbox.root}/slow",
        {"ASAN_OPTIONS": "detect_leaks=0"},
    )
    wait_until((sandbox.work / "slow.sock").exists)
    assert sandbox.check_output("archmuxctl stop", ARCHMUX_SOCKET="slow.sock") == "stopped\n"
    assert sandbox.wait_for_result(daemon).status == 0


@pytest.mark.parametrize("has_login_directory", [True, False])
def test_sessions_with_and_without_a_runtime_directory_share_a_daemon(sandbox, has_login_directory):
    """/run and /tmp are private mounts, so the test cannot reach a real daemon."""
    script = f"""
        exec 3<{BIN}/..; mount -t tmpfs none /run; mkdir /run/prefix
        mount --no-canonicalize --bind /proc/self/fd/3 /run/prefix; mount -t tmpfs none /tmp; cd /tmp
        mkdir -p /run/{"user" if has_login_directory else "session"}/0
        run() {{ env -i HOME=/tmp ASAN_OPTIONS=detect_leaks=0 PATH=/run/prefix/bin:/usr/bin:/bin "$@"; }}
        login=XDG_RUNTIME_DIR=$(echo /run/*/0)
        run $login archmux true; run archmux true; run archmuxctl stats --json
        run archmuxctl stop >&2; run $login archmuxctl stop >&2
    """
    sandbox.write("script", script)
    assert json.loads(sandbox.check_output("unshare -rm bash -e script"))["requests"]["passed_through"] == 2


def test_hosts_that_share_a_state_directory_have_their_own_databases(sandbox):
    """The first daemon's state has no `host` file, like that of 0.3.0."""
    sandbox.check_output("archmux true")
    sandbox.daemon.stop()
    (sandbox.root / "state/host").unlink()
    sandbox.start_daemon()
    second_socket = sandbox.root / "second.sock"
    daemon = f"exec archmuxd --socket {second_socket} --state-dir {sandbox.root}/state"
    second = sandbox.start(f"exec unshare -ru sh -c 'hostname second; {daemon}'")
    wait_until(second_socket.exists)
    stats = sandbox.check_output(
        "archmux true; archmux true; archmuxctl stats --json", ARCHMUX_SOCKET=str(second_socket)
    )
    second.terminate()
    assert second.wait(TIMEOUT) == 0
    assert [each["requests"]["passed_through"] for each in (sandbox.get_stats(), json.loads(stats))] == [1, 2]
    (directory,) = (sandbox.root / "state/hosts").iterdir()
    assert directory.name.startswith("second-") and (directory / "history.sqlite").exists()
