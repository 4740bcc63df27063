"""Where it installs, and what it says elsewhere. Set-up runs against a stand-in for uv, so nothing is downloaded."""

import ast
import platform
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from pipelines.cli.root import MODULES

ROOT = Path(__file__).parents[2]
LINUX = {"system": "Linux", "machine": "x86_64", "release": "6.8.0", "libc_ver": ("glibc", "2.28")}
MAC = {"system": "Darwin", "machine": "arm64", "release": "23.0.0", "libc_ver": ("", "")}
# Called as `uv venv --quiet --clear --python PYTHON FOLDER`, or as `uv pip install …`.
UV = """#!{python} -S
import os, shutil, sys
if sys.argv[1] == "venv":
    print(sys.argv[-2], file=open("asked", "a"))
    python = sys.argv[-2] if os.path.exists(sys.argv[-2]) else "found"
    if not os.path.exists(python):
        sys.exit("error: No interpreter found")
    os.makedirs(sys.argv[-1] + "/bin")
    shutil.copy(python, sys.argv[-1] + "/bin/python")
elif os.path.exists("offline"):
    sys.exit("error: Failed to fetch")
"""
WITHOUT_POSIX = """
import os, signal, socket, sys, time
sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios", "tty"]))
del os.fork, os.setsid, os.killpg, os.nice, os.getuid, os.geteuid, signal.SIGKILL, socket.AF_UNIX, time.tzset
from pipelines.cli.main import main
main()
"""


def write_program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


def write_python(path, abi):
    return write_program(path, f"#!/bin/sh\necho {abi}-x86_64-linux-gnu")


@pytest.fixture
def clone(tmp_path):
    for name in ("ops/run", "ops/constraints.txt", "pyproject.toml"):
        (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "clone" / name)
    write_program(tmp_path / "clone/.venv-uv/bin/uv", UV.format(python=sys.executable))
    write_python(tmp_path / "clone/found", "cpython-313")
    return tmp_path / "clone"


@pytest.fixture
def set_up(clone, monkeypatch):
    def run(abi="cpython-312", machine=LINUX):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", write_python(clone / "running", abi))
            for name, value in machine.items():
                patch.setattr(platform, name, lambda value=value: value)
            runpy.run_path(str(clone / "ops/run"))["main"](["setup"])

    return run


def venv_abi(clone):
    return subprocess.check_output([clone / ".venv/bin/python"], text=True).removesuffix("-x86_64-linux-gnu\n")


@pytest.mark.parametrize(
    ("abi", "machine", "asked"),
    [
        ("cpython-311", LINUX, "running"),
        ("cpython-314", LINUX | {"machine": "aarch64"}, "running"),
        ("cpython-313", MAC, "running"),
        ("cpython-315", LINUX, "cpython>=3.11,<3.15"),
        ("cpython-314t", LINUX, "cpython>=3.11,<3.15"),
        ("pypy311-pp73", LINUX, "cpython>=3.11,<3.15"),
        ("cpython-39", MAC, "cpython>=3.11,<3.14"),
        ("cpython-314", MAC, "cpython>=3.11,<3.14"),
    ],
)
def test_the_running_python_is_used_only_if_it_is_supported(set_up, clone, abi, machine, asked):
    set_up(abi, machine)

    assert (clone / "asked").read_text().endswith(f"{asked}\n")
    assert venv_abi(clone) == (abi if asked == "running" else "cpython-313")


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        (LINUX | {"system": "Windows", "machine": "AMD64"}, "inside WSL"),
        (MAC | {"machine": "x86_64"}, "Intel Mac"),
        (MAC | {"release": "22.6.0"}, "macOS is older"),
        (LINUX | {"libc_ver": ("glibc", "2.17")}, "glibc 2.17"),
        (LINUX | {"libc_ver": ("", "")}, "no glibc"),
        (LINUX | {"machine": "riscv64"}, "Linux on riscv64"),
    ],
)
def test_another_platform_gets_one_message_and_nothing_is_made(set_up, clone, capfd, machine, reason):
    with pytest.raises(SystemExit, match=f"^funes runs on Linux .* macOS 14 .*{reason}"):
        set_up(machine=machine)

    assert capfd.readouterr().err == "" and not (clone / ".venv").exists()


@pytest.mark.parametrize("found", [None, "cpython-314t"])
def test_with_no_supported_python_to_be_had_the_message_names_the_versions(set_up, clone, found):
    write_python(clone / "found", found) if found else (clone / "found").unlink()

    with pytest.raises(SystemExit, match=r"needs CPython 3\.11 to 3\.14"):
        set_up("cpython-315")

    assert not (clone / ".venv").exists()


def test_a_failed_set_up_does_not_hold_the_next_to_its_python(set_up, clone):
    (clone / "offline").touch()
    with pytest.raises(SystemExit, match="Set-up failed"):
        set_up("cpython-314")
    (clone / "offline").unlink()

    set_up("cpython-312")

    assert venv_abi(clone) == "cpython-312"


@pytest.mark.parametrize(("existing", "kept"), [("cpython-311", True), ("cpython-315", False)])
def test_an_existing_venv_is_kept_only_if_its_python_is_supported(set_up, clone, existing, kept):
    write_python(clone / ".venv/bin/python", existing)

    set_up("cpython-312")

    assert venv_abi(clone) == (existing if kept else "cpython-312")


def test_a_venv_that_worked_survives_a_failed_upgrade_and_is_made_again_when_its_python_is_gone(set_up, clone):
    set_up("cpython-311")
    (clone / ".venv/bin/python").unlink()
    set_up("cpython-312")
    (clone / "ops/constraints.txt").write_text("")
    (clone / "offline").touch()

    with pytest.raises(SystemExit, match="Set-up failed"):
        set_up("cpython-313")

    assert venv_abi(clone) == "cpython-312"


def test_the_metadata_names_the_pythons_that_set_up_accepts():
    accepted = {
        f"3.{minor}" for minors in runpy.run_path(str(ROOT / "ops/run"))["PYTHONS"].values() for minor in minors
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]

    assert set(SpecifierSet(project["requires-python"]).filter(f"3.{minor}" for minor in range(30))) == accepted
    assert {line.split()[-1] for line in project["classifiers"] if ":: 3." in line} == accepted


def test_set_up_is_written_for_a_macs_own_python():
    assert ast.parse((ROOT / "ops/run").read_text(), feature_version=(3, 9)).body


def test_on_windows_every_command_names_wsl_and_none_crashes(home):
    for arguments in (["--help"], *([name] for name in MODULES)):
        done = subprocess.run([sys.executable, "-c", WITHOUT_POSIX, *arguments], capture_output=True, text=True)

        assert (done.returncode, done.stdout) == (0 if arguments == ["hook"] else 1, "")
        assert "inside WSL" in done.stderr and done.stderr.count("\n") == 1
    assert list(home.iterdir()) == []
