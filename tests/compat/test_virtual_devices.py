"""Checks virtual devices, memory growth and soft placement as a TensorFlow user would.

The cases follow the topics of TensorFlow's config tests. Each one gets a fresh context, whose GPUs
are emulated. Run it with pytest.
"""

import pytest
import tessera as tf

Slice = tf.config.LogicalDeviceConfiguration
MIB = 1 << 20


@pytest.fixture(autouse=True)
def two_gpus():
    with tf.Context(emulated_gpus=["1GiB", "1GiB"]):
        yield


def physical(kind):
    return tf.config.list_physical_devices(kind)


def logical_names(kind):
    return [device.name for device in tf.config.list_logical_devices(kind)]


def add_on(device):
    """Adds two numbers under a scope, and says where the sum is, as in "GPU:0"."""
    with tf.device(device):
        total = tf.add(tf.constant(1.0), tf.constant(2.0))
    assert total.numpy() == 3.0
    return total.device.rpartition("device:")[2]


def test_cpu_multiple():
    (cpu,) = physical("CPU")
    assert tf.config.get_logical_device_configuration(cpu) is None
    tf.config.set_logical_device_configuration(cpu, [Slice(), Slice()])
    assert len(tf.config.get_logical_device_configuration(cpu)) == 2
    assert logical_names("CPU") == ["/device:CPU:0", "/device:CPU:1"]
    assert add_on("/device:CPU:0") == "CPU:0"
    assert add_on("/device:CPU:1") == "CPU:1"
    for device in tf.config.list_logical_devices("CPU"):
        assert device.name.endswith(add_on(device))
    with pytest.raises(RuntimeError):
        add_on("/device:CPU:2")


def test_cpu_split_is_fixed_once_running():
    (cpu,) = physical("CPU")
    tf.config.set_logical_device_configuration(cpu, [Slice(), Slice()])
    add_on("CPU:1")
    with pytest.raises(RuntimeError):
        tf.config.set_logical_device_configuration(cpu, [Slice()] * 3)
    # Repeating the split that is in force changes nothing, and so is allowed.
    tf.config.set_logical_device_configuration(cpu, [Slice(), Slice()])
    assert len(logical_names("CPU")) == 2


def test_gpu_none():
    gpus = physical("GPU")
    assert tf.config.get_visible_devices("GPU") == gpus
    tf.config.set_visible_devices([], "GPU")
    assert tf.config.get_visible_devices("GPU") == []
    assert tf.config.get_visible_devices("CPU") == physical("CPU")
    assert physical("GPU") == gpus
    assert logical_names("GPU") == []
    with pytest.raises(RuntimeError):
        add_on("/device:GPU:0")
    with pytest.raises(RuntimeError):
        tf.config.set_visible_devices(gpus)
    tf.config.set_visible_devices([], "GPU")


def test_one_visible_gpu_is_renumbered():
    tf.config.set_visible_devices(physical("GPU")[1], "GPU")
    assert logical_names("GPU") == ["/device:GPU:0"]
    assert add_on("GPU:0") == "GPU:0"


def test_gpu_multiple():
    assert len(physical("GPU")) == 2
    assert add_on("/device:GPU:0") == "GPU:0"
    assert add_on("/device:GPU:1") == "GPU:1"
    with pytest.raises(RuntimeError):
        add_on("/device:GPU:2")


def test_virtual_gpus():
    last = physical("GPU")[-1]
    halves = [Slice(memory_limit=10), Slice(memory_limit=10)]
    tf.config.set_logical_device_configuration(last, halves)
    assert tf.config.get_logical_device_configuration(last) == halves
    assert len(logical_names("GPU")) == 3
    for index in range(3):
        assert add_on(f"/device:GPU:{index}") == f"GPU:{index}"
    with pytest.raises(RuntimeError):
        add_on("/device:GPU:3")
    with pytest.raises(RuntimeError):
        tf.config.set_logical_device_configuration(last, [Slice(memory_limit=20)] * 2)
    tf.config.set_logical_device_configuration(last, halves)


