"""Usage: beside.py (torch | jax | tensorflow)... Loads tessera before and after each of them."""

import importlib
import os
import subprocess
import sys


def multiply(name):
    module = importlib.import_module("jax.numpy" if name == "jax" else name)
    ones = module.ones((64, 64))
    if name == "torch" and module.cuda.is_available():
        ones = ones.cuda()
    return float(module.matmul(ones, ones)[0, 0])


if sys.argv[1] == "--in-order":
    for library in sys.argv[2:] * 2:
        assert multiply(library) == 64
else:
    os.environ.update(TPU_SKIP_MDS_QUERY="1", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    for peer in sys.argv[1:]:
        for order in ([peer, "tessera"], ["tessera", peer]):
            subprocess.run([sys.executable, __file__, "--in-order", *order], check=True)
            print(" then ".join(order), "passed")
