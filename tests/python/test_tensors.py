import collections
import copy
import dataclasses
import itertools
import json
import operator
import pickle
import weakref

import numpy as np
import onnx
import pytest
import tessera as ts
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.usefixtures("tessera_context")
A = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 7


def test_constants_have_tensorflows_dtypes():
    values = [1, 1.0, True, 2**40, [], np.zeros(1), np.float16(1), [[1], [2.5]]]
    names = ["int32", "float32", "bool", "int64", "float32", "float64", "float16", "float32"]
    assert [ts.constant(value).dtype.name for value in values] == names
    assert ts.constant(A.T, "bfloat16").numpy().tolist() == A.T.tolist()
    assert ts.constant(7, shape=[2, 1]).shape == [2, 1]
    assert ts.constant(1).device.endswith("/device:GPU:0")
    for value, dtype in [("a", None), (1.5, ts.int32), (300, ts.uint8), (np.int16(1), None)]:
        with pytest.raises(TypeError):
            ts.constant(value, dtype)


@pytest.mark.parametrize(
    "formula",
    ["x + 1", "2 - x", "x * A", "A / (x + 0.5)", "x // 3", "x % 5", "2 ** x", "-abs(x)", "x == 3"]
    + ["(x > 0) & ~(x >= 5)", "x @ A[0].T", "x + [1, 2, 3, 4]", "np.float32(2) * x", "x != A"],
)
def test_operators_match_numpy(formula):
    got = eval(formula, globals(), {"x": ts.constant(A)})
    assert isinstance(got, ts.Tensor)
    assert_allclose(got.numpy().astype(float), eval(formula, globals(), {"x": A}), 1e-6)


@pytest.mark.parametrize(
    "key",
    [np.s_[1], np.s_[-1, 1:], np.s_[..., ::-2], np.s_[:, None, 2, 5:0:-1], np.s_[:, -9:-8:-1]]
    + [np.s_[[1, -2]], np.s_[:, :, np.array([[0], [3]])], A > 3, np.s_[:, [True, False, True]], ()],
)
def test_indexing_matches_numpy(key):
    assert_array_equal(ts.constant(A)[key].numpy(), A[key], strict=True)


def test_ops_have_tensorflows_names():
    x = ts.constant(A)
    assert_array_equal(ts.reduce_sum(x, axis=[0, 2], keepdims=True), A.sum((0, 2), keepdims=True))
    assert_array_equal(ts.matmul(x, x, transpose_b=True), A @ A.swapaxes(1, 2))
    assert_array_equal(ts.concat(ts.split(x, [1, -1], 2)[::-1], 2), np.roll(A, -1, 2))
    assert_array_equal(ts.where(x > 0, x, 0), ts.nn.relu(x))
    assert_array_equal(
        ts.pad(x[0], [[1, 0], [0, 2]], "REFLECT"), np.pad(A[0], [[1, 0], [0, 2]], "reflect")
    )
    assert_array_equal(ts.argmax(x, -1), A.argmax(-1))
    assert_array_equal(ts.einsum("ijk->ki", x), A.sum(1).T)
    assert_array_equal(ts.range(1, 7, 2) / 2, [0.5, 1.5, 2.5])
    assert_array_equal(ts.scatter_nd([[1], [1]], [2, 3], [3]), [0, 5, 0])
    assert_array_equal(ts.math.top_k(x[0, 0], 2).indices, [3, 2])
    assert_allclose(ts.reduce_sum(ts.nn.softmax(x, axis=0), 0), 1, 1e-6)
    assert_array_equal(
        ts.nn.conv2d(ts.ones([1, 3, 3, 2]), ts.ones([2, 2, 2, 1]), 2, "SAME")[0, ..., 0],
        [[8, 4], [4, 2]],
    )
    assert_array_equal(ts.execute("Cumsum", [[1, 2, 3], 0], reverse=True)[0], [6, 5, 3])
    assert_array_equal(ts.execute("Cumsum", [[1, 2, 3], 0], reverse=None)[0], [1, 3, 6])
    with pytest.raises(TypeError, match="give each attr as a bool"):
        ts.execute("Cumsum", [[1, 2, 3], 0], reverse={})
    assert [float(each) for each in ts.eye(2)[0]] == [1, 0]
    assert_array_equal(pickle.loads(pickle.dumps(x)), A)
    assert "shape=(2,), dtype=int32, device=/device:GPU:0, values: [1, 2]" in repr(
        ts.constant([1, 2])
    )