def test_limit_holds_for_its_own_slice():
    slices = [Slice(memory_limit=4), Slice(memory_limit=32)]
    tf.config.set_logical_device_configuration(physical("GPU")[0], slices)
    with tf.device("GPU:0"), pytest.raises(tf.errors.ResourceExhaustedError):
        tf.ones([2 * MIB]).numpy()
    with tf.device("GPU:1"):
        held = tf.ones([2 * MIB])
    assert tf.config.experimental.get_memory_info("GPU:1")["current"] == 8 * MIB
    assert held.numpy().sum() == 2 * MIB


@pytest.mark.parametrize(
    "slices",
    [
        [Slice(), Slice()],
        [Slice(memory_limit=10), Slice()],
        [Slice(memory_limit=-1)],
    ],
    ids=["no limits", "one limit", "negative limit"],
)
def test_gpu_invalid_config(slices):
    gpu = physical("GPU")[0]
    with pytest.raises(ValueError):
        tf.config.set_logical_device_configuration(gpu, slices)
    assert tf.config.get_logical_device_configuration(gpu) is None


@pytest.mark.parametrize("setting", ["experimental_priority", "experimental_device_ordinal"])
def test_setting_on_only_some_slices_is_refused_at_the_start(setting):
    slices = [Slice(memory_limit=10, **{setting: 0}), Slice(memory_limit=10)]
    tf.config.set_logical_device_configuration(physical("GPU")[0], slices)
    with pytest.raises(ValueError):
        tf.config.list_logical_devices()


def test_unknown_physical_device():
    missing = tf.config.PhysicalDevice("/physical_device:GPU:7", "GPU")
    with pytest.raises(ValueError):
        tf.config.set_logical_device_configuration(missing, [Slice(memory_limit=10)])
    with pytest.raises(ValueError):
        tf.config.experimental.set_memory_growth(missing, True)
    with pytest.raises(ValueError):
        tf.config.set_visible_devices(missing)


def test_split_gpu_has_no_memory_growth():
    gpu = physical("GPU")[0]
    tf.config.set_logical_device_configuration(gpu, [Slice(memory_limit=10)] * 2)
    with pytest.raises(ValueError):
        tf.config.experimental.set_memory_growth(gpu, True)


def test_memory_growth():
    gpus = physical("GPU")
    assert tf.config.experimental.get_memory_growth(gpus[0]) is None
    for gpu in gpus:
        tf.config.experimental.set_memory_growth(gpu, True)
    assert tf.config.experimental.get_memory_growth(gpus[0]) is True
    assert len(logical_names("GPU")) == 2
    with pytest.raises(RuntimeError):
        tf.config.experimental.set_memory_growth(gpus[0], False)
    tf.config.experimental.set_memory_growth(gpus[0], True)


def test_memory_growth_must_agree_between_gpus():
    first, second = physical("GPU")
    tf.config.experimental.set_memory_growth(first, True)
    tf.config.experimental.set_memory_growth(second, False)
    with pytest.raises(ValueError):
        tf.config.list_logical_devices()
    tf.config.experimental.set_memory_growth(second, True)
    assert len(logical_names("GPU")) == 2


def test_cpu_has_no_memory_growth():
    with pytest.raises(ValueError):
        tf.config.experimental.set_memory_growth(physical("CPU")[0], True)


def test_soft_placement():
    tf.config.set_soft_device_placement(True)
    assert tf.config.get_soft_device_placement() is True
    assert add_on("GPU:9") == "GPU:0"
    assert add_on("CPU:9") == "CPU:0"
    tf.config.set_soft_device_placement(False)
    assert tf.config.get_soft_device_placement() is False
    with pytest.raises(tf.errors.InvalidArgumentError):
        add_on("GPU:9")


def test_soft_placement_without_gpus():
    tf.config.set_visible_devices([], "GPU")
    tf.config.set_soft_device_placement(True)
    assert add_on("GPU:0") == "CPU:0"


def test_device_policy():
    with tf.device("CPU:0"):
        on_host = tf.constant([1.0, 2.0])
    tf.config.experimental.set_device_policy("explicit")
    with tf.device("GPU:0"), pytest.raises(tf.errors.InvalidArgumentError):
        tf.add(on_host, on_host)
    tf.config.experimental.set_device_policy("silent")
    with tf.device("GPU:0"):
        assert tf.add(on_host, on_host).numpy().tolist() == [2.0, 4.0]
