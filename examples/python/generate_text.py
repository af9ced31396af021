"""Continues a text with pretrained GPT-2, in a slice of a GPU or else of the CPU.

Usage: generate_text.py [PROMPT]. It needs the packages huggingface_hub and tokenizers.
A GPU computes in float16, and so may choose another token where two are nearly as likely.
"""

import importlib
import sys
import time

import tessera as ts

MODEL = "openai-community/gpt2"
LAYERS, HEADS, HEAD_WIDTH, LONGEST = 12, 12, 64, 1024
NEW_TOKENS = 40

has_gpu = bool(ts.config.list_physical_devices("GPU"))
writer = ts.config.LogicalDeviceConfiguration("1GiB", label="writer")
ts.config.set_logical_device_configuration("GPU:0" if has_gpu else "CPU:0", [writer])
download = importlib.import_module("huggingface_hub").hf_hub_download
tokenizer = importlib.import_module("tokenizers").Tokenizer.from_file(
    download(MODEL, "tokenizer.json")
)

with ts.device("writer"):
    dtype = ts.float16 if has_gpu else ts.float32
    weights = ts.load_safetensors(download(MODEL, "model.safetensors"))
    for name in weights:
        weights[name] = ts.cast(weights[name], dtype)
    # The caches never change their shape, so one compiled step serves every position.
    caches = [
        [ts.Variable(ts.zeros([1, HEADS, LONGEST, HEAD_WIDTH], dtype)) for _ in ("keys", "values")]
        for _ in range(LAYERS)
    ]
    position_axis = ts.constant([0, 0, 1, 0])


def dense(name: str, x: ts.Tensor) -> ts.Tensor:
    return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]


def norm(name: str, x: ts.Tensor) -> ts.Tensor:
    return ts.nn.layer_norm(x, weights[f"{name}.weight"], weights[f"{name}.bias"])


@ts.function
def next_token(token: ts.Tensor, position: ts.Tensor) -> ts.Tensor:
    x = ts.gather(weights["wte.weight"], token) + ts.gather(weights["wpe.weight"], position)
    for layer, (keys, values) in enumerate(caches):
        heads = dense(f"h.{layer}.attn.c_attn", norm(f"h.{layer}.ln_1", x))
        query, key, value = ts.split(ts.reshape(heads, [1, -1, 1, HEAD_WIDTH]), 3, axis=1)
        keys.assign_slice(position * position_axis, key)
        values.assign_slice(position * position_axis, value)
        attended = ts.nn.attention(query, keys, values, key_length=position + 1)
        x = x + dense(f"h.{layer}.attn.c_proj", ts.reshape(attended, [1, -1]))
        hidden = dense(f"h.{layer}.mlp.c_fc", norm(f"h.{layer}.ln_2", x))
        x = x + dense(f"h.{layer}.mlp.c_proj", ts.nn.gelu(hidden, approximate=True))
    logits = ts.matmul(norm("ln_f", x), weights["wte.weight"], transpose_b=True)
    return ts.argmax(logits, axis=1)


tokens = tokenizer.encode(sys.argv[1] if len(sys.argv) > 1 else "The robot looked at the door").ids
if not 0 < len(tokens) <= LONGEST - NEW_TOKENS:
    sys.exit(f"The prompt has {len(tokens)} tokens. Give 1 to {LONGEST - NEW_TOKENS}.")
with ts.device("writer"):
    for position in range(len(tokens) + NEW_TOKENS - 1):
        start = time.perf_counter()
        predicted = int(next_token(ts.constant([tokens[position]]), ts.constant([position]))[0])
        if position == len(tokens) - 1:
            tokens.append(predicted)
print(tokenizer.decode(tokens))
peak = ts.config.get_memory_info("writer")["peak"] >> 20
print(f"The last token took {(time.perf_counter() - start) * 1e3:.2f} ms, within {peak} MiB.")
