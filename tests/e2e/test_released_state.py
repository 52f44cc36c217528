"""The current daemon reads and uses the config file and the state of 0.3.0. See state-0.3.0/README.md."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess

import pytest
import wire
from harness import BIN, TIMEOUT, wait_until
from released_state import (
    EXPAND,
    FIXTURE,
    MIB,
    SPLIT_COMMAND,
    WHOLE_COMMAND,
    WHOLE_COMMAND_USAGE,
    get_step_usage,
    simulate_launchers,
    synchronize,
)

STEP_COUNT = 12
COUNTERS = {
    "early_host.bound": 1,
    "early_host.plain_order.host-flag": 1,
    "module_id.guessed": 1,
    "reasons.other-compiler": 1,
    "remote.bytes_sent": 4096,
    "remote.hits": 2,
    "remote.misses": 3,
    "requests.cached": 5,
    "requests.expanded": 1,
    "requests.passed_through": 1,
    "steps.run": STEP_COUNT,
    "uncached.time-macro": 1,
}


class UpgradedDaemon:
    """The current archmuxd, on a copy of the fixture in `root`."""

    def __init__(self, root):
        shutil.copytree(FIXTURE / "state", root / "state")
        self.root, self.socket = root, root / "daemon.sock"
        # The fixture's entries belong to user 0, so the daemon must see the test as that user.
        prefix = [] if os.geteuid() == 0 else ["unshare", "--user", "--map-root-user"]
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("ARCHMUX_")}
        self.process = subprocess.Popen(
            [*prefix, BIN / "archmuxd", "--config", FIXTURE / "archmuxd.toml"], cwd=root, env=self.env
        )

    def run_ctl(self, *arguments):
        env = {**self.env, "ARCHMUX_SOCKET": str(self.socket)}
        return subprocess.check_output([BIN / "archmuxctl", *arguments], env=env, text=True, timeout=TIMEOUT)

    def get_report(self, *arguments):
        return json.loads(self.run_ctl(*arguments, "--json"))

    def get_nonzero_counters(self):
        rows = (line.split() for line in self.run_ctl("stats").splitlines())
        return {name: int(value) for name, value in rows if value != "0"}

    def read_history_times(self):
        with contextlib.closing(sqlite3.connect(self.root / "state/history.sqlite")) as database:
            return dict(database.execute("SELECT key, ms FROM steps"))

    def stop(self):
        self.process.terminate()
        assert self.process.wait(TIMEOUT) == 0


@pytest.fixture
def daemon(sandbox):
    instance = UpgradedDaemon(sandbox.work)
    try:
        wait_until(instance.socket.exists)
        yield instance
    finally:
        instance.stop()


def test_config_file_applies(daemon):
    status = daemon.get_report("status")
    assert (status["slots"], status["memory_budget"]) == (3, 6 << 30)
    assert status["http"].startswith("127.0.0.1:")


def test_counters_keep_their_values_and_continue(daemon):
    assert daemon.get_nonzero_counters() == COUNTERS
    simulate_launchers(daemon.socket, wire.PROTOCOL, WHOLE_COMMAND_USAGE)
    assert daemon.get_nonzero_counters() == {name: 2 * value for name, value in COUNTERS.items()}


def test_history_predicts_the_memory_of_every_step(daemon):
    def assert_held_memory(launcher, usage):
        synchronize(launcher)
        # A prediction includes a margin of 10%.
        assert daemon.get_report("status")["memory_held"] == usage["peak_memory"] * 11 // 10
        launcher.close()
        wait_until(lambda: daemon.get_report("status")["requests"] == [])

    for step in range(STEP_COUNT):
        launcher = wire.Peer(wire.connect(daemon.socket)).send_hello(**SPLIT_COMMAND)
        other_steps = [other for other in range(STEP_COUNT) if other != step]
        resumption = {"succeeded": other_steps, "running": [{"step": step, "slots": 1}]}
        launcher.send(expand={**EXPAND, "resumption": resumption})
        assert_held_memory(launcher, get_step_usage(step))
    launcher = wire.Peer(wire.connect(daemon.socket)).send_hello(**WHOLE_COMMAND)
    launcher.send(acquire={"whole_command": True})
    assert_held_memory(launcher, WHOLE_COMMAND_USAGE)


def test_history_entries_are_updated_under_their_old_keys(daemon):
    old_times = daemon.read_history_times()
    simulate_launchers(daemon.socket, wire.PROTOCOL, {"cpu_ms": 1000, "peak_memory": MIB})
    daemon.stop()
    new_times = daemon.read_history_times()
    assert new_times.keys() == old_times.keys()
    # The entries for the step and its source move by a half, and that for its kind by a sixteenth.
    whole_command_keys = [key for key, time in old_times.items() if time == WHOLE_COMMAND_USAGE["cpu_ms"]]
    assert sorted(new_times[key] for key in whole_command_keys) == [4000, 4000, 6625]


def test_journal_has_every_step_and_recognizes_its_commands(daemon):
    events = [event for event in json.loads(daemon.run_ctl("trace"))["traceEvents"] if event["ph"] == "X"]
    actual = [
        (event["args"]["source"], event["args"]["cpu_ms"], event["args"]["peak_memory"])
        for event in events
        if event["cat"] != "listing"
    ]
    expected = [("/src/k.cu", *get_step_usage(step).values()) for step in range(STEP_COUNT)]
    assert sorted(actual) == [("/src/h.cc", *WHOLE_COMMAND_USAGE.values()), *expected]
    assert {"cicc sm_80 k.cu", "ptxas sm_86 k.cu", "g++ h.cc"} <= {event["name"] for event in events}
    simulate_launchers(daemon.socket, wire.PROTOCOL, WHOLE_COMMAND_USAGE)
    assert daemon.get_report("slow", "--all")["commands"] == 2
