"""C++ targets whose headers are included as "tessera/<path from the repository root>"."""

_COPTS = [
    "-std=c++20",
    "-Wall",
    "-Wextra",
    "-Wno-maybe-uninitialized",  # GCC 12 says it of every absl::InlinedVector.
    "-fno-semantic-interposition",
]

# Optimizing test code triples its compile time and gains little.
UNOPTIMIZED = ["-O0", "-U_FORTIFY_SOURCE"]

def tessera_cc_library(name, copts = [], **kwargs):
    native.cc_library(
        name = name,
        copts = _COPTS + copts,
        include_prefix = "tessera",
        strip_include_prefix = "/",
        linkstatic = True,
        **kwargs
    )

def tessera_cc_binary(name, optimize = True, **kwargs):
    native.cc_binary(name = name, copts = _COPTS + ([] if optimize else UNOPTIMIZED), **kwargs)

def tessera_cc_test(name, srcs, deps = [], hdrs = [], size = "medium", **kwargs):
    """Defines a test, and its cases as the library `name`_cases for the GPU bundle."""
    tessera_cc_library(
        name = name + "_cases",
        srcs = srcs,
        hdrs = hdrs,
        copts = UNOPTIMIZED,
        alwayslink = True,
        visibility = ["//tests:__subpackages__"],
        deps = deps + [Label("//tests/support")],
    )
    native.cc_test(name = name, size = size, deps = [name + "_cases"], **kwargs)
