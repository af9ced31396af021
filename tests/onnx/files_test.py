"""`tessera infer` on files that ONNX's own library has written, whole and damaged."""

import json
import os
import resource
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file

TESSERA = Path("cli/tessera").resolve()
X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


def parse(text, opset=21):
    imports = f'["": {opset}, "local": 1, "com.microsoft": 1]'
    return parser.parse_model(f"<ir_version: 10, opset_import: {imports}>\n{text}")


def function(text):
    return f'<domain: "local", opset_import: ["": 21, "local": 1]>\n{text}\n'


def weighted():
    model = parse("g (float[n,3] x) => (float[n,2000] y) { y = MatMul(x, w) }")
    weight = np.arange(6000, dtype=np.float32).reshape(3, 2000)
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return model


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))


class Infer(unittest.TestCase):
    def setUp(self):
        self.folder = Path(tempfile.mkdtemp(dir=os.environ["TEST_TMPDIR"]))
        self.path = self.folder / "model" / "model.onnx"
        self.path.parent.mkdir()

    def infer(self, *flags, capped=False):
        return subprocess.run(
            [TESSERA, "infer", self.path, *flags],
            capture_output=True,
            text=True,
            check=False,
            cwd=self.folder,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            preexec_fn=cap_memory if capped else None,
        )

    def outputs(self, inputs, *more):
        save_file(inputs, self.folder / "in.safetensors")
        flags = ["--inputs", "in.safetensors", "--outputs", "out.safetensors", "--repeat", "2"]
        done = self.infer(*flags, *more)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return load_file(self.folder / "out.safetensors")

    def check(self, model, **inputs):
        onnx.save(model, self.path)
        got = self.outputs(inputs)
        for info, want in zip(model.graph.output, ReferenceEvaluator(model).run(None, inputs)):
            np.testing.assert_allclose(got[info.name], want, 1e-5, 1e-6, strict=True)

    def refuse(self, content, *words):
        if content is not None:
            data = content if isinstance(content, bytes) else content.SerializeToString()
            self.path.write_bytes(data)
        done = self.infer(capped=True)
        self.assertIn(done.returncode, (1, 2), done.stderr)
        for word in words:
            self.assertIn(word, done.stderr)

    def save_external(self, **entries):
        onnx.save(weighted(), self.path, save_as_external_data=True, location="w.bin")
        model = onnx.load(self.path, load_external_data=False)
        for entry in model.graph.initializer[0].external_data:
            entry.value = entries.get(entry.key, entry.value)
        self.path.write_bytes(model.SerializeToString())

    def test_made_up_inputs_are_announced(self):
        onnx.save(weighted(), self.path)
        done = self.infer("--json", "--dtype", "bfloat16", "--repeat", "3")
        self.assertIn("made up: x: bfloat16[1,3]", done.stderr)
        report = json.loads(done.stdout)
        self.assertEqual(report["outputs"], {"y": {"dtype": "bfloat16", "shape": [1, 2000]}})
        self.assertGreater(report["median_us"], 0)
        self.assertGreater(report["peak_bytes"], report["weight_bytes"])

    def test_wrong_inputs_name_what_was_expected(self):
        onnx.save(weighted(), self.path)
        save_file({"x": X.T.copy()}, self.folder / "in.safetensors")
        done = self.infer("--inputs", "in.safetensors")
        self.assertEqual(done.returncode, 2)
        self.assertIn("float32[3,2]. Give x: float32[n,3]", done.stderr)

    def test_functions_nest_and_take_attributes(self):
        text = "g (float[2,3] x) => (float[2,3] y) { y = local.Outer<slope = 0.5>(x) }\n"
        text += function(
            "Outer<slope>(a) => (b) { t = local.Leak<alpha: float = @slope>(a) b = local.Leak(t) }"
        )
        text += function(
            "Leak<alpha: float = 0.25>(a) => (b) { b = LeakyRelu<alpha: float = @alpha>(a) }"
        )
        onnx.save(parse(text), self.path)
        np.testing.assert_equal(self.outputs({"x": X})["y"], np.where(X < 0, X / 8, X))

    def test_branches_read_outer_values(self):
        model = parse("""g (float[2,3] x, bool c) => (float[2,3] y) {
            e = Exp(x)
            t = If(c) <then_branch = a () => (float[2,3] p) { q = Neg(e) p = Add(q, e) },
                       else_branch = b () => (float[2,3] r) { s = Abs(x) r = Mul(s, e) }>
            y = Sub(t, x) }""")
        for condition in (True, False):
            self.check(model, x=X, c=np.array(condition))

    def test_nodes_may_be_out_of_order(self):
        model = parse("g (float[2,3] x) => (float[2,3] y) { y = Neg(t) t = Relu(x) }")
        onnx.save(model, self.path)
        np.testing.assert_equal(self.outputs({"x": X})["y"], -np.maximum(X, 0))

    def test_opset_11_keeps_its_meanings(self):
        text = """g (float[2,3] x) => (float[2,1,3] y) {
            t = Unsqueeze<axes = [-1]>(x) s = Softmax(t) y = Transpose<perm = [0, 2, 1]>(s) }"""
        onnx.save(parse(text, opset=11), self.path)
        want = np.exp(X) / np.exp(X).sum(1, keepdims=True)
        np.testing.assert_allclose(self.outputs({"x": X})["y"][:, 0], want, 1e-5)

    def test_integer_products_are_exact(self):
        model = parse("g (uint8[2,n] a, int8[n,2] b) => (int32[2,2] y) { y = MatMulInteger(a, b) }")
        random = np.random.default_rng(0)
        a = random.integers(200, 256, (2, 9001), np.uint8)
        b = random.integers(100, 128, (9001, 2), np.int8)
        onnx.save(model, self.path)
        np.testing.assert_equal(self.outputs({"a": a, "b": b})["y"], a.astype(np.int32) @ b)

    def test_a_softcap_keeps_masked_keys_hidden(self):
        text = """g (float[1,1,2,1] q, float[1,1,2,1] v, float[2,2] mask)
            => (float[1,1,2,1] causal, float[1,1,2,1] masked) {
            causal = Attention<is_causal = 1, softcap = 1.0>(q, q, v)
            masked = Attention<softcap = 1.0>(q, q, v, mask) }"""
        onnx.save(parse(text, opset=23), self.path)
        values = np.float32([0, 1]).reshape(1, 1, 2, 1)
        mask = np.float32([[0, -1e4], [0, 0]])
        for output in self.outputs({"q": values * 0, "v": values, "mask": mask}).values():
            np.testing.assert_allclose(output.ravel(), [0, 0.5])

    def test_a_large_folded_result_moves_to_the_device(self):
        model = parse("""g (float[2,3] x) => (float y) <int64[2] size = {1500, 1500}> {
            ones = ConstantOfShape<value = float[1] {1}>(size) y = ReduceSum<keepdims = 0>(ones) }""")
        self.check(model, x=X)

    def test_float16_keeps_the_range_of_norms_and_masks(self):
        model = parse(
            """g (float[2,3] x) => (float[2,3] y, float[2,3] z)
            <float two = {2}, float epsilon = {1e-12}, float lowest = {-3.4e38}> {
            square = Pow(x, two) mean = ReduceMean<axes = [1]>(square) sum = Add(mean, epsilon)
            root = Sqrt(sum) y = Div(x, root) masked = Add(x, lowest) z = Softmax(masked) }""",
            17,
        )
        onnx.save(model, self.path)
        x = np.array([[0, 0, 0], [-300, -300, -300]], np.float16)
        outputs = self.outputs({"x": x}, "--dtype", "float16")
        np.testing.assert_equal(outputs["y"], np.sign(x))
        np.testing.assert_allclose(outputs["z"], 1 / 3, 1e-3)

    def test_recurrent_nodes_may_state_their_defaults(self):
        text = "g (float[2,1,3] x, float[1,{0},3] w, float[1,{0},3] r) => (float y) {{ y = {1}(x, w, r) }}"
        nodes = {3: 'RNN<hidden_size = 3, activations = ["Tanh"]>'}
        nodes[12] = "LSTM<hidden_size = 3, input_forget = 0>"
        for rows, node in nodes.items():
            weight = np.linspace(-1, 1, rows * 3, dtype=np.float32).reshape(1, rows, 3)
            self.check(parse(text.format(rows, node)), x=X[:, None].copy(), w=weight, r=weight)
        self.refuse(parse(text.format(12, "LSTM<input_forget = 1>")), "LSTM.input_forget=1")

    def test_external_data(self):
        self.save_external()
        want = X @ np.arange(6000, dtype=np.float32).reshape(3, 2000)
        np.testing.assert_equal(self.outputs({"x": X})["y"], want)
        # As Hugging Face's cache keeps them.
        (self.folder / "blobs").mkdir()
        for file in list(self.path.parent.iterdir()):
            file.symlink_to(file.rename(self.folder / "blobs" / f"hash-of-{file.name}"))
        np.testing.assert_equal(self.outputs({"x": X})["y"], want)

    def test_external_data_stays_within_the_folder(self):
        outside = self.folder / "outside.bin"
        outside.write_bytes(bytes(24000))
        (self.path.parent / "link.bin").symlink_to(outside)
        for location in ("../outside.bin", str(outside), "link.bin", "a/../../outside.bin"):
            self.save_external(location=location)
            self.refuse(None, "outside the model's folder")

    def test_damaged_external_data(self):
        self.save_external(offset=str(2**63))
        self.refuse(None, "too few")
        self.save_external(location="absent.bin")
        self.refuse(None, "absent.bin", "No such file")
        os.mkfifo(self.path.parent / "absent.bin")
        self.refuse(None, "no regular file")

    def test_all_that_is_missing_is_listed(self):
        model = parse("""g (float[2,3] x, uint16[1] u, bool c) => (float[2,3] y) {
            a = Det(x) b = com.microsoft.FusedGemm(a) d = Gelu<approximate = "fast">(b)
            y = If(c) <then_branch = t () => (float[2,3] p) { p = DFT(d) },
                       else_branch = e () => (float[2,3] q) { q = Relu<slope = 1>(d) }> }""")
        words = ["DFT, Det, com.microsoft.FusedGemm", "uint16", "Gelu.approximate=fast, Relu.slope"]
        self.refuse(model, *words)

    def test_a_name_has_one_source(self):
        for graph, cause in [
            ("(float x) => (float y) { y = Neg(x) y = Abs(x) }", 'two nodes give "y"'),
            ("(float x, float t) => (float y) { t = Neg(x) y = Abs(t) }", 'a node gives "t"'),
            ("(float x) => (float y) <float w = {1}> { w = Neg(x) y = Abs(w) }", 'gives "w"'),
        ]:
            self.refuse(parse("g " + graph), cause)

    def test_damaged_files(self):
        whole = weighted().SerializeToString()
        for length in (0, 1, len(whole) // 2):
            self.refuse(whole[:length], "cut short")
        self.refuse(b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "git lfs pull")
        self.refuse(parse("g (float x) => (float y) { t = Add(x, y) y = Neg(t) }"), "cycle")
        self.refuse(parse("g (float x) => (float y) { y = Neg(t) }"), 'nothing gives "t"')
        lying = weighted()
        lying.graph.initializer[0].dims[0] = 2**40
        self.refuse(lying, '"w"', "but there are 24000")

    def test_functions_that_never_end(self):
        main = "g (float x) => (float y) { y = local.F0(x) }\n"
        self.refuse(parse(main + function("F0(a) => (b) { b = local.F0(a) }")), "themselves")
        doubling = "F{0}(a) => (b) {{ t = local.F{1}(a) b = local.F{1}(t) }}"
        text = "".join(function(doubling.format(i, i + 1)) for i in range(40))
        self.refuse(parse(main + text + function("F40(a) => (b) { b = Neg(a) }")), "inlined")


unittest.main()
