import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import cdm_engine


def gcc_library(name):
    found = (
        shutil.which("gcc")
        and subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
    )
    if not found or not Path(found).is_absolute():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"gcc with {name} is absent")
    return found


def test_kernel_runs_clean_under_address_and_undefined_behaviour_sanitizers(tmp_path):
    runtime = gcc_library("libasan.so")
    engine = tmp_path / "cdm_engine"
    shutil.copytree(Path(cdm_engine.__file__).parent, engine, ignore=shutil.ignore_patterns("*.so"))
    for name in ("test_estep.py", "test_passages.py"):
        shutil.copy(Path(__file__).with_name(name), tmp_path)
    flags = ["-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-shared", "-fPIC"]
    flags += ["-Dalways_inline=unused"]  # instrumenting every inlined copy would take a minute
    warnings = ["-Wall", "-Wextra", "-Werror", "-Wno-psabi"]
    sources = [f"-I{sysconfig.get_path('include')}", *(engine / "kernel/csrc").glob("*.c")]
    subprocess.run(["gcc", *flags, *warnings, *sources, "-o", engine / "_kernel.abi3.so"], check=True)
    script = (
        "import cdm_engine._kernel as k, pytest; print(k.__file__); raise SystemExit(pytest.main(['-qs']))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ
        | {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert str(engine) in done.stdout
