"""Commands that are parallel inside, or that read a pipe, stay within the budget."""

import contextlib
import os
import time
from pathlib import Path

import pytest
from harness import TIMEOUT, wait_until

# An assembler that logs how many others run beside it.
COUNTING_ASSEMBLER = """#!/bin/sh
touch {root}/running/$$; sleep 0.2; ls {root}/running | wc -l >>{root}/counts; rm {root}/running/$$
exec /usr/bin/as "$@"
"""
LOG_CPUS = "env -u OMP_NUM_THREADS nproc >>{root}/counts"
needs_two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="one CPU is a limit already")


def install_counting_assembler(sandbox):
    (sandbox.root / "running").mkdir()
    sandbox.write("../tools/as", COUNTING_ASSEMBLER.format(root=sandbox.root), 0o755)
    return f"-B{sandbox.root}/tools/"


def take_peak_count(sandbox):
    path = sandbox.root / "counts"
    peak_count = max(map(int, path.read_text().split()))
    path.unlink()
    return peak_count


def compile_lto_objects(sandbox, command):
    for index in range(4):
        sandbox.write(f"f{index}.c", f"int f{index}(int x) {{ return x * {index + 2}; }}\n")
    sandbox.check_output(f"{command} -fPIC -O2 -c f?.c")


@pytest.mark.parametrize(
    "compile_flag, link_flag, slot_count",
    [("-flto", "-flto=4", 1), ("-flto", "-flto=4", 2), ("-flto", "-flto=auto", 1), ("-flto=4", "", 1)],
)
def test_gcc_lto_link_keeps_to_its_slots(sandbox, compile_flag, link_flag, slot_count):
    sandbox.start_daemon(slot_count)
    compile_lto_objects(sandbox, f"gcc {compile_flag}")
    link = f"gcc {install_counting_assembler(sandbox)} -shared {link_flag} -flto-partition=1to1 f?.o -o f.so"
    expected = sandbox.run(link)
    take_peak_count(sandbox)
    assert sandbox.run(f"rm f.so; archmux {link}") == expected and expected.status == 0
    assert take_peak_count(sandbox) <= slot_count
    assert sandbox.get_status()["peak_running"] == slot_count


def test_gcc_lto_link_under_a_jobserver_keeps_to_its_slots(sandbox):
    sandbox.start_daemon(2)
    compile_lto_objects(sandbox, "gcc -flto")
    flags = f"{install_counting_assembler(sandbox)} -shared -flto=jobserver -flto-partition=1to1"
    sandbox.write("Makefile", f"f.so:\n\t+@$A gcc {flags} f?.o -o f.so\n")
    expected = sandbox.run("make -j4", A="")
    take_peak_count(sandbox)
    assert sandbox.run("rm f.so; make -j4", A="archmux") == expected and expected.status == 0
    assert take_peak_count(sandbox) <= 2 and sandbox.get_status()["peak_running"] == 2


@needs_two_cpus
@pytest.mark.parametrize("slot_count", [1, 2])
@pytest.mark.parametrize("jobs_flag", ["", "-flto-jobs=4"])
def test_thin_lto_link_gets_one_cpu_for_each_slot(sandbox, slot_count, jobs_flag):
    sandbox.start_daemon(slot_count)
    compile_lto_objects(sandbox, "clang-19 -flto=thin")
    sandbox.write(
        "../ld.lld", f'#!/bin/sh\n{LOG_CPUS.format(root=sandbox.root)}\nexec ld.lld-19 "$@"\n', 0o755
    )
    link = (
        f"clang-19 --ld-path={sandbox.root}/ld.lld -fuse-ld=lld -shared -flto=thin {jobs_flag} f?.o -o f.so"
    )
    expected = sandbox.run(link)
    take_peak_count(sandbox)
    assert sandbox.run(f"rm f.so; archmux {link}") == expected and expected.status == 0
    assert take_peak_count(sandbox) == sandbox.get_status()["peak_running"] == slot_count


