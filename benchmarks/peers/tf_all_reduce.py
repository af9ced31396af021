"""TensorFlow's all-reduce of 1 KiB between two virtual CPUs, both members in one function."""

import importlib
import statistics
import timeit

tf = importlib.import_module("tensorflow")


def both(first: object, second: object) -> list[object]:
    results = []
    for index, tensor in enumerate([first, second]):
        with tf.device(f"CPU:{index}"):
            keys = {"group_size": 2, "group_key": 1, "instance_key": 1, "subdiv_offsets": [0]}
            results.append(
                tf.raw_ops.CollectiveReduce(input=tensor, merge_op="Add", final_op="Id", **keys)
            )
    return results


if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    traced, values = tf.function(both), tf.ones(256)
    rounds = timeit.repeat(lambda: traced(values, values), number=200, repeat=6)
    print(f"tensorflow/all-reduce\t{statistics.median(rounds[1:]) / 200}")
