"""The daemon's settings and control commands."""

import json
import os
import signal
import socket

import pytest
from harness import BIN, TWO_ARCHES, wait_until

GIB = 1 << 30


class ConfiguredDaemon:
    """A daemon with a config file, in place of the sandbox's own."""

    def __init__(self, sandbox, text, flags="", **env):
        sandbox.daemon.stop()
        self.sandbox = sandbox
        sandbox.write("c.toml", text)
        self.process = sandbox.start(f"exec archmuxd --config c.toml {flags}", env)
        wait_until(sandbox.daemon.socket.exists)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.sandbox.wait_for_result(self.process).status == 0

    def reload(self, text, expected):
        self.sandbox.write("c.toml", text)
        self.process.send_signal(signal.SIGHUP)
        assert any(expected in line for line in self.process.stderr)


def get_budget(sandbox):
    return sandbox.get_status()["slots"], sandbox.get_status()["memory_budget"]


@pytest.mark.parametrize(
    "text",
    [
        'jobs = 3\nmemory = "8g"\n',
        '\ufeffversion = 1\r\n\r\njobs = "3"\r\nmemory = "8 GB" # \u00e9\r\n',
        "jobs=3\nmemory='8GiB'",
    ],
)
def test_config_file_syntax_variants(sandbox, text):
    with ConfiguredDaemon(sandbox, text):
        assert get_budget(sandbox) == (3, 8 * GIB)


def test_flags_override_variables_and_variables_override_the_file(sandbox):
    with ConfiguredDaemon(
        sandbox, 'jobs = 3\nmemory = "1G"\nhttp = 0\n', "--jobs 5", ARCHMUX_JOBS="4", ARCHMUX_MEMORY="2G"
    ):
        assert get_budget(sandbox) == (5, 2 * GIB) and sandbox.get_status()["http"].startswith("127.0.0.1:")


def test_daemon_on_demand_reads_the_users_file(sandbox):
    sandbox.write("../home-config/archmux/archmuxd.toml", "jobs = 7\n")
    assert (
        json.loads(sandbox.check_output("archmux true; archmuxctl status --json", ARCHMUX_SOCKET=""))["slots"]
        == 7
    )


@pytest.mark.parametrize(
    "line, message",
    [
        ("job = 2", "c.toml:2: unknown key 'job'; did you mean 'jobs'?"),
        ("State_Dir = 'x'", "c.toml:2: unknown key 'State_Dir'; did you mean 'state-dir'?"),
        ('"\\u001b[2J" = 1', "c.toml:2: unknown key '\\x1b[2J'"),
        ("jobs = 0", "c.toml:2: jobs: expected a number from 1 to 65536, not '0'"),
        ("jobs = 2.5", "c.toml:2: jobs: expected a number"),
        ("memory = 8", "c.toml:2: memory: expected a size with a unit"),
        ("memory = 8G", 'goes in quotes, as in memory = "8G"'),
        ('http = "example.org:80"', "c.toml:2: http: expected a port"),
        ("ignore-foreign-load = 'maybe'", "expected true or false"),
        ("[daemon]", "c.toml:2: there are no sections"),
        ("version = 2", "c.toml:2: this archmuxd reads only version = 1"),
    ],
)
def test_invalid_line_is_reported(sandbox, line, message):
    sandbox.write("c.toml", f"# Settings\n{line}\n")
    result = sandbox.run("archmuxd --config c.toml --check")
    assert result.status == 1 and message in result.stderr.decode()


@pytest.mark.parametrize("line", ["memory = 8G", "memry = '8G'", "memory = 'lots'"])
def test_daemon_on_demand_reports_an_invalid_line_once_and_uses_the_others(sandbox, line):
    del sandbox.env["ARCHMUX_SOCKET"]
    path = sandbox.write("../home-config/archmux/archmuxd.toml", f"# Settings\n{line}\njobs = 7\n")
    sandbox.write("a.c", "int a;\n")
    (warning,) = (
        sandbox.run("archmux gcc -c a.c && archmux gcc -c a.c && archmux true").stderr.decode().splitlines()
    )
    assert warning.startswith(f"archmux: {path.resolve()}:2: ")
    assert sandbox.get_status()["slots"] == 7 and sandbox.get_stats()["requests"]["cached"] == 1


def test_missing_file_and_invalid_variable_are_reported(sandbox):
    assert b"cannot read the config file no.toml" in sandbox.run("archmuxd --config no.toml").stderr
    assert b"ARCHMUX_JOBS: expected" in sandbox.run("archmuxd --check", ARCHMUX_JOBS="many").stderr


