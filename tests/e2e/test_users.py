"""Several real users on one daemon, and a launcher under a daemon that it should not trust."""

import contextlib
import os
import random
import socket

import pytest
import wire
from clang import BARE_HIP, PRELUDE
from harness import BIN, TIMEOUT, wait_until

ALICE, BOB = 54321, 54322
SUDO = "" if os.geteuid() == 0 else "sudo -n "
SECRET = PRELUDE + "#warning secret-message\n__global__ void secret_kernel(){}\n"
# Connects to the daemon and passes the descriptor to the test.
CONNECTOR = (
    "import socket,sys; a,b=socket.socket(1),socket.socket(1); a.connect(sys.argv[1]); b.connect(sys.argv[2]);"
    "socket.send_fds(b,[b'x'],[a.fileno()])"
)


@pytest.fixture
def shared_sandbox(sandbox):
    sandbox.root.chmod(0o755)
    sandbox.temp.chmod(0o1777)
    sandbox.check_output(
        f"mkdir -p ../p/bin; cp {BIN}/archmux {BIN}/archmuxctl ../p/bin; cp -r {BIN}/../lib ../p"
    )
    sandbox.write("secret.hip", SECRET)
    for user in (ALICE, BOB):
        sandbox.check_output(f"{SUDO}install -d -o {user} -m 755 ../{user}")
    yield sandbox
    sandbox.check_output(f"{SUDO}rm -rf ../{ALICE} ../{BOB} ../temp/*")


def get_user_command(sandbox, user, command):
    variables = f"PATH={sandbox.root}/p/bin:/usr/bin:/bin HOME={sandbox.root}/{user} TMPDIR={sandbox.temp} ARCHMUX_SOCKET={sandbox.daemon.socket}"
    variables += " ASAN_OPTIONS=verify_asan_link_order=0:detect_leaks=0"
    return f"{SUDO}setpriv --reuid {user} --regid {user} --clear-groups env -i -C {sandbox.root}/{user} {variables} {command}"


def connect_mock_launcher(sandbox, user, **hello):
    path = sandbox.root / "handover"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        path.chmod(0o666)
        listener.listen()
        sandbox.check_output(
            get_user_command(
                sandbox, user, f'/usr/bin/python3 -c "{CONNECTOR}" {sandbox.daemon.socket} {path}'
            )
        )
        with listener.accept()[0] as connection:
            return wire.Peer(socket.socket(fileno=socket.recv_fds(connection, 1, 1)[1][0])).send_hello(
                **hello
            )


def test_users_see_nothing_of_each_other(shared_sandbox):
    sandbox = shared_sandbox
    sandbox.start_daemon(2, "--ignore-foreign-load --http 0")
    command_line = f"archmux {BARE_HIP} -DSECRET_FLAG -c ../work/secret.hip"
    sandbox.check_output(get_user_command(sandbox, ALICE, command_line))
    # Alice's next compile waits for a slot, and has its scratch directory.
    holder = connect_mock_launcher(sandbox, BOB)
    holder.send(acquire={"extra_slots": 1})
    holder.receive()
    process = sandbox.start(get_user_command(sandbox, ALICE, f"{command_line} -O2"))
    wait_until(lambda: sandbox.get_status()["queue_depth"] == 1)
    pages = f"busybox wget -qO- http://{sandbox.get_status()['http']}"
    commands = [
        f"archmuxctl {report}"
        for report in (
            "status --json",
            "top",
            "stats",
            "slow --all",
            f"slow --user {ALICE}",
            "trace",
            "why ../work/secret.hip",
        )
    ]
    commands += [
        f"{pages}/metrics",
        f"{pages}/state.json",
        f"grep -r '' ../{ALICE}/.cache {sandbox.temp} ../state",
    ]
    results = [sandbox.run(get_user_command(sandbox, BOB, command)) for command in commands]
    assert [command for command, result in zip(commands, results) if b"secret" in result.stdout.lower()] == []
    assert b"another user's" in results[1].stdout and b"queue_depth 1" in results[-3].stdout
    assert results[-1].stdout == b"" and results[-1].stderr.count(b"Permission denied") >= 3
    holder.close()
    assert process.wait(TIMEOUT) == 0
    sandbox.check_output(
        get_user_command(sandbox, BOB, f"env ARCHMUX_CACHE_DIR=../{ALICE}/.cache/archmux {command_line}")
    )
    assert (sandbox.get_stats()["requests"]["expanded"], sandbox.get_stats()["steps"]["cached"]) == (3, 0)
    assert "secret.hip" in sandbox.check_output(get_user_command(sandbox, ALICE, "archmuxctl slow --all"))