@needs_two_cpus
@pytest.mark.parametrize(
    "flags, outcome",
    [
        ("--split-compile 8", "expanded"),
        ("--split-compile 0", "expanded"),
        ("--split-compile 8 --keep", "passed-through"),
    ],
)
def test_split_compile_gets_one_cpu_for_each_slot(sandbox, flags, outcome):
    sandbox.start_daemon(1)
    sandbox.write("k.cu", "".join(f"__global__ void k{index}(float*p){{*p*=p[1];}}\n" for index in range(4)))
    command = f"nvcc -arch=sm_80 {flags} -cubin k.cu"
    expected = sandbox.run(command).files["k.cubin"]
    trace = "strace -f -qq -e signal=none -e trace=sched_setaffinity -o ../calls"
    actual = sandbox.run(f"rm k.cubin; {trace} archmux {command}", ASAN_OPTIONS="detect_leaks=0")
    assert actual.files["k.cubin"] == expected and sandbox.read_log()[0]["outcome"] == outcome
    cpu_sets = [
        line.split("[")[1].split("]")[0] for line in (sandbox.root / "calls").read_text().splitlines()
    ]
    # A split compile limits cicc and ptxas separately.
    assert [len(cpus.split()) for cpus in cpu_sets] == [1] * (2 if outcome == "expanded" else 1)


@pytest.mark.real_headers
def test_split_compile_runs_one_thread_for_each_slot(sandbox):
    """A thread has used CPU time once it has taken work."""
    sandbox.start_daemon(1)
    body = "float s=*p;" + "s=sinf(s*p[1]);" * 20 + "*p=s;"
    sandbox.write("k.cu", "".join(f"__global__ void k{index}(float*p){{{body}}}\n" for index in range(8)))
    command = "nvcc -arch=sm_80 --split-compile 8 -cubin k.cu"
    expected = sandbox.run(command).files
    process, working_counts, thread_counts = sandbox.start(f"rm k.cubin; archmux {command}"), {0}, {0}
    while process.poll() is None:
        for pid in sandbox.list_processes():
            with contextlib.suppress(OSError):
                threads = [
                    path.read_text().rsplit(")")[1].split()
                    for path in Path(f"/proc/{pid}/task").glob("*/stat")
                ]
                thread_counts.add(len(threads))
                working_counts.add(sum(int(fields[11]) > 2 for fields in threads))
        time.sleep(0.05)
    # The main thread counts too.
    assert (max(thread_counts), max(working_counts)) == (9, 2) and sandbox.wait_for_result(
        process
    ).files == expected


def test_piped_source_waits_for_a_slot(sandbox):
    sandbox.start_daemon(1)
    holder = sandbox.start("archmux sh -c 'until [ -e ../go ] || [ ! -e k.cu ]; do sleep 0.05; done'")
    wait_until(lambda: sandbox.get_status()["running"] == 1)
    script = "echo 'int x;' | $A gcc -x c -c - -o x.o"
    compiler = sandbox.start(script, {"A": "archmux"})
    wait_until(lambda: sandbox.get_status()["queue_depth"] == 1)
    sandbox.write("../go", "")
    assert holder.wait(TIMEOUT) == 0
    assert sandbox.wait_for_result(compiler) == sandbox.run(script, A="")


def test_pipeline_that_overfills_its_pipe_runs_on_one_slot(sandbox):
    sandbox.start_daemon(1)
    sandbox.write("a.c", "".join(f"int variable_{index} = {index};\n" for index in range(20_000)))
    script = "$A gcc -E a.c | cat | $A gcc -x c -c - -o a.o"
    sandbox.assert_matches_compiler(script, "other-compiler")
    assert sandbox.get_status()["peak_running"] == 1


def test_input_is_left_to_the_next_reader_if_the_dash_names_an_output(sandbox):
    sandbox.write("a.c", "int a;\n")
    sandbox.assert_matches_compiler("seq 100000 | { $A gcc -x c -E a.c -o -; wc -l; }", "other-compiler")
