"""Installs the wheel with pip, and runs the other files of this folder on it with pytest."""

import os
import subprocess
import sys
import tarfile
from pathlib import Path

work = Path(os.environ["TEST_TMPDIR"])
with tarfile.open(sys.argv[1]) as archive:
    archive.extractall(work, filter="data")
(wheel,) = work.glob("*.whl")
subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", work / "venv"], check=True)
python = work / "venv/bin/python"
subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-index", wheel], check=True)

environment = os.environ | {
    "PATH": f"{python.parent}:{os.environ['PATH']}",
    "CUDA_VISIBLE_DEVICES": "",
    "UCX_NET_DEVICES": "lo",
    "TF_CPP_MIN_LOG_LEVEL": "1",
    "TESSERA_REGISTRY": str(work / "registry"),
    "TESSERA_TEST_PLUGIN": os.path.abspath(sys.argv[3]),
    "TPU_SKIP_MDS_QUERY": "1",
}
pytest = ["-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp", work / "tests"]
files = sorted(Path("tests").glob("*/test_*.py"))
subprocess.run([python, "-B", *pytest, *files], check=True, env=environment)

# Python 3.12 takes the other module, which has the stable ABI. It has no NumPy here.
(packages,) = work.glob("venv/lib/*/site-packages")
program = """
import tessera as ts
assert ts._native.__file__.endswith("abi3.so")
assert ts.config.list_logical_devices() == [("/device:CPU:0", "CPU")]
x = ts._native.upload(ts.current_context()._native, bytearray(4), ts.int32, [1])
assert ts.function(lambda x: ts.tile(x + 1, [3]))(x).wait().shape == [3]
"""
subprocess.run([sys.argv[2], "-c", program], check=True, env=environment | {"PYTHONPATH": packages})
