from harness import TWO_ARCHES

WARNING_SOURCE = "__global__ void k(){int unused;}\n"
FAILS_PER_ARCH = """
#if __CUDA_ARCH__ == 800
int a = first;
#elif __CUDA_ARCH__ == 860
int a = second;
#endif
"""


def test_repeated_diagnostic_is_printed_once_with_its_arches(sandbox):
    sandbox.write(
        "k.cu", WARNING_SOURCE + "#if __CUDA_ARCH__ == 860\n__global__ void j(){int lone;}\n#endif\n"
    )
    expected, actual = sandbox.run_plain_and_archmux(f"$A nvcc {TWO_ARCHES} -c k.cu", ARCHMUX_DIAGNOSTICS="")
    assert (
        expected.stderr.count(b'"unused"') == 2
        and actual.stderr.count(b'"unused"') == 1
        and b'"lone"' in actual.stderr
    )
    added_lines = [line for line in actual.stderr.splitlines() if line not in expected.stderr.splitlines()]
    assert added_lines == [b"archmux: reported for sm_80, sm_86"]


def test_output_does_not_depend_on_the_slots(sandbox):
    sandbox.write("k.cu", '#warning early\n#pragma message "hello"\n' + WARNING_SOURCE)
    outputs = []
    for jobs in [1, 2, 8]:
        sandbox.start_daemon(jobs)
        outputs.append(sandbox.run(f"archmux nvcc {TWO_ARCHES} -c k.cu", ARCHMUX_CACHE="off").stderr.decode())
    assert [entry.get("reason", "") for entry in sandbox.read_log()] == ["", "", ""]
    assert outputs[1] == outputs[0] and outputs[2] == outputs[0]
    assert outputs[0].count("warning: #warning early") == 1


def test_ptxas_info_is_never_merged(sandbox):
    assert (
        b"ptxas info"
        in sandbox.assert_matches_compiler(
            f"$A nvcc {TWO_ARCHES} -Xptxas -v -c k.cu", ARCHMUX_DIAGNOSTICS=""
        ).stderr
    )


def test_stdout_and_stderr_keep_their_separation_and_order(sandbox):
    ccbin = sandbox.write_host_compiler("*k.cu*|*cudafe1.cpp*", "echo one; echo two >&2; echo three")
    assert (
        sandbox.assert_matches_compiler(f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu").stdout == b"one\nthree\n" * 4
    )
    assert sandbox.assert_matches_compiler(f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu 2>&1").stdout.endswith(
        b"one\ntwo\nthree\n" * 4
    )


def test_large_output_is_not_truncated(sandbox):
    ccbin = sandbox.write_host_compiler("*k.cu*", "seq 400000 >&2")
    assert (
        sandbox.assert_matches_compiler(
            f"$A nvcc {ccbin} {TWO_ARCHES} -c k.cu", ARCHMUX_DIAGNOSTICS=""
        ).stderr.count(b"\n400000\n")
        == 3
    )


def test_finished_steps_are_printed_while_others_run(sandbox):
    sandbox.write("k.cu", "#warning early\n")
    gate = sandbox.create_gate()
    process = sandbox.start(f"archmux nvcc {gate.ccbin} {TWO_ARCHES} -c k.cu")
    assert any(b"#warning early" in line for line in process.stderr)
    assert process.poll() is None
    gate.open()
    assert sandbox.wait_for_result(process).status == 0


def test_keep_going_reports_every_arch(sandbox):
    sandbox.write("k.cu", FAILS_PER_ARCH)
    assert (
        b'"second"' not in sandbox.assert_matches_compiler(f"$A nvcc {TWO_ARCHES} -c k.cu", status=1).stderr
    )
    actual = sandbox.run(f"archmux nvcc {TWO_ARCHES} -c k.cu", ARCHMUX_KEEP_GOING="1")
    assert (
        actual.status == 1
        and actual.stderr.index(b'"first"') < actual.stderr.index(b'"second"')
        and "k.o" not in actual.files
    )


def test_color_on_a_terminal_and_none_in_a_pipe(sandbox):
    sandbox.write("k.cu", "#warning early\n" + WARNING_SOURCE)
    actual = sandbox.run_on_terminal(f"archmux nvcc {TWO_ARCHES} -c k.cu")
    assert b"\x1b[" in actual and actual == sandbox.run_on_terminal(f"nvcc {TWO_ARCHES} -c k.cu")
    assert b"\x1b[" not in sandbox.run(f"archmux nvcc {TWO_ARCHES} -c k.cu", TERM="xterm").stderr
    assert sandbox.get_stats()["requests"]["expanded"] == 2


def test_source_that_quotes_a_system_error_is_an_ordinary_failure(sandbox):
    sandbox.write(
        "k.cu",
        'const char* text = "error while writing" 1;\nstatic_assert(false, "No space left on device");\n',
    )
    sandbox.assert_matches_compiler("$A nvcc -c k.cu", status=2)