def test_failures_are_raised_at_the_call_or_at_the_read():
    x = ts.constant(A)
    with pytest.raises(ts.errors.InvalidArgumentError, match="do not broadcast"):
        x + [1, 2]
    with pytest.raises(IndexError):
        x[2]
    with pytest.raises(ts.errors.ResourceExhaustedError):
        ts.zeros([2**40])
    with pytest.raises(RuntimeError, match="unknown device"), ts.device("GPU:2"):
        ts.constant(1)
    with pytest.raises(ts.errors.InvalidArgumentError, match="index 5"):
        ts.gather(x, [5]).numpy()
    ts.sync()


def test_slices_have_limits_that_can_change():
    slices = [
        ts.config.VirtualDeviceConfiguration(size, label=label)
        for size, label in [(4, "a"), ("1GiB", "b")]
    ]
    ts.config.experimental.set_virtual_device_configuration(
        ts.config.list_physical_devices("GPU")[0], slices
    )
    assert [each.memory_limit for each in ts.config.get_logical_device_configuration("GPU:0")] == [
        4,
        1024,
    ]
    with ts.device("a"):
        with pytest.raises(ts.errors.ResourceExhaustedError):
            ts.zeros([2**21])
        ts.config.reconfigure(slices[0]._replace(memory_limit=16))
        held = ts.zeros([2**21])
    assert ts.config.get_memory_info("a")["current"] == 4 * len(held)
    with ts.device("b"):
        x = ts.constant([1.0])
    assert (x + np.ones(1)).device == x.device
    assert ts.config.get_device_details("b")["name"] == "/device:GPU:1"
    assert ts.config.get_device_stats("a")["num_ooms"] == 1
    assert ts.config.get_memory_info("a")["failed_allocations"] == 1


def test_tapes_nest_and_mirror_their_sources():
    w, unused = ts.Variable(3.0), ts.Variable(1.0)
    with ts.GradientTape() as outer:
        with ts.GradientTape() as inner:
            y = w**3
        first = inner.gradient(y, {"w": w, "unused": unused})
    assert (float(first["w"]), first["unused"]) == (27, None)
    assert float(outer.gradient(first["w"], w)) == 18
    with pytest.raises(RuntimeError, match="persistent"):
        outer.gradient(y, w)


@dataclasses.dataclass
class Batch:
    x: ts.Tensor
    rate: float


def test_functions_trace_once_for_each_signature():
    w = ts.Variable([0.0, 0.0])

    @ts.function
    def step(batch, *, report=False):
        with ts.GradientTape() as tape:
            loss = ts.reduce_sum(ts.square(w - batch.x))
        w.assign_sub(tape.gradient(loss, w) * batch.rate)
        return {"loss": loss, "noise": ts.random.uniform([]), "report": report}

    results = [step(Batch(np.float32([4, 8]), 0.25)) for _ in range(4)]
    assert [float(result["loss"]) for result in results] == [80, 20, 5, 1.25]
    assert len({float(result["noise"]) for result in results}) == 4
    traces = step.experimental_get_tracing_count()
    assert step(Batch(ts.constant([0.0, 0.0]), 0.25))["report"] is False
    assert step.experimental_get_tracing_count() == traces
    assert step(Batch(ts.constant([0.0, 0.0]), 0.5), report=True)["report"] is True
    assert_array_equal(w, [0, 0])


def test_a_function_refuses_to_change_its_arguments():
    def count(state):
        state["n"] = state["n"] + 1

    with pytest.raises(ValueError, match="Return the new values"):
        ts.function(count)({"n": ts.constant(0)})
    with pytest.raises(ValueError, match="Return the new values"):
        ts.function(lambda items: items.append(1))([])


def test_numpys_scalars_are_numbers_to_a_function():
    filled = ts.function(lambda size, value: ts.ones([size]) * value)
    assert filled(np.int64(2), np.float64(3)).numpy().tolist() == [3, 3]
    assert filled(np.int64(1), np.float32(4)).numpy().tolist() == [4]


def test_a_misspelt_switch_of_the_passes_is_an_error(monkeypatch):
    monkeypatch.setenv("TESSERA_PASSES", "OFF")
    with pytest.raises(ts.errors.InvalidArgumentError, match="off or print"):
        ts.function(lambda x: x * 2 + 1)(ts.ones([2]))


