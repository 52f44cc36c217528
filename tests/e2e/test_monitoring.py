"""Metrics, alerts and both dashboards, against a real Prometheus and a real browser."""

import contextlib
import json
import os
import re
import socket
import subprocess
import urllib.error
import urllib.parse
import urllib.request
import zlib

import pytest
from harness import TWO_ARCHES, ROOT, TOOLCHAINS, wait_until

PROMETHEUS = TOOLCHAINS / "prometheus/usr/bin"
MONITORING = ROOT / "deploy/monitoring"


def get(url, **options):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, **options)) as reply:
        return reply.read().decode()


def start_http_daemon(sandbox, jobs=2):
    sandbox.start_daemon(jobs, "--ignore-foreign-load --http 127.0.0.1:0")
    return f"http://{sandbox.get_status()['http']}"


@contextlib.contextmanager
def run_prometheus(sandbox):
    """Yields a function that returns the values of a PromQL query."""
    sandbox.write(
        "prometheus.yml",
        json.dumps(
            {
                "scrape_configs": [
                    {
                        "job_name": "archmux",
                        "scrape_interval": "200ms",
                        "static_configs": [{"targets": [sandbox.get_status()["http"]]}],
                    }
                ]
            }
        ),
    )
    server = sandbox.start(
        f"exec {PROMETHEUS}/prometheus --config.file prometheus.yml --storage.tsdb.path ../data --web.listen-address 127.0.0.1:0"
    )
    try:
        log = b""
        # Two threads write these, in either order.
        while b"ready to receive" not in log or b'"Listening on"' not in log:
            log += server.stderr.readline()
            assert server.poll() is None, log
        address = re.search(rb'"Listening on" address=(\S+)', log)[1].decode()

        def query(text):
            reply = json.loads(get(f"http://{address}/api/v1/query?query={urllib.parse.quote(text)}"))
            return [float(row["value"][1]) for row in reply["data"]["result"]]

        wait_until(lambda: query("up") == [1])
        yield query
    finally:
        server.terminate()
        sandbox.wait_for_result(server)


def run_chromium(sandbox, url, *options):
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync --no-proxy-server"
    sandbox_option = "--no-sandbox" if os.geteuid() == 0 else ""
    return sandbox.check_output(
        f"chromium --headless {quiet} {sandbox_option} --host-resolver-rules='MAP * ~NOTFOUND, EXCLUDE 127.0.0.1' --user-data-dir={sandbox.root}/browser --virtual-time-budget=900 {' '.join(options)} {url}"
    )


def test_one_slot_and_four_clients_give_a_queue_depth_of_three(sandbox):
    url = start_http_daemon(sandbox, 1)
    sandbox.check_output(f"cp k.cu '<b>secret.cu'; archmux nvcc {TWO_ARCHES} -c '<b>secret.cu'")
    callers = [
        sandbox.start("archmux sh -c 'until [ -e go ]; do sleep 0.02; done' '<b>secret.cu'") for _ in range(4)
    ]
    try:
        with run_prometheus(sandbox) as query:
            wait_until(lambda: query("archmux_queue_depth") == [3])
            assert query('archmux_steps_waiting{reason="slot"}') == [3] and query("archmux_slots_used") == [1]
        page = run_chromium(sandbox, url, "--dump-dom")
        assert "secret" not in page + get(f"{url}/metrics") + get(f"{url}/state.json")
    finally:
        sandbox.write("go", "")
    assert [sandbox.wait_for_result(caller).status for caller in callers] == [0] * 4
    assert 'id="queue">3<' in page and 'id="slots">1<' in page and "slot: 3" in page
    colors = dict(re.findall(r'fill: ([^;]+);"><title>device-compile, (\w+)', page))
    assert sorted(colors.values()) == ["sm_80", "sm_86"]


def test_page_follows_the_color_scheme(sandbox):
    url = start_http_daemon(sandbox)

    def get_corner_brightness(scheme):
        # In a tiny window, chromium may wait for a frame for ever.
        options = (
            f"--blink-settings=preferredColorScheme={scheme} --window-size=800,600 --screenshot=page.png"
        )
        run_chromium(sandbox, url, options)
        pixels = (sandbox.work / "page.png").read_bytes().partition(b"IDAT")[2]
        return zlib.decompressobj().decompress(pixels, 2)[1]

    assert get_corner_brightness(0) < 64 and get_corner_brightness(1) > 192


def test_every_grafana_query_has_data_during_a_build(sandbox):
    url = start_http_daemon(sandbox)
    sandbox.write("time.c", "char*now=__TIME__;\n")
    dashboard = json.loads((MONITORING / "grafana.json").read_text())
    queries = [
        target["expr"].replace("$instance", ".+").replace("$__rate_interval", "1m")
        for panel in dashboard["panels"]
        for target in panel["targets"]
    ]
    with run_prometheus(sandbox) as query:
        sandbox.check_output(f"archmux nvcc {TWO_ARCHES} -c k.cu; archmux gcc -c time.c")
        build = sandbox.start(
            f"echo >>k.cu; archmux nvcc {TWO_ARCHES} -c k.cu; archmux nvcc {TWO_ARCHES} -c k.cu; archmux false"
        )
        for text in queries:
            wait_until(lambda: any(value == value for value in query(text)))
        sandbox.wait_for_result(build)
        wait_until(lambda: query('archmux_request_failures_total{cause="failed"}') == [1])
        assert query('archmux_requests_total{outcome="cached"}') == [1]
        assert query('archmux_step_duration_seconds_count{kind="device-assemble",arch="sm_86"}') == [1]
        assert query('archmux_fallbacks_total{reason="other-compiler"}') == [2]
    metrics = get(f"{url}/metrics")
    checked = subprocess.run(
        [PROMETHEUS / "promtool", "check", "metrics"], input=metrics, text=True, capture_output=True
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
    rules = (MONITORING / "alerts.yml").read_text()
    assert [name for name in re.findall(r"archmux_\w+", rules) if f"\n{name}" not in metrics] == []
    assert [label for label in re.findall(r'(?:reason|cause)="[\w-]+"', rules) if label not in metrics] == []


def test_alert_rules(sandbox):
    sandbox.check_output(f"{PROMETHEUS}/promtool test rules {ROOT}/tests/e2e/alerts_test.yml")


def test_http_is_off_by_default_and_read_only(sandbox):
    assert sandbox.get_status()["http"] == ""
    url = start_http_daemon(sandbox)
    for path, method, status in [("/", "POST", 405), ("/../state/journal.sqlite", "GET", 404)]:
        with pytest.raises(urllib.error.HTTPError, match=str(status)):
            get(url + path, method=method)
    address = ("127.0.0.1", int(url.rsplit(":", 1)[1]))
    with socket.create_connection(address), socket.create_connection(address) as invalid_client:
        invalid_client.sendall(b"\xff" * 100)
        assert b" 400 " in invalid_client.recv(99)
        assert "archmux_queue_depth 0" in get(f"{url}/metrics?x")
    assets = "".join(get(f"{url}/{name}") for name in ("", "dashboard.js", "dashboard.css"))
    assert re.findall(r"https?://[\w.]+", assets) == ["http://www.w3.org"]
