"""Usage: interchange_test.py LIBTESSERA (numpy | torch | torch-cuda | cupy)..."""

import importlib
import sys
import time
import weakref

from tessera_ctypes import Context


def address(array):
    if hasattr(array, "data_ptr"):
        return array.data_ptr()
    return array.data.ptr if hasattr(array.data, "ptr") else array.ctypes.data


def check(context, name):
    module = importlib.import_module(name.removesuffix("-cuda"))
    device = "GPU:0" if name in ("torch-cuda", "cupy") else "CPU:0"
    where = {"device": "cuda"} if name == "torch-cuda" else {}

    def exported(tensor):
        tensor.read_only = name != "cupy"
        return module.from_dlpack(tensor)

    for dtype in ("float32", "float64", "float16", "int32", "int64", "uint8"):
        source = module.arange(6, dtype=getattr(module, dtype), **where).reshape(2, 3)
        tensor = context.from_dlpack(source, device)
        assert address(exported(tensor)) == address(source)
        doubled = exported(context.execute("AddV2", tensor, tensor))
        assert doubled.dtype == source.dtype
        assert doubled.tolist() == [[0, 2, 4], [6, 8, 10]]

    # Each side reads what the other's slow kernel writes, and nobody waits on the host.
    side = 4096 if device == "GPU:0" else 64
    ones = module.ones((side, side), dtype=module.float32, **where)
    tensor = context.from_dlpack(ones @ ones, device)
    assert float(exported(context.execute("MatMul", tensor, tensor)).min()) == side**3

    try:
        context.from_dlpack(source.T, device)
        raise AssertionError("a transposed array was taken")
    except RuntimeError as error:
        assert "contiguous" in str(error)

    if name == "numpy":
        assert not doubled.flags.writeable
        tensor, owner = context.from_dlpack(ones, device), weakref.ref(ones)
        del ones
        assert owner() is not None
        del tensor
        assert owner() is None
    tensor = doubled = None
    context.call("sync", context.handle, None)
    time.sleep(0.05)
    assert context.stat(device, "allocated_bytes.all.current") == 0


if __name__ == "__main__":
    shared = Context(sys.argv[1], {})
    for library in sys.argv[2:]:
        check(shared, library)
        print(library, "passed")