def test_a_function_keeps_no_argument_alive():
    class Model:
        def __init__(self, value):
            self.weight = ts.Variable(ts.fill([1 << 18], value))

    total = ts.function(lambda model, bias: ts.reduce_max(model.weight) + ts.reduce_max(bias))
    for value in (1.0, 2.0, 3.0):
        model, bias = Model(value), ts.Variable(ts.ones([1 << 18]))
        assert float(total(model, bias)) == value + 1
        device = bias.device
        del model, bias
        assert ts.config.get_memory_info(device)["current"] < 1 << 20


def test_a_function_tells_equal_keys_of_other_types_apart():
    keys = ts.function(lambda collection: ts.constant(list(collection)))
    dtypes = [keys(each).dtype for each in ({1}, {1.0}, {1: 0}, {1.0: 0})]
    assert dtypes == [ts.int32, ts.float32] * 2


def test_a_function_gives_fresh_arrays_and_sets():
    make = ts.function(lambda x: (x, np.zeros(1), {1}))
    _, array, members = make(ts.ones([1]))
    array[0] = 9
    members.add(5)
    _, array, members = make(ts.ones([1]))
    assert (array[0], members) == (0, {1})


def test_a_function_keeps_a_dataclasss_derived_attributes():
    @dataclasses.dataclass
    class Doubled:
        x: object
        factor: dataclasses.InitVar[int]

        def __post_init__(self, factor):
            self.product = self.x * factor

    again = ts.function(lambda given: Doubled(given.product, 3))
    assert float(again(Doubled(ts.constant(1.0), 2)).product) == 6


def test_a_function_never_replays_a_capture_that_it_has_replaced():
    state = {"total": ts.constant(0.0)}

    @ts.function
    def accumulate(x):
        state["total"] = state["total"] + x
        return state["total"]

    assert float(accumulate(ts.constant(1.0))) == 1
    with pytest.raises(ts.errors.FailedPreconditionError, match="left over"):
        accumulate(ts.constant(1.0))


def test_a_function_that_fails_changes_nothing():
    v = ts.Variable(1)

    @ts.function
    def body(x, mistake):
        v.assign_add(1)
        if mistake == "raise":
            raise KeyError(mistake)
        return x if x > 0 else -x

    with pytest.raises(KeyError):
        body(ts.constant(1), "raise")
    with pytest.raises(ts.errors.FailedPreconditionError, match="while tracing"):
        body(ts.constant(1), "read")
    assert int(v) == 1


def test_collectives_among_slices():
    results = []
    for rank in (0, 1):
        with ts.device(f"GPU:{rank}"):
            results.append(ts.collective.all_reduce([rank + 1.0], 2, 10, 20, "Add", "Div", "nccl"))
    assert [float(result) for result in results] == [1.5, 1.5]
    with pytest.raises(ts.errors.InternalError):
        for rank in (0, 1):
            with ts.device(f"GPU:{rank}"):
                last = ts.collective.all_gather([1], 2 + rank, 11, 1)
        last.wait()


def test_dlpack_shares_or_copies_as_asked():
    source = A.copy()
    tensor = ts.from_dlpack(source)
    shared = np.from_dlpack(tensor)
    assert np.shares_memory(shared, source) and not shared.flags.writeable
    copied = np.from_dlpack(tensor, copy=True)
    assert not np.shares_memory(copied, source) and copied.flags.writeable
    assert not np.shares_memory(np.from_dlpack(ts.from_dlpack(source, copy=True)), source)
    assert_array_equal(ts.from_dlpack(source.T), A.T)
    with pytest.raises(BufferError, match="contiguous"):
        ts.from_dlpack(source.T, copy=False)
    with pytest.raises(BufferError):
        tensor.__dlpack__(dl_device=(2, 0))
    owner = weakref.ref(source)
    del source, tensor
    assert owner() is not None
    del shared
    assert owner() is None


def test_dlpack_from_before_version_1():
    class Old:
        def __init__(self, array):
            self.array = array
            self.__dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

    assert_array_equal(np.from_dlpack(Old(ts.from_dlpack(Old(A)))), A)
    capsule = ts.dlpack.to_dlpack(ts.constant(A))
    assert_array_equal(ts.from_dlpack(capsule, device="GPU:1"), A)
    with pytest.raises(TypeError, match="used"):
        ts.from_dlpack(capsule)


