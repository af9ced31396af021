"""Embeds the headers that generated kernels include, for kernel_source.h's DeviceHeaders."""

def embed_headers(name, headers, texts):
    """Writes the source `name`.cc.

    Args:
      name: the target's name.
      headers: a label for each name under which a file is included.
      texts: the text for each other name that is included.
    """
    lines = ['#include "tessera/graph/codegen/kernel_source.h"']
    lines.append("absl::Span<const tessera::internal::DeviceHeader> tessera::internal::DeviceHeaders() {")
    lines.append("static constexpr DeviceHeader kHeaders[] = {")
    lines.extend(['{"%s", R"(%s)"},' % each for each in texts.items()])
    commands = ["echo '%s'" % line for line in lines]
    for included, label in headers.items():
        commands.append("""echo '{"%s", R"header('; cat $(location %s); echo ')header"},'""" % (included, label))
    commands.append("echo '}; return kHeaders; }'")
    native.genrule(
        name = name,
        srcs = headers.values(),
        outs = [name + ".cc"],
        cmd = "(%s) >$@" % "; ".join(commands),
    )
