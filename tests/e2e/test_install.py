"""Each way to install archmux compiles the example, away from the checkout."""

import json
import re
import shutil

import pytest
from harness import BIN


def assert_compiles_the_example(sandbox, prefix):
    sandbox.env["PATH"] = sandbox.env["PATH"].replace(str(BIN), f"{prefix}/bin")
    del sandbox.env["ARCHMUX_SOCKET"]
    shutil.copytree(prefix / "share/doc/archmux/docs/examples", sandbox.work / "example")
    module = prefix / "share/cmake/archmux/archmux-config.cmake"
    sandbox.check_output(
        f"cmake -GNinja -S example -B build -DCMAKE_CUDA_ARCHITECTURES=80 -DCMAKE_PROJECT_INCLUDE={module}"
    )
    sandbox.check_output("archmuxctl stats --zero; ninja -C build && ninja -C build clean && ninja -C build")
    requests = sandbox.get_stats()["requests"]
    assert (requests["expanded"], requests["cached"]) == (3, 5) and (
        sandbox.work / "build/signal_stats"
    ).exists()
    assert f"{prefix}/lib/archmux" in sandbox.check_output("archmuxctl doctor")


def build_package(sandbox, generator):
    sandbox.check_output(f"cpack --config {BIN.parent}/CPackConfig.cmake -G {generator} -B packed")
    return next((sandbox.work / "packed").glob("archmux*"))


@pytest.fixture
def prefix(sandbox):
    sandbox.check_output(f"cmake --install {BIN.parent} --prefix {sandbox.root}/prefix")
    return sandbox.root / "prefix"


@pytest.mark.real_headers
def test_cmake_install(sandbox, prefix):
    assert_compiles_the_example(sandbox, prefix)


@pytest.mark.real_headers
def test_debian_package(sandbox):
    package = build_package(sandbox, "DEB")
    depends = sandbox.check_output(f"dpkg-deb --field {package} Depends").strip()
    assert all(
        name in depends for name in ("libgrpc++", "libprometheus-cpp-core", "libsystemd0", "libsqlite3")
    )
    sandbox.check_output(f"dpkg-checkbuilddeps -d '{depends}' <(printf 'Source: none\\n')")
    sandbox.check_output(f"dpkg-deb --raw-extract {package} ../top")
    top = sandbox.root / "top"
    assert (top / "DEBIAN/conffiles").read_text() == "/etc/archmux/archmuxd.toml\n"
    assert "\nExecStart=archmuxd\n" in (top / "usr/lib/systemd/system/archmuxd.service").read_text()
    sandbox.check_output(
        f"{top}/usr/bin/archmuxd --check --config {top}/etc/archmux/archmuxd.toml; test -e {top}/usr/share/man/man8/archmuxd.8.gz"
    )
    assert_compiles_the_example(sandbox, top / "usr")


@pytest.mark.real_headers
def test_tarball_is_self_contained(sandbox):
    sandbox.check_output(
        f"mkdir -p ../top/opt/moved; tar xf {build_package(sandbox, 'TGZ')} -C ../top/opt/moved --strip-components 1"
    )
    sandbox.check_output(
        "cd ../top; mkdir bin tmp dev proc; cp /bin/busybox bin; for name in sh readlink true; do ln -s busybox bin/$name; done"
    )
    inside = "export PATH=/opt/moved/bin:/bin; archmux true; archmuxctl stats --json; archmuxctl stop >&2"
    chroot = f'mount --rbind /dev dev; mount --rbind /proc proc; env -i $(PATH=$PATH:/usr/sbin command -v chroot) . /bin/sh -c "{inside}"'
    assert json.loads(sandbox.check_output(f"cd ../top; unshare -rm sh -c '{chroot}'"))["reasons"] == {
        "other-compiler": 1
    }
    assert_compiles_the_example(sandbox, sandbox.root / "top/opt/moved")


def test_find_package_is_one_line(sandbox, prefix):
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.25)\nproject(p CUDA)\nfind_package(archmux QUIET)\nadd_library(k k.cu)\n",
    )
    sandbox.check_output(
        "cmake -GNinja -B build && ninja -C build", PATH=f"{prefix}/bin:{sandbox.env['PATH']}"
    )
    assert sandbox.get_stats()["requests"]["expanded"] == 1


def list_subcommands(sandbox):
    return re.findall(r"^  ([a-z]+) ", sandbox.check_output("archmuxctl --help"), re.M)


@pytest.mark.parametrize("page", ["man1/archmux.1", "man1/archmuxctl.1", "man8/archmuxd.8"])
def test_man_page_has_every_option_of_help(sandbox, prefix, page):
    program = page[5:-2]
    subcommands = list_subcommands(sandbox) if program == "archmuxctl" else []
    help_text = "".join(sandbox.check_output(f"{program} {command} --help") for command in ["", *subcommands])
    manual = sandbox.run(f"MANWIDTH=200 man --warnings -l {prefix}/share/man/{page}")
    names = subcommands + re.findall(r"^  (?:-\w,)?(--[a-z-]+|ARCHMUX_\w+)", help_text, re.M)
    assert manual.stderr == b"" and [name for name in names if name.encode() not in manual.stdout] == []


@pytest.mark.parametrize(
    "command_line, choices",
    [
        ("archmuxctl s", "status stats slow set stop"),
        ("archmuxctl cache --t", "--trim"),
        ("archmuxd --ht", "--http"),
        ("archmux hipc", "hipcc"),
        ("archmuxctl why -- hipc", "hipcc"),
    ],
)
def test_bash_completion(sandbox, prefix, command_line, choices):
    script = f"source {prefix}/share/bash-completion/completions/archmux; COMP_WORDS=({command_line}); COMP_CWORD={command_line.count(' ')}"
    completions = sandbox.check_output(script + '; _archmux; echo "${COMPREPLY[@]}"').split()
    assert set(choices.split()) <= set(completions) and all(
        candidate.startswith(command_line.split()[-1]) for candidate in completions
    )


@pytest.mark.parametrize(
    "command_line, choice", [("archmuxctl dr", "drain:Let"), ("archmuxctl slow --b", "--build")]
)
def test_zsh_completion(sandbox, prefix, command_line, choice):
    setup = f"service=archmuxctl words=({command_line}) CURRENT={len(command_line.split())} PREFIX={command_line.split()[-1]}"
    sandbox.write(
        "complete.zsh",
        f"{setup}\ncompadd _describe() {{ print -l -- ${{(P)2}} }}\n() {{ source {prefix}/share/zsh/vendor-completions/_archmux }}\n",
    )
    assert choice in sandbox.check_output("zsh complete.zsh")
