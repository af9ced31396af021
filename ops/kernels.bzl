"""The kernels of one family of ops, found by the names of its files."""

load("@tessera_host//:config.bzl", "HAS_AVX512")
load("//tools/rules:cc.bzl", "tessera_cc_library")
load("//tools/rules:cuda.bzl", "cuda_library", "requires_cuda")

def _highway_targets(*also_disabled):
    # AVX-512, AVX2 and the baseline. The others would add compile time and little speed.
    disabled = ("HWY_SSSE3", "HWY_SSE4", "HWY_AVX3_DL", "HWY_AVX3_ZEN4", "HWY_AVX3_SPR") + also_disabled
    return ["HWY_DISABLED_TARGETS=\\(%s\\)" % "+".join(disabled)]

def family_kernels(name, cpu_deps = [], cuda_deps = [], left_out = []):
    """Defines `name`_shared, `name`_cpu and `name`_cuda, each with few headers: they are slow to compile.

    Args:
      name: the family's folder.
      cpu_deps: what its CPU kernels need beside ops/support.
      cuda_deps: what its cuda*.cc need.
      left_out: those of them that this build does without.
    """

    def files(pattern, exclude = []):
        return native.glob([name + "/" + pattern], exclude = [name + "/" + each for each in exclude], allow_empty = True)

    tessera_cc_library(
        name = name + "_shared",
        srcs = files("kernels.cc"),
        hdrs = files("*.h", exclude = ["*ops.h", "*lowering.h", "cpu*"]),
        deps = [":support"],
    )
    tessera_cc_library(
        name = name + "_cpu",
        srcs = files("cpu*.cc"),
        # Highway compiles a source once for each instruction set, by having it include itself.
        hdrs = files("cpu*"),
        unity = False,
        copts = ["-fno-math-errno", "-fno-strict-aliasing", "-fno-trapping-math", "-fwrapv"] + select({
            "//tools/rules:sanitized": ["-DHWY_COMPILE_ONLY_STATIC"],
            "//conditions:default": ["-O3"],
        }),
        local_defines = select({
            "//tools/rules:host_targets": _highway_targets("HWY_AVX2" if HAS_AVX512 else "HWY_AVX3"),
            "//conditions:default": _highway_targets(),
        }),
        deps = [name + "_shared", ":cpu_support"] + cpu_deps,
    )
    cuda_library(
        name = name + "_nvcc",
        srcs = files("*.cu"),
        hdrs = files("*.cuh"),
        deps = [name + "_shared", ":cuda_support"],
    )
    tessera_cc_library(
        name = name + "_cuda",
        srcs = files("cuda*.cc", exclude = left_out),
        target_compatible_with = requires_cuda(),
        deps = [name + "_nvcc", "//device"] + cuda_deps,
    )
