"""Telling what a pass changed. Most passes rebuild every function, so identity says little."""

from collections.abc import Iterator

from passwire_tvm.native import Function, IRModule, equal


def module_changed(before: IRModule, after: IRModule) -> bool:
    return next(changed_functions(before, after), None) is not None or not same_shell(before, after)


def same_shell(before: IRModule, after: IRModule) -> bool:
    if not equal(before.global_infos, after.global_infos):
        return False
    old, new = before.attrs, after.attrs
    return old is new if old is None or new is None else equal(old, new)


def changed_functions(before: IRModule, after: IRModule) -> Iterator[str]:
    old, new = before.functions, after.functions
    if old.same_as(new):
        return
    unmatched = {var.name_hint: function for var, function in old.items()}
    for var, function in new.items():
        name = var.name_hint
        earlier = unmatched.pop(name, None)
        if earlier is None or not _same_function(earlier, function):
            yield str(name)
    yield from map(str, unmatched)


def _same_function(old: Function, new: Function) -> bool:
    if old.same_as(new):
        return True
    # A pass that found nothing to do keeps the body, which spares comparing it.
    body = getattr(old, "body", None)
    if body is not None and body.same_as(getattr(new, "body", None)):
        old_attrs, new_attrs = old.attrs, new.attrs
        if old_attrs is not None and old_attrs.same_as(new_attrs):
            return equal(old.params, new.params) and equal(old.ty, new.ty)
    return equal(old, new)
