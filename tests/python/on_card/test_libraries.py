"""The package beside PyTorch, CuPy and Lightning on a real card. The GPU bundle runs this."""

import csv
import importlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import tessera as ts

MIB = 1 << 20
READ_SM = 'unsigned sm; asm volatile("mov.u32 %0, %%smid;" : "=r"(sm));'

ts.config.set_logical_device_configuration(
    "GPU:0",
    [
        ts.config.LogicalDeviceConfiguration("1GiB", sm_count=16, label="small"),
        ts.config.LogicalDeviceConfiguration("4GiB", sm_count=32, label="large"),
    ],
)
torch = importlib.import_module("torch")
cupy = importlib.import_module("cupy")
LIBRARIES = pytest.mark.parametrize("library", [torch, cupy], ids=["torch", "cupy"])


def on_card(library):
    return {"device": "cuda"} if library is torch else {}


def address(array):
    return array.data_ptr() if isinstance(array, torch.Tensor) else array.data.ptr


def in_use(label):
    return ts.config.get_memory_info(label)["current"]


def sm_ids(library):
    if library is cupy:
        kernel = cupy.ElementwiseKernel("", "int32 id", READ_SM + "id = sm;", "sm_id")
        return set(cupy.unique(kernel(size=1 << 23)).tolist())
    code = f"template <typename T> T sm_id(T x) {{ {READ_SM} return sm; }}"
    ids = torch.cuda.jiterator._create_jit_fn(code)(torch.zeros(1 << 23, device="cuda"))
    return set(ids.int().unique().tolist())


@LIBRARIES
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", "int32", "int64", "uint8"])
def test_dlpack_shares_unless_it_is_asked_to_copy(library, dtype):
    source = library.arange(6, dtype=getattr(library, dtype), **on_card(library)).reshape(2, 3)
    tensor = ts.from_dlpack(source)
    assert address(library.from_dlpack(tensor)) == address(source)
    assert address(library.from_dlpack(ts.from_dlpack(source, copy=True))) != address(source)
    doubled = library.from_dlpack(tensor + tensor)
    assert doubled.dtype == source.dtype
    assert doubled.tolist() == [[0, 2, 4], [6, 8, 10]]


@LIBRARIES
def test_each_side_reads_what_the_others_slow_kernel_writes(library):
    ones = library.ones((4096, 4096), dtype=library.float32, **on_card(library))
    tensor = ts.from_dlpack(ones @ ones, device="large")
    assert float(library.from_dlpack(tensor @ tensor).min()) == 4096**3


@LIBRARIES
def test_an_array_that_is_not_dense_is_refused(library):
    with pytest.raises(BufferError, match="contiguous"):
        ts.from_dlpack(library.ones((2, 3), **on_card(library)).T)


@LIBRARIES
def test_guests_have_their_own_sms_and_limits(library):
    with ts.guest("small"):
        small = sm_ids(library)
        with pytest.raises((torch.OutOfMemoryError, cupy.cuda.memory.OutOfMemoryError)):
            library.empty(2048 * MIB, dtype=library.uint8, **on_card(library))
    with ts.guest("large"):
        large = sm_ids(library)
        library.empty(2048 * MIB, dtype=library.uint8, **on_card(library))
    assert (len(small), len(large), small & large) == (16, 32, set())
    assert len(sm_ids(library)) > 48
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


@LIBRARIES
def test_a_guest_never_gets_another_slices_cached_block(library):
    def allocate(label):
        with ts.guest(label):
            before = in_use(label)
            block = library.empty(200 * MIB, dtype=library.uint8, **on_card(library))
            return address(block), in_use(label) - before

    torch.cuda.empty_cache()
    first, second = (ThreadPoolExecutor().submit(allocate, s).result() for s in ("small", "large"))
    assert first[0] != second[0]
    assert min(first[1], second[1]) >= 200 * MIB


def test_the_backward_pass_stays_in_the_slice():
    seen = []
    with ts.guest("small"):
        x = torch.ones(8, device="cuda", requires_grad=True)
        x.register_hook(lambda _: seen.append(sm_ids(torch)))
        (x * 3).sum().backward()
        assert seen == [sm_ids(torch)]
    assert x.grad.tolist() == [3] * 8


def test_lightning_logs_a_slices_stats(tmp_path):
    import lightning
    from tessera.lightning import SliceStatsMonitor

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2048, 2048)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    logger = lightning.pytorch.loggers.CSVLogger(tmp_path)
    trainer = lightning.Trainer(
        max_epochs=1,
        log_every_n_steps=2,
        logger=logger,
        callbacks=[SliceStatsMonitor("large")],
        default_root_dir=tmp_path,
    )
    with ts.guest("large"):
        trainer.fit(Model(), torch.utils.data.DataLoader(torch.rand(16, 2048), 4))
    with open(f"{logger.log_dir}/metrics.csv") as file:
        rows = list(csv.DictReader(file))
    (key,) = (key for key in rows[0] if key.endswith("/allocated_bytes.all.current"))
    assert [row["step"] for row in rows] == ["2", "4"]
    assert float(rows[0][key]) >= 32 * MIB
