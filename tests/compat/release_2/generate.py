"""Writes the three tiny models of serve_three_models.cc beside this file, with ONNX Runtime's results.

NAME.safetensors holds "CALL.in.INPUT" and "CALL.out.OUTPUT" for the calls 0, 1 and so on. The
decoder's cache is an input of its first call only. Needs numpy, onnx, onnxruntime and safetensors.
"""

import pathlib

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import save_file

FOLDER = pathlib.Path(__file__).parent
RANDOM = np.random.default_rng(7)

CLASSIFIER = """
classifier (float[batch,3,12,12] image) => (float[batch,5] scores) {
  first = Conv <pads = [1, 1, 1, 1]> (image, filters1, bias1)
  active = Relu(first)
  pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (active)
  second = Conv <pads = [1, 1, 1, 1]> (pooled, filters2)
  residual = Add(second, pooled)
  mean = GlobalAveragePool(residual)
  flat = Flatten(mean)
  logits = Gemm(flat, head)
  scores = Softmax(logits)
}"""

EMBEDDER = """
embedder (int64[batch,length] ids, int64[batch,length] mask) => (float[batch,16] embedding) {
  words = Gather(table, ids)
  dense = MatMul(words, mix)
  active = Gelu(dense)
  normed = LayerNormalization(active, scale, offset)
  weights = Cast <to = 1> (mask)
  summed = Einsum <equation = "bl,bld->bd"> (weights, normed)
  embedding = LpNormalization(summed)
}"""

DECODER = """
decoder (int64[1,1] token, float[1,past,16] past_keys, float[1,past,16] past_values)
    => (float[1,1,32] logits, float[1,total,16] present_keys, float[1,total,16] present_values) {
  x = Gather(table, token)
  query = MatMul(x, to_query)
  key = MatMul(x, to_key)
  value = MatMul(x, to_value)
  present_keys = Concat <axis = 1> (past_keys, key)
  present_values = Concat <axis = 1> (past_values, value)
  turned = Transpose <perm = [0, 2, 1]> (present_keys)
  scores = MatMul(query, turned)
  shares = Softmax(scores)
  attended = MatMul(shares, present_values)
  residual = Add(x, attended)
  logits = MatMul(residual, head)
}"""


def normal(*shape):
    return RANDOM.normal(0, 0.4, shape).astype(np.float32)


def write_model(name, graph, **shapes):
    model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 20]>' + graph)
    for weight, shape in shapes.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(normal(*shape), weight))
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, FOLDER / f"{name}.onnx")
    return onnxruntime.InferenceSession(FOLDER / f"{name}.onnx")


def run(session, inputs):
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs)))


def write_calls(name, calls):
    tensors = {}
    for index, (inputs, outputs) in enumerate(calls):
        tensors |= {f"{index}.in.{key}": value for key, value in inputs.items()}
        tensors |= {f"{index}.out.{key}": value for key, value in outputs.items()}
    save_file(tensors, FOLDER / f"{name}.safetensors")


def write_classifier():
    shapes = {"filters1": (8, 3, 3, 3), "bias1": (8,), "filters2": (8, 8, 3, 3), "head": (8, 5)}
    session = write_model("classifier", CLASSIFIER, **shapes)
    requests = [{"image": normal(batch, 3, 12, 12) / 4} for batch in (1, 3, 1)]
    write_calls("classifier", [(inputs, run(session, inputs)) for inputs in requests])


def write_embedder():
    shapes = {"table": (64, 16), "mix": (16, 16), "scale": (16,), "offset": (16,)}
    session = write_model("embedder", EMBEDDER, **shapes)
    calls = []
    for shape in (1, 4), (3, 9), (1, 4):
        mask = np.ones(shape, np.int64)
        mask[0, -2:] = 0
        inputs = {"ids": RANDOM.integers(0, 64, shape), "mask": mask}
        calls.append((inputs, run(session, inputs)))
    write_calls("embedder", calls)


def write_decoder():
    square = dict.fromkeys(["to_query", "to_key", "to_value"], (16, 16))
    session = write_model("decoder", DECODER, table=(32, 16), head=(16, 32), **square)
    cache = {"past_keys": normal(1, 0, 16), "past_values": normal(1, 0, 16)}
    token = np.array([[3]])
    calls = []
    for _ in range(8):
        inputs = {"token": token}
        outputs = run(session, inputs | cache)
        calls.append((inputs if calls else inputs | cache, outputs))
        cache = {"past_keys": outputs["present_keys"], "past_values": outputs["present_values"]}
        token = outputs["logits"].argmax(-1)
    write_calls("decoder", calls)


write_classifier()
write_embedder()
write_decoder()
