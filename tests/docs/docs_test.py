"""Builds and runs every code block of the manual against the package, and checks the tables of ops."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path

import onnx

tree = Path.cwd()
work = Path(os.environ["TEST_TMPDIR"])
environment = os.environ | {
    "PATH": f"{work}/bin:{os.environ['PATH']}",
    "PKG_CONFIG_PATH": f"{work}/lib/pkgconfig",
    "CUDA_VISIBLE_DEVICES": "",
    "UCX_NET_DEVICES": "lo",
    "TESSERA_REGISTRY": f"{work}/registry",
    "DATA": str(work),
    "TPU_SKIP_MDS_QUERY": "1",
}


def run(*command):
    return subprocess.check_output(command, cwd=work, env=environment, text=True)


def check_cpp(code):
    (work / "block.cc").write_text(code)
    flags = run(tree / sys.argv[1], "--cflags", "--libs", "tessera").split()
    run("g++", "-std=c++20", "-Wall", "-Wextra", "-Werror", "block.cc", "-o", "block", *flags)
    printed = run("./block").splitlines()
    assert printed and printed == re.findall(r"// Prints: (.*)", code), printed


def check_sh(code):
    # Bazel cannot start within a test. It has built what `run` names, and CI calls `test`.
    code = re.sub(r"tools/bazel run //(\w+):(\w+) --", rf"{tree}/\1/\2", code)
    for line in re.findall(r"tools/bazel test .*", code):
        assert f"step {line} " in (tree / ".ci/run").read_text()
        code = code.replace(line, "")
    run("bash", "-euc", code)


def check_json(code):
    (work / "block.json").write_text(code)
    run("tessera", "plan", "block.json", "--emulate-gpus", "2x16GiB")


run("tar", "-xf", tree / "tessera.tar.gz")
for part in ("train", "t10k"):
    images = struct.pack(">4I", 0x803, 8, 28, 28) + bytes(8 * 784)
    (work / f"{part}-images-idx3-ubyte").write_bytes(images)
    (work / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 8) + bytes(8))

# A model with the input and the output of an image classifier.
classifier = """<ir_version: 10, opset_import: ["": 17]>
g (float[batch,3,224,224] pixel_values) => (float[batch,3] logits) {
    logits = ReduceMean<axes = [2, 3], keepdims = 0>(pixel_values) }"""
onnx.save(onnx.parser.parse_model(classifier), work / "classifier.onnx")

(work / "xla_cpu_pjrt.so").symlink_to(tree / sys.argv[2])

# The programs that the page on sharing starts only have to exist.
(work / "bin/python").symlink_to("/bin/true")
fake_driver = tree / "tests/fake_driver"
without_a_card = dict(environment)
with_a_fake_card = environment | {
    "CUDA_VISIBLE_DEVICES": "0",
    "FAKE_FREE_GIB": "16",
    "LD_LIBRARY_PATH": str(fake_driver),
    "PATH": f"{fake_driver}:{environment['PATH']}",
}

checks = {"cpp": check_cpp, "sh": check_sh, "json": check_json}
seen = set()
for page in [tree / "README.md", *sorted(tree.glob("docs/*.md"))]:
    needs_card = page.name == "sharing.md"
    if needs_card and not (fake_driver / "libcuda.so.1").exists():
        print(page.name, "is skipped in a build without CUDA")
        continue
    environment = with_a_fake_card if needs_card else without_a_card
    for language, code in re.findall(
        r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.MULTILINE | re.DOTALL
    ):
        print(page.name, language, flush=True)
        # tests/package/git_dependency.sh builds with the first, and tests/python runs the second.
        if (page.name, language) != ("embedding.md", "starlark") and language != "python":
            checks[language](code)
            seen.add(language)
assert seen == set(checks)

for page, tool in [("ops.md", "op_table"), ("onnx.md", "onnx_table")]:
    assert (tree / "docs" / page).read_text().endswith(run(tree / "tools/docs" / tool)), (
        f"Replace the table in docs/{page} with the output of //tools/docs:{tool}."
    )
