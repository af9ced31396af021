load("//tools/rules:cc.bzl", "tessera_cc_library")

package(default_visibility = ["//ops:__pkg__"])

# Highway compiles these once for each instruction set, by having them include themselves.
DISPATCHED = [
    "combine.cc",
    "map_loops.cc",
    "panel_product.cc",
    "reduce.cc",
    "rows.cc",
    "training.cc",
]

tessera_cc_library(
    name = "cpu",
    srcs = glob(
        [
            "*.cc",
            "*.h",
        ],
        exclude = ["*_inl.h"],
    ),
    hdrs = DISPATCHED + glob(["*.h"]),
    copts = [
        "-fno-math-errno",
        "-fno-strict-aliasing",
        "-fno-trapping-math",
        "-fwrapv",
    ] + select({
        "//tools/rules:sanitized": ["-DHWY_COMPILE_ONLY_STATIC"],
        "//conditions:default": ["-O3"],
    }),
    # AVX-512, AVX2 and the baseline. The others would add compile time and little speed.
    local_defines = ["HWY_DISABLED_TARGETS=\\(HWY_SSSE3+HWY_SSE4+HWY_AVX3_DL+HWY_AVX3_ZEN4+HWY_AVX3_SPR\\)"],
    deps = [
        ":blas",
        "//base",
        "//device",
        "//ops/kernels:combine",
        "//ops/kernels:elementwise",
        "//ops/kernels:indexed",
        "//ops/kernels:matmul",
        "//ops/kernels:training",
        "@tessera_env//:hwy",
        "@tessera_env//:openblas_headers",
    ],
)

# A private OpenBLAS, so that ours never changes the thread count of an app's own.
cc_binary(
    name = "libtessera_blas.so",
    additional_linker_inputs = ["blas.lds"],
    linkopts = [
        "-fuse-ld=bfd",
        "-Wl,-T,$(location blas.lds)",
        "-Wl,-soname,libtessera_blas.so",
        "-Wl,-u,cblas_sgemm,-u,cblas_dgemm,-u,openblas_set_num_threads",
        "-Wl,--strip-all",
    ],
    linkshared = True,
    visibility = ["//:__pkg__"],
    deps = ["@tessera_env//:openblas"],
)

# Nothing links to its symbols, so it is not loaded at start. This only puts it on the search path.
cc_library(
    name = "blas",
    srcs = [":libtessera_blas.so"],
)