def test_false_reports_affect_only_the_senders_history(shared_sandbox):
    sandbox = shared_sandbox
    sandbox.start_daemon(2, "--ignore-foreign-load --memory 8G")
    names = {
        "directory": f"{sandbox.root}/{ALICE}".encode(),
        "source": f"{sandbox.root}/{ALICE}/k.c".encode(),
    }

    def get_granted_memory(user):
        peer = connect_mock_launcher(sandbox, user, **names)
        peer.send(acquire={"whole_command": True})
        peer.receive()
        held = sandbox.get_status()["memory_held"]
        peer.send(
            finished={
                "unsplit": "OTHER_COMPILER",
                "succeeded": True,
                "usage": {"peak_memory": 5 << 30 if user == BOB else 1 << 20},
            }
        )
        peer.close()
        return held

    assert [get_granted_memory(user) >> 30 for user in (ALICE, BOB, BOB, ALICE)] == [1, 1, 5, 0]


@pytest.mark.parametrize("false_report", ["never-ends", "claims-all-memory"])
def test_false_reports_cannot_starve_another_user(shared_sandbox, false_report):
    sandbox = shared_sandbox
    listing = sandbox.run(f"{BARE_HIP} -### -c secret.hip").stderr.replace(b"-000000", b"")
    jobs = b"".join(line + b"\n" for line in listing.splitlines() if line.startswith(b' "'))
    expand = {"listing": jobs, "scratch": bytes(sandbox.temp), "toolchain": "CLANG"}
    mock_launcher = connect_mock_launcher(sandbox, BOB)
    if false_report == "never-ends":
        mock_launcher.send(
            expand={**expand, "resumption": {"running": [{"step": step, "slots": 2} for step in range(5)]}}
        )
        wait_until(lambda: sandbox.get_status()["running"] == 10)
    else:
        mock_launcher.send(expand={**expand, "resumption": {"succeeded": [2], "running": [{"step": 0}]}})
        mock_launcher.send(step_returned={"step": 0, "cause": "KILLED"})
        wait_until(lambda: sandbox.get_stats()["steps"]["retried_alone"] == 1)
    sandbox.check_output(get_user_command(sandbox, ALICE, f"archmux {BARE_HIP} -c ../work/secret.hip"))
    assert sandbox.get_stats()["requests"]["expanded"] == 1
    assert [request["uid"] for request in sandbox.get_status()["requests"]] == [BOB]


def test_steps_are_preempted_for_another_user_and_run_again(sandbox):
    """The test user's steps hold both slots."""
    sandbox.root.chmod(0o755)
    sandbox.check_output(f"mkdir -p ../p/bin ../{ALICE}; cp {BIN}/archmux ../p/bin")
    gate = sandbox.create_gate("*k.cu*", is_busy=True)
    command = f"nvcc {gate.ccbin} -arch=sm_80 -c k.cu"
    process = sandbox.start(f"archmux {command}")
    gate.wait_until_held(2)
    sandbox.check_output(get_user_command(sandbox, ALICE, "archmux true"))
    gate.open()
    assert sandbox.wait_for_result(process) == sandbox.run(command)
    assert (
        sandbox.get_stats()["steps"]["cancelled_for_share"] == 1 and sandbox.get_status()["peak_running"] == 2
    )