def test_reload_and_bad_reload(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener, ConfiguredDaemon(
        sandbox, "jobs = 3\nhttp = 0\n"
    ) as daemon:
        daemon.reload("jobs = 4\nhttp = 0\n", b"reloaded")
        before = sandbox.get_status()
        daemon.reload("jobs = 5\nmemry = 1\n", b"did you mean 'memory'?; the old settings stay")
        daemon.reload(f"jobs = 5\nhttp = {listener.getsockname()[1]}\n", b"Address already in use")
        assert (sandbox.get_status()["slots"], sandbox.get_status()["http"]) == (4, before["http"])


def test_port_in_use_is_reported(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        result = sandbox.run(f"archmuxd --socket s --http {port}")
    assert (
        result.status == 1
        and f"cannot serve HTTP on 127.0.0.1:{port}: Address already in use".encode() in result.stderr
    )
    assert "s" not in result.files


def test_set_changes_the_budget_under_running_steps(sandbox):
    sandbox.start_daemon(1)
    gate = sandbox.create_gate("*k.cu*")
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
    gate.wait_until_held(1)
    assert "3 slots and 8192 MiB" in sandbox.check_output("archmuxctl set --jobs 3 --memory '8 GB'")
    gate.wait_until_held(3)
    sandbox.check_output("archmuxctl set --jobs 1")
    gate.open()
    assert sandbox.wait_for_result(process).status == 0 and get_budget(sandbox) == (1, 8 * GIB)
    assert all(
        sandbox.run(f"archmuxctl set {bad}").status != 0
        for bad in ("", "--jobs 0", "--jobs 70000", "--memory 8")
    )


def test_drain_finishes_running_work_and_leaves_queued_work_to_the_next_daemon(sandbox):
    del sandbox.env["ARCHMUX_SOCKET"]
    gate = sandbox.create_gate()
    first = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
    gate.wait_until_held()
    old = sandbox.get_status()["pid"]
    drain = sandbox.start("archmuxctl drain")
    wait_until(lambda: sandbox.get_status()["draining"])
    second = sandbox.start(f"archmux nvcc {TWO_ARCHES} -c k.cu -o second.o")
    wait_until(lambda: "drain" in sandbox.get_wait_reasons())
    assert drain.poll() is None
    gate.open()
    assert [sandbox.wait_for_result(process).status for process in (first, drain, second)] == [0, 0, 0]
    assert sandbox.get_status()["pid"] != old and sandbox.get_stats()["requests"]["expanded"] == 2


def test_other_users_have_read_only_access(sandbox):
    assert os.geteuid() == 0 or sandbox.check_output("sudo -n true") == "", "this needs root, or sudo"
    sandbox.root.chmod(0o755)
    sandbox.check_output(f"cp {BIN}/archmuxctl ..; archmux nvcc -arch=sm_80 -ptx k.cu")
    sudo = "" if os.geteuid() == 0 else "sudo -n"
    other = f"{sudo} setpriv --reuid 54321 --regid 54321 --clear-groups env ARCHMUX_SOCKET={sandbox.daemon.socket} ../archmuxctl"
    gate = sandbox.create_gate()
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
    gate.wait_until_held()
    reports = sandbox.check_output(f"{other} status; {other} top; {other} slow --all --json; {other} stats")
    refused = [
        sandbox.run(f"{other} {subcommand}")
        for subcommand in ("set --jobs 9", "drain", "stop", "stats --zero", f"slow --user {os.geteuid()}")
    ]
    gate.open()
    assert sandbox.wait_for_result(process).status == 0
    assert "another user's" in reports and "k.cu" not in reports and "g++" not in reports
    assert all(
        result.status == 1 and b"only the daemon's own user and root" in result.stderr for result in refused
    )
    assert (sandbox.root / "state/journal.sqlite").stat().st_mode & 0o077 == 0


def test_drain_ends_at_its_timeout(sandbox):
    process = sandbox.start("archmux sh -c 'until [ -e go ]; do sleep 0.02; done'")
    wait_until(lambda: sandbox.get_status()["running"] == 1)
    sandbox.check_output("archmuxctl drain --timeout 1")
    assert process.poll() is None and sandbox.run("archmuxctl drain").status == 1
    sandbox.write("go", "")
    assert sandbox.wait_for_result(process).status == 0


def test_daemon_on_demand_schedules_while_its_port_is_in_use(sandbox):
    del sandbox.env["ARCHMUX_SOCKET"]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sandbox.write("../home-config/archmux/archmuxd.toml", f"http = {listener.getsockname()[1]}\n")
        assert "Address already in use" in sandbox.check_output("archmuxctl doctor")
    wait_until(lambda: sandbox.get_status()["http"])


def test_daemon_leaves_a_socket_that_has_replaced_its_own(sandbox):
    sandbox.daemon.socket.unlink()
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(sandbox.daemon.socket))
        sandbox.daemon.stop()
        assert sandbox.daemon.socket.exists()
