load("//tools/rules:cc.bzl", "tessera_cc_binary")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools:__subpackages__",
])

exports_files(["allocator_stat_keys.txt"])

filegroup(
    name = "cases",
    srcs = glob([
        "*.jsonl",
        "config_protos/*",
    ]),
)

tessera_cc_binary(
    name = "replay",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    optimize = False,
    deps = [
        "//:tessera",
        "//base",
        "//config",
        "//device:pjrt",
        "@tessera_env//:json",
    ],
)

DEVICE_CASES = [
    "collectives.jsonl",
    "gradients.jsonl",
    "ops.jsonl",
]

[sh_test(
    name = name,
    size = "small",
    srcs = ["replay_test.sh"],
    args = ["$(location :replay)"] + flags + [package_name() + "/" + file for file in files],
    data = [
        ":cases",
        ":replay",
    ],
    env = env,
) for name, flags, env, files in [
    (
        "cpu_test",
        [],
        {},
        DEVICE_CASES + [
            "config.jsonl",
            "config_protos/index.jsonl",
            "lightning.jsonl",
            "placement.jsonl",
        ],
    ),
    (
        "captured_inputs_test",
        ["--captured"],
        {},
        ["ops.jsonl"],
    ),
    (
        "emulated_gpu_test",
        ["--device=GPU"],
        {"TESSERA_EMULATE_GPUS": "16GiB"},
        DEVICE_CASES,
    ),
]]
