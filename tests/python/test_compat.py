"""Runs the stand-alone programs of tests/compat that need the wheel."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_an_operator_rescues_a_slice():
    subprocess.run([sys.executable, "tests/compat/operator_resize.py"], check=True)


def test_two_programs_share_a_card():
    driver = Path("tests/fake_driver").absolute()
    if not (driver / "libcuda.so.1").exists():
        pytest.skip("The build has no CUDA.")
    environment = os.environ | {
        "CUDA_VISIBLE_DEVICES": "0",
        "FAKE_FREE_GIB": "16",
        "LD_LIBRARY_PATH": str(driver),
        "PATH": f"{driver}:{os.environ['PATH']}",
    }
    subprocess.run(["tests/compat/two_programs.sh"], check=True, env=environment)