@pytest.mark.parametrize("socket_path", ["/run/archmux/archmux.sock", "/tmp/archmux-0/daemon-4.sock"])
def test_another_users_socket_at_a_default_path_receives_nothing(sandbox, socket_path):
    """Both paths are on private mounts. The listener prints how many bytes it receives."""
    listener = (
        f"import os,socket; os.mkdir('{os.path.dirname(socket_path)}'); s=socket.socket(1); s.bind('{socket_path}'); s.listen(9); "
        "s.settimeout(3)\ntry:\n while True: print(len(s.accept()[0].recv(9)))\nexcept OSError: pass"
    )
    script = f"""
        mount -t tmpfs -o mode=1777 none /run; mount -t tmpfs -o mode=1777 none /tmp; cd /tmp
        setpriv --reuid {BOB} --regid {BOB} --clear-groups /usr/bin/python3 -c "{listener}" >received &
        until [ -S {socket_path} ]; do sleep 0.02; done
        mkdir -p bin; cp /proc/$$/fd/3 bin/archmux; chmod +x bin/archmux
        env -i ARCHMUX_LOG=/dev/stdout bin/archmux /bin/true | cat; wait; cat received
    """
    sandbox.write("script", script)
    lines = sandbox.check_output(f"{SUDO}unshare -m bash -c 'bash script 3<{BIN}/archmux'").splitlines()
    assert "reason=no-daemon" in lines[0] and set(lines[1:]) <= {"0"}


def test_mock_daemon_cannot_choose_what_runs_or_is_written(sandbox):
    """The mock forwards the real daemon's messages with changes. strace shows every program and written file."""
    sandbox.write("k.hip", SECRET)
    command = f"{BARE_HIP} -c k.hip"
    expected = sandbox.run(command)
    generator = random.Random(1)

    def run_with_mock_daemon(change, change_expand=lambda expand: None):
        path = sandbox.root / "mock.sock"
        path.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            listener.listen()
            trace = "strace -f -z -qq -o ../trace -e trace=execve,openat,rename,mkdir"
            settings = {
                "ARCHMUX_SOCKET": str(path),
                "ARCHMUX_CACHE": "off",
                "ARCHMUX_DIAGNOSTICS": "raw",
                "ASAN_OPTIONS": "detect_leaks=0",
            }
            process = sandbox.start(f"rm k.o; {trace} archmux {command}", settings)
            launcher = wire.Peer(listener.accept()[0], wire.pb.ToLauncher, wire.pb.ToDaemon)
        path.unlink()
        daemon = wire.Peer(wire.connect(sandbox.daemon.socket))
        while not (message := launcher.receive()).HasField("expand"):
            daemon.connection.sendall(wire.encode_frame(message))
            if message.HasField("acquire"):
                launcher.connection.sendall(wire.encode_frame(daemon.receive()))
        change_expand(message.expand)
        daemon.connection.sendall(wire.encode_frame(message))
        reply = daemon.receive()
        assert reply.HasField("plan_digest")
        with contextlib.suppress(ConnectionError):
            for fields in change(reply.plan_digest):
                launcher.send(**fields)
        launcher.close()
        daemon.close()
        assert sandbox.wait_for_result(process) == expected
        lines = (sandbox.root / "trace").read_text().splitlines()
        programs = {os.path.basename(line.split('"')[1]) for line in lines if "execve(" in line}
        written = {line.split('"')[1] for line in lines if "O_CREAT" in line or "mkdir(" in line}
        assert all(name.startswith(("archmux", "clang", "lld")) for name in programs), programs
        own_paths = (
            str(sandbox.temp),
            "./.archmux-",
            "k-",
            str(sandbox.root / "log"),
            str(sandbox.root / "archmux"),
        )
        assert all(name.startswith((*own_paths, "/dev/null")) for name in written), written
        return sandbox.read_log()[-1].get("reason")

    for mask in (1, 1 << 63):
        assert run_with_mock_daemon(lambda digest: [{"plan_digest": digest ^ mask}]) == "invalid-plan"
    for reply in ({"plan_digest": 0}, {"start": {"step": 0, "slots": 1}}):
        assert run_with_mock_daemon(lambda digest: [reply]) == "invalid-plan"

    def change_architecture(expand):
        expand.listing = expand.listing.replace(b"gfx9", b"gfx8")

    assert (
        run_with_mock_daemon(lambda digest: [{"plan_digest": digest}], change_architecture) == "invalid-plan"
    )

    def generate_random_messages(digest):
        yield {"plan_digest": digest}
        for _ in range(6):
            step = generator.choice([0, 0, 2, 2, 5, 4, 6, 2**32 - 1])
            yield generator.choice(
                [{"start": {"step": step, "slots": generator.choice([0, 1, 2**31])}}, {"cancel": step}]
            )

    assert [run_with_mock_daemon(generate_random_messages) for _ in range(6)] == [None] * 6
