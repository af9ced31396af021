"""Programs that know nothing of tessera. Usage: programs.py NAME [ARGUMENT]

Each prints its result, the SMs that its library's kernels have run on, and whether its library
has refused 3 GiB with its own error.
"""

import json
import os
import sys

TOO_MUCH = 3 << 30
ELEMENTS = 1 << 23
READ_SM = 'unsigned sm; asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));'


def report(result, sms, allocate, error):
    try:
        allocate()
        refused = False
    except error as raised:
        assert "memory" in str(raised).lower(), raised
        refused = True
    sms = sorted({int(sm) for sm in sms})
    print(json.dumps({"result": [float(x) for x in result], "sms": sms, "refused": refused}))


def torch_sm_ids():
    import torch

    code = f"template <typename T> T sm_id(T x) {{ {READ_SM} return sm; }}"
    return torch.cuda.jiterator._create_jit_fn(code)(torch.zeros(ELEMENTS, device="cuda"))


def torch_report(result, more_ids=()):
    import torch

    with torch.cuda.stream(torch.cuda.Stream()):
        sms = torch_sm_ids().unique().tolist()
    for ids in (torch_sm_ids(), *more_ids):
        sms += ids.unique().tolist()

    def allocate():
        torch.empty(TOO_MUCH, dtype=torch.uint8, device="cuda")

    report(result, sms, allocate, torch.OutOfMemoryError)


def network():
    import torch
    from torch import nn

    torch.manual_seed(0)
    torch.backends.cudnn.allow_tf32 = False
    layers = [nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.GELU(), nn.Flatten(), nn.Linear(3136, 10)]
    return nn.Sequential(*layers), torch.randn(256, 3, 16, 16), torch.randint(10, (256,))


def train(wrap=lambda model: model):
    import torch

    model, images, labels = (part.cuda() for part in network())
    model = wrap(model)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    losses = []
    for _ in range(10):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).tolist()


def torch_eager():
    torch_report(train())


def torch_compiled():
    import torch

    torch_report(train(torch.compile))


def torch_graphs():
    import torch

    model, images, _ = (part.cuda() for part in network())
    model.eval().requires_grad_(False)(images)
    torch_sm_ids()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.cuda._sleep(50_000_000)
        scores, ids = model(images), torch_sm_ids()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        graph.replay()
    torch.cuda.synchronize()
    assert stream.query()
    torch_report(scores[0].tolist(), [ids])


def torch_ddp():
    import torch

    if "RANK" not in os.environ:
        return torch_eager()
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.distributed.init_process_group("nccl")
    total = torch.full((1 << 20,), torch.distributed.get_rank() + 1.0, device="cuda")
    torch.distributed.all_reduce(total)
    assert (total == 3).all()
    torch_report(train(torch.nn.parallel.DistributedDataParallel))
    torch.distributed.destroy_process_group()


def lightning_trainer():
    import lightning
    import torch

    model, images, labels = network()
    losses = []

    class Classifier(lightning.LightningModule):
        def training_step(self, batch):
            losses.append(torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1]))
            return losses[-1]

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    classifier = Classifier()
    classifier.model = model
    data = torch.utils.data.TensorDataset(images, labels)
    loader = torch.utils.data.DataLoader(data, 64, num_workers=2, pin_memory=True)
    lightning.Trainer(accelerator="gpu", max_epochs=2, barebones=True).fit(classifier, loader)
    torch_report([loss.item() for loss in losses])


def cupy_arrays():
    import cupy

    read_sm = cupy.ElementwiseKernel("", "int32 id", READ_SM + "id = sm;", "sm_id")
    sms = []
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream.ptds, cupy.cuda.Stream()):
        with stream:
            sms += cupy.unique(read_sm(size=ELEMENTS)).tolist()
    x = cupy.sin(cupy.arange(512 * 512.0)).reshape(512, 512)
    result = [cupy.linalg.norm(x @ x), abs(cupy.fft.fft2(x)).max(), cupy.sort(x)[3, 100]]
    report(result, sms, lambda: cupy.empty(TOO_MUCH, "uint8"), cupy.cuda.memory.OutOfMemoryError)


def jax_arrays():
    import ctypes

    import jax
    import jax.numpy as jnp

    library = ctypes.CDLL(sys.argv[2])
    jax.ffi.register_ffi_target("sm_ids", jax.ffi.pycapsule(library.SmIds), platform="CUDA")
    ids = jax.jit(jax.ffi.ffi_call("sm_ids", jax.ShapeDtypeStruct((ELEMENTS,), jnp.int32)))()
    x = jax.random.normal(jax.random.key(0), (512, 512)) / 20
    gradient = jax.jit(jax.grad(lambda w: jnp.tanh(jnp.dot(x, w, precision="highest")).sum()))

    def allocate():
        jnp.ones((3, TOO_MUCH // 3), jnp.uint8).block_until_ready()

    report(gradient(x)[0, :8].tolist(), ids.tolist(), allocate, jax.errors.JaxRuntimeError)


def triton_kernel():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def square(values, ids):
        at = tl.program_id(0) * 256 + tl.arange(0, 256)
        x = tl.load(values + at)
        tl.store(values + at, x * x)
        sm = tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r,r", [at], tl.int32, False, 1)
        tl.store(ids + at, sm)

    values = torch.linspace(0, 1, ELEMENTS, device="cuda")
    ids = torch.empty(ELEMENTS, dtype=torch.int32, device="cuda")
    square[(ELEMENTS // 256,)](values, ids)
    torch_report([values.sum().item()], [ids])


def numba_kernel():
    import numpy

    # Some releases of numba-cuda refer to this alias, which recent releases of NumPy lack.
    numpy.row_stack = numpy.vstack
    from numba import cuda

    source = f'extern "C" __device__ int sm_id(int* id) {{ {READ_SM} *id = sm; return 0; }}'
    read_sm = cuda.declare_device("sm_id", "int32()", link=cuda.CUSource(source))

    @cuda.jit
    def square(values, ids):
        at = cuda.grid(1)
        values[at] *= values[at]
        ids[at] = read_sm()

    values = cuda.to_device(numpy.linspace(0, 1, ELEMENTS))
    ids = cuda.device_array(ELEMENTS, "int32")
    square[ELEMENTS // 256, 256, cuda.stream()](values, ids)
    sms = numpy.unique(ids.copy_to_host())
    report(
        [values.copy_to_host().sum()], sms, lambda: cuda.device_array(TOO_MUCH, "uint8"), Exception
    )


def torch_in_scope():
    """The one program that knows of tessera. Without an argument it runs unconfined."""
    if len(sys.argv) == 2:
        return torch_eager()
    import tessera as ts

    share = ts.config.LogicalDeviceConfiguration("2GiB", sm_count=16, label="guest")
    ts.config.set_logical_device_configuration("GPU:0", [share])
    with ts.guest("guest"):
        # PyTorch is imported within the scope, so it keeps its default stream. The backward pass
        # then runs on PyTorch's own thread, outside the scope, and must stay in order.
        torch_eager()
    assert ts.config.get_memory_info("guest")["current"] > 0
    assert len(torch_sm_ids().unique()) > 16


if __name__ == "__main__":
    globals()[sys.argv[1]]()
