"""Threads, signals, exit, and what the package installs."""

import gc
import importlib.metadata
import os
import re
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
import pytest
import tessera as ts


def run(program, *launcher, cwd=None, **variables):
    command = [*launcher, sys.executable, "-c", "import tessera as ts\n" + program]
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        check=False,
        timeout=60,
        cwd=cwd,
        env=os.environ | variables,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def on_another_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def test_scopes_belong_to_their_thread(tessera_context):
    scope = ts.device("GPU:1")

    def place():
        with tessera_context:
            outside = ts.constant(1).device
            with scope:
                return outside[-5:], ts.constant(1).device[-5:]

    with scope:
        assert on_another_thread(place) == ("GPU:0", "GPU:1")
        assert ts.constant(1).device.endswith("GPU:1")


@pytest.mark.usefixtures("tessera_context")
def test_a_generator_may_end_on_another_thread():
    v = ts.Variable(1.0)

    def suspended():
        with ts.device("GPU:1"), ts.GradientTape():
            yield v * ts.ones([1000])

    generators = [suspended()]
    assert next(generators[0]).device.endswith("GPU:1")
    on_another_thread(generators.clear)
    assert ts.constant(1).device.endswith("GPU:0")
    gc.collect()
    ts.sync()
    assert ts.config.get_memory_info("GPU:1")["current"] == 0


def test_a_wait_lets_other_threads_run(tessera_context):
    def join():
        with tessera_context, ts.device("GPU:1"):
            ts.collective.all_reduce(2, group_size=2)

    total = ts.collective.all_reduce(1, group_size=2)
    threading.Timer(0.05, join).start()
    assert int(total) == 3


@pytest.mark.parametrize(
    "wait", ["pending.numpy()", "pending.wait()", "ts.sync()", "pending.__dlpack__()"]
)
def test_ctrl_c_ends_a_wait(wait):
    program = f"""
import os, signal, threading
pending = ts.collective.all_reduce(1, group_size=2)
threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
try:
    {wait}
except KeyboardInterrupt:
    print("interrupted")
"""
    assert run(program, TESSERA_EMULATE_GPUS="2x1GiB") == "interrupted\n"


def test_a_child_that_is_forked_during_the_first_product_can_multiply():
    program = """
import os, signal, threading
ts.ones([1]).numpy()
def multiply():
    ts.matmul(ts.ones([64, 64]), ts.ones([64, 64])).wait()
first, children = threading.Thread(target=multiply), []
first.start()
while not children or (first.is_alive() and len(children) < 30):
    children.append(os.fork())
    if children[-1] == 0:
        signal.alarm(20)
        multiply()
        os._exit(0)
print({os.waitpid(child, 0)[1] for child in children})
"""
    for _ in range(3):
        assert run(program) == "{0}\n"


def test_exit_with_busy_daemon_threads():
    program = """
import numpy, threading, time
def work():
    while True:
        with ts.device("GPU:0"), ts.GradientTape():
            x = ts.from_dlpack(numpy.ones((128, 128), "float32"), device="GPU:0")
            (x @ x).numpy()
for _ in range(3):
    threading.Thread(target=work, daemon=True).start()
time.sleep(0.3)
"""
    for _ in range(3):
        run(program, TESSERA_EMULATE_GPUS="1GiB")


def test_a_forked_child_gets_a_context_of_its_own():
    program = """
import multiprocessing
def double(x):
    return x * 2
ts.ones([512, 512]) @ ts.ones([512, 512])
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*(int(y) for y in pool.map(double, [ts.constant(1), ts.constant(2)])))
"""
    assert run(program) == "2 4\n"


def test_the_command_launches_a_job():
    program = """
job = ts.collective.join_job()
print(int(ts.collective.all_reduce(job.rank + 1, job.world_size)))
"""
    lines = run(program, "tessera", "launch", "-n", "2", "--").splitlines()
    assert sorted(lines) == ["[0] 3", "[1] 3"]
    version = subprocess.check_output(["tessera", "--version"], text=True).split()[1]
    assert version == ts.__version__ == importlib.metadata.version("tessera-runtime")


def test_a_guest_keeps_to_a_cpu_slices_cores():
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        pytest.skip("It needs two cores.")
    slices = [{"label": "a", "cores": str(cores[0])}, {"label": "b"}]
    with ts.Context({"devices": [{"name": "CPU:0", "virtual_devices": slices}]}, ["1GiB"]):
        with ts.guest("a"):
            assert on_another_thread(lambda: os.sched_getaffinity(0)) == {cores[0]}
        assert os.sched_getaffinity(0) == set(cores)
        with pytest.warns(RuntimeWarning, match="KMP_AFFINITY"), ts.guest("a"):
            os.sched_setaffinity(0, cores)
        with pytest.raises(ts.errors.InvalidArgumentError, match="real card"), ts.guest("GPU:0"):
            pass


@pytest.mark.skipif(not Path("tests/fake_driver").exists(), reason="It needs a build with CUDA.")
def test_a_guest_sees_its_slice_as_the_card():
    program = """
import ctypes
share = ts.config.LogicalDeviceConfiguration("8MiB", label="camera")
ts.config.set_logical_device_configuration("GPU:0", [share])
free, total = ctypes.c_size_t(), ctypes.c_size_t()
with ts.guest("camera"):
    ctypes.CDLL("libcuda.so.1").cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
print(total.value >> 20)"""
    assert run(program, LD_LIBRARY_PATH="tests/fake_driver", CUDA_VISIBLE_DEVICES="0") == "8\n"


def test_a_plugins_tensors_are_read_by_copy():
    program = """
import os, numpy as np, pytest
with pytest.raises(ValueError, match="missing.so"):
    ts.config.load_plugin("TPU", "missing.so")
ts.config.load_plugin("TPU", os.environ["TESSERA_TEST_PLUGIN"], {"cpu_device_count": 3})
with pytest.raises(ValueError, match="TPU:0"):
    ts.config.set_memory_growth(ts.config.list_physical_devices("TPU")[0], True)
with ts.device("TPU:2"):
    x = ts.function(lambda x: x * x)(np.arange(3.0))
ts.config.load_plugin("TPU", os.environ["TESSERA_TEST_PLUGIN"], {"cpu_device_count": 3})
with pytest.raises(RuntimeError):
    ts.config.load_plugin("TPU", os.environ["TESSERA_TEST_PLUGIN"], {"cpu_device_count": 2})
with pytest.raises(BufferError):
    np.from_dlpack(x)
print(len(ts.config.list_logical_devices("TPU")), x.numpy(), np.from_dlpack(x, device="cpu"))"""
    assert run(program) == "3 [0. 1. 4.] [0. 1. 4.]\n"


PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
MANUAL = "".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize(
    "code", re.findall(r"^```python\n(.*?)^```", MANUAL, re.MULTILINE | re.DOTALL)
)
def test_the_manual(code, tmp_path):
    classifier = """<ir_version: 10, opset_import: ["": 17]>
    g (float[batch,3,224,224] pixel_values) => (float[batch,3] logits) {
        logits = ReduceMean<axes = [2, 3], keepdims = 0>(pixel_values) }"""
    onnx.save(onnx.parser.parse_model(classifier), tmp_path / "classifier.onnx")
    (tmp_path / "xla_cpu_pjrt.so").symlink_to(os.environ["TESSERA_TEST_PLUGIN"])
    printed = run(code, cwd=tmp_path, TESSERA_EMULATE_GPUS="16GiB").splitlines()
    assert printed and printed == re.findall(r"# Prints: (.*)", code)
