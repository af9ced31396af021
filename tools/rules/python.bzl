"""Tests in Python, run by the environment's interpreter."""

def python_test(name, args = [], data = [], size = "small", tags = [], **kwargs):
    native.sh_test(
        name = name,
        size = size,
        srcs = ["@tessera_test_env//:bin/python"],
        args = ["-B", "$(rootpath %s.py)" % name] + args,
        data = [name + ".py"] + data,
        tags = tags + ["unsanitized"],
        **kwargs
    )