def test_models_files_and_profiles(tmp_path):
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[n,4] x) => (float[n,4] y) { y = Relu(x) }'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    model = ts.OnnxModel(tmp_path / "model.onnx", device="GPU:1")
    assert model.inputs == [("x", ts.float32, ("n", 4))]
    with ts.Profiler(tmp_path / "trace.json"):
        outputs = model(x=A[0])
    assert "Relu" in json.dumps(json.loads((tmp_path / "trace.json").read_text()))
    ts.save_safetensors(outputs, tmp_path / "y.safetensors")
    assert_array_equal(ts.load_safetensors(tmp_path / "y.safetensors")["y"], np.maximum(A[0], 0))
    assert ts.config.get_memory_info("GPU:1")["current"] > 0
    with pytest.raises(ts.errors.InvalidArgumentError, match=r"x: float32\[n,4\]"):
        model(x=A)


def test_every_mix_of_one_array_with_other_indices_matches_numpy():
    x = ts.constant(A)
    others = [0, slice(None), slice(None, None, -(2**63)), None, ...]
    for rest, place, array in itertools.product(
        itertools.product(others, repeat=2), range(3), [[1, 0, 1], [[1], [0]], []]
    ):
        key = (*rest[:place], array, *rest[place:])
        if rest != (..., ...):
            assert_array_equal(x[key].numpy(), A[key], strict=True, err_msg=str(key))
    with pytest.raises(IndexError, match="mask"):
        x[True]


def test_a_dtype_equals_its_name_and_numpys_type():
    assert ts.float32 == np.float32 and ts.float32 == "float32" and ts.int8 == np.dtype("int8")
    assert all(ts.float64 != other for other in (ts.float32, np.float32, "nonsense", None, 3))
    assert ts.constant([ts.constant(1.0), 2.0]).dtype in {ts.float32}


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
)
def test_no_operator_turns_a_variable_into_a_tensor(name):
    with pytest.raises(RuntimeError, match="assign"):
        getattr(operator, f"i{name}")(ts.Variable([[3.0]]), 2)


def test_a_copy_of_a_variable_is_its_own():
    variable = ts.Variable(1.0, trainable=False)
    for twin in (copy.deepcopy(variable), pickle.loads(pickle.dumps(variable))):
        assert (float(twin.assign_add(1.0)), float(variable), twin.trainable) == (2, 1, False)


def test_several_targets_are_refused():
    x = ts.Variable(3.0)
    with ts.GradientTape() as tape:
        targets = [x * 2, x * x]
    with pytest.raises(TypeError, match="Add them"):
        tape.gradient(targets, x)


def test_uniform_numbers_stay_below_their_bound():
    values = ts.random.uniform([20000], 1, 2, dtype=ts.float16).numpy()
    assert 1 <= values.min() < 1.01 and 1.99 < values.max() < 2


def test_a_function_sees_a_set_change_and_says_how_to_get_sizes():
    scale, members = ts.function(lambda x, s: x * len(s)), {1}
    assert int(scale(ts.constant(1), members)) == 1
    members.add(2)
    assert int(scale(ts.constant(1), members)) == 2
    with pytest.raises(ts.errors.OpError, match="x.shape"):
        ts.function(lambda x: ts.reshape(x, [ts.shape(x)[0], -1]))(A)


def test_any_number_but_zero_is_true():
    assert ts.reduce_all(ts.constant([0.5, 256.0]))
    assert ts.reduce_any(ts.constant([0, 256]))
    assert not ts.reduce_any(ts.constant([0.0]))


@pytest.mark.parametrize("timeout", [-1, float("nan")])
def test_a_bad_timeout_is_refused(timeout):
    with pytest.raises(ValueError, match="timeout"):
        ts.collective.all_reduce(ts.constant(1), group_size=1, timeout=timeout)


def test_a_function_keeps_numpys_scalars_and_a_defaultdicts_factory():
    @ts.function
    def named(x, name, doubles):
        return collections.defaultdict(list, {name: x * 2 if doubles else x})

    for doubles, want in [(np.True_, 2), (np.False_, 1), (np.True_, 2)]:
        result = named(ts.constant(1), np.str_("a"), doubles)
        assert (int(result["a"]), result["b"]) == (want, [])


def test_placement_is_logged_on_request(capfd):
    with ts.Context():
        assert not ts.debugging.get_log_device_placement()
        ts.debugging.set_log_device_placement(True)
        assert ts.debugging.get_log_device_placement()
        ts.constant([1.0]) + 1
    assert "CPU:0" in capfd.readouterr().err
