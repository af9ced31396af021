"""tessera's files against the real safetensors and TensorBoard."""

import os
import subprocess
from pathlib import Path

import numpy
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

folder = Path(os.environ["TEST_TMPDIR"])
dtypes = ["float32", "float64", "float16", "int32", "int64", "uint8", "bool"]
tensors = {dtype: numpy.arange(15).reshape(3, 5).astype(dtype) for dtype in dtypes}
tensors |= {"scalar": numpy.array(2.5), "empty": numpy.zeros((0, 3)), 'größe/"x"': numpy.ones(1)}
save_file(tensors, folder / "theirs", metadata={"format": "np"})
subprocess.run(["tests/train/rewrite", folder / "theirs", folder / "ours", folder], check=True)

ours = load_file(folder / "ours")
assert ours.keys() == tensors.keys()
assert safe_open(folder / "ours", "np").metadata() == {"format": "np"}
events = EventAccumulator(str(folder)).Reload()
for name, tensor in tensors.items():
    numpy.testing.assert_array_equal(ours[name], tensor, strict=True)
    assert [(e.step, e.value) for e in events.Scalars(name)] == [(0, 0), (7, 7 * tensor.sum())]

assert load_file("tests/train/format_1.safetensors")["net.0.weight"].shape == (8, 4)
