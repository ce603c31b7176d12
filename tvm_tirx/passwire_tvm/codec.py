"""IRModules to manifests and back, group by group, remembering what it has done before."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import tvm_ffi
from cachetools import LRUCache

from passwire_protos import blobs, manifests, pb
from passwire_protos.blobs import Contents
from passwire_tvm import serialization
from passwire_tvm.groups import Group, Member, groups_of, has_attrs, module_of, references_in
from passwire_tvm.native import Function, IRModule

Item = TypeVar("Item")
Mapper = Callable[[Callable[[Item], Any], Sequence[Item]], Iterable[Any]]
Reader = Callable[[list[bytes]], Contents]

_identical = tvm_ffi.get_global_func("ffi.RecursiveEq")
_TENSOR = b'"ffi.Tensor"'
# Loaded IR takes about as much memory as its JSON.
_BYTES_KEPT_PER_BYTE_SAVED = 2


@dataclass(frozen=True)
class _Piece:
    """A part in both of its shapes. Holding the functions keeps their addresses from reuse."""

    part: pb.Part
    contents: Contents
    module: IRModule
    members: list[Member]
    mutable: bool
    """A tensor's data can be overwritten in place, so the two shapes could drift apart."""


class Codec:
    def __init__(self, memory_bytes: int, mapper: Mapper[Any] = map) -> None:
        self._map = mapper
        self._lock = threading.Lock()
        self._saved: LRUCache[object, _Piece] = LRUCache(memory_bytes // 2, _weigh)
        self._loaded: LRUCache[object, _Piece] = LRUCache(memory_bytes // 2, _weigh)

    def split(
        self, module: IRModule, locations: pb.Locations | None = None
    ) -> tuple[pb.Module, Contents]:
        variant = locations.SerializeToString(deterministic=True) if locations else b""

        def references(function: Function) -> frozenset[str]:
            known = (function.__chandle__(), variant) in self._saved
            return frozenset() if known else references_in(function)

        groups = groups_of(module, references)
        keys = [(_identity(group, module), variant) for group in groups]
        with self._lock:
            pieces = [self._saved.get(key) for key in keys]
        stale = [
            index
            for index, (piece, group) in enumerate(zip(pieces, groups, strict=True))
            if piece is None or not _same_names(piece.members, group.members)
        ]
        fresh = self._map(lambda index: _save(groups[index], module, locations), stale)
        for index, piece in zip(stale, fresh, strict=True):
            pieces[index] = piece
            self._remember(self._saved, keys[index], piece)

        contents: Contents = {}
        parts = []
        for piece in filter(None, pieces):
            contents.update(piece.contents)
            parts.append(piece.part)
        shell = None
        if has_attrs(module) and not groups[0].whole:
            piece = _save(Group([], linked=False, whole=True), module, locations)
            contents.update(piece.contents)
            shell = piece.part
        if not any(group.linked for group in groups):
            return pb.Module(form=pb.FORM_GROUPS, parts=parts, shell=shell), contents
        order = [str(var.name_hint) for var in module.functions]
        return manifests.grouped(parts, shell, order), contents

    def join(
        self,
        manifest: pb.Module,
        read: Reader,
        load: Callable[[bytes], IRModule] = serialization.load,
        like: IRModule | None = None,
    ) -> IRModule:
        """Load a module, reading only the parts that are not remembered.

        It takes its GlobalVars from `like` where it can, as a pass's result would in-process.
        """
        parts = manifests.all_parts(manifest)
        keys = [tuple(part.chunks) for part in parts]
        with self._lock:
            known = [self._loaded.get(key) for key in keys]
        absent = [index for index, piece in enumerate(known) if piece is None]
        contents = read(manifests.digests_of(parts[index] for index in absent)) if absent else {}
        fresh = self._map(lambda index: _load(parts[index], contents, load), absent)
        for index, piece in zip(absent, fresh, strict=True):
            known[index] = piece
            self._remember(self._loaded, keys[index], piece)
        pieces = list(filter(None, known))

        earlier = {} if like is None else {var.name_hint: var for var in like.functions}
        members: dict[str, Member] = {}
        for piece in pieces:
            for var, function in piece.members:
                name = var.name_hint
                old = earlier.get(name)
                reusable = old is not None and not piece.part.linked and _identical(old, var)
                members[name] = (old if reusable else var, function)
        ordered = [members[name] for name in manifest.order] or list(members.values())
        # The shell comes last, and a whole module is the only part.
        return module_of(ordered, like=pieces[-1].module if pieces else None)

    def _remember(self, cache: "LRUCache[object, _Piece]", key: object, piece: _Piece) -> None:
        if not piece.mutable and _weigh(piece) <= cache.maxsize:
            with self._lock:
                cache[key] = piece


def _weigh(piece: _Piece) -> int:
    return piece.part.size * _BYTES_KEPT_PER_BYTE_SAVED


def _identity(group: Group, module: IRModule) -> object:
    """Functions are immutable, so addresses identify them. A lone function's is its own."""
    if not group.linked:
        return group.members[0][1].__chandle__()
    extras = (module.attrs, module.global_infos) if group.whole else ()
    nodes = (*(function for _, function in group.members), *extras)
    return tuple(node.__chandle__() for node in nodes if node is not None)


def _same_names(left: list[Member], right: list[Member]) -> bool:
    return all(
        old.same_as(new) or _identical(old, new)
        for (old, _), (new, _) in zip(left, right, strict=True)
    )


def _save(group: Group, module: IRModule, locations: pb.Locations | None) -> _Piece:
    alone = module_of(group.members, like=module if group.whole else None)
    data = serialization.save(alone)
    if locations:
        data = serialization.relocate(data, locations)
    part, contents = blobs.cut(data)
    part.linked = group.linked
    for var, function in group.members:
        part.functions.append(var.name_hint)
        part.exported += function.attrs is not None and "global_symbol" in function.attrs
    # The original's attributes and global infos must stay alive while their addresses are a key.
    kept = module.clone() if group.whole else alone
    return _Piece(part, contents, kept, group.members, mutable=_TENSOR in data)


def _load(part: pb.Part, contents: Contents, load: Callable[[bytes], IRModule]) -> _Piece:
    data = blobs.join(part, contents)
    module = load(data)
    # A part of a larger message would keep all of that message alive.
    own = pb.Part(size=part.size, linked=part.linked)
    return _Piece(own, {}, module, list(module.functions.items()), mutable=_TENSOR in data)
