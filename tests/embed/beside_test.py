"""Usage: beside_test.py LIBTESSERA (torch | tensorflow). Loads the two in either order."""

import importlib
import subprocess
import sys

from tessera_ctypes import Context


def multiply(name, library):
    numpy = importlib.import_module("numpy")
    ones = numpy.ones((64, 64), numpy.float32)
    if name == "tessera":
        context = Context(library, {"devices": [{"name": "CPU:0", "virtual_devices": [{}, {}]}]})
        tensor = context.from_dlpack(ones, "CPU:1")
        return numpy.from_dlpack(context.execute("MatMul", tensor, tensor))[0, 0]
    module = importlib.import_module(name)
    tensor = module.from_numpy(ones) if name == "torch" else module.constant(ones)
    return float(module.matmul(tensor, tensor)[0, 0])


if __name__ == "__main__":
    if len(sys.argv) == 3:
        for order in ([sys.argv[2], "tessera"], ["tessera", sys.argv[2]]):
            subprocess.run([sys.executable, __file__, sys.argv[1], *order], check=True)
            print(" then ".join(order), "passed")
    else:
        for each in sys.argv[2:] * 2:
            assert multiply(each, sys.argv[1]) == 64
