"""Linking a library's objects directly keeps those that nothing in it calls: its API."""

def _objects_impl(ctx):
    objects = []
    for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list():
        if linker_input.owner.workspace_name == ctx.label.workspace_name:
            for library in linker_input.libraries:
                objects += library.pic_objects or []
    return [DefaultInfo(files = depset(objects))]

own_objects = rule(implementation = _objects_impl, attrs = {"library": attr.label(providers = [CcInfo])})
