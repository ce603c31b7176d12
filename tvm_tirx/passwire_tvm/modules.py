"""A job's modules: loading its input, and saving results and snapshots in any form."""

from collections.abc import Collection

from passwire_protos import pb
from passwire_protos.faults import Code, Fault
from passwire_tvm import serialization
from passwire_tvm.codec import Codec
from passwire_tvm.native import ENGINE, VERSION, IRModule
from passwire_tvm.printing import Lister, module_text
from passwire_tvm.screening import screen
from passwire_worker.job import Job

_SNAPSHOT_MEMORY_BYTES = 512 << 20


class JobModules:
    def __init__(self, job: Job, allowed: Collection[str]) -> None:
        self._job = job
        self._allowed = allowed
        self._codec = Codec(_SNAPSHOT_MEMORY_BYTES)
        self._lister = Lister(job)

    def load(self) -> IRModule:
        request = self._job.request
        if request.module.form == pb.FORM_FILE:
            module = self._load_file(self._job.read(request.module.parts[0]))
        else:
            module = self._codec.join(request.module, lambda _: self._job.contents, self._load_part)
        if request.HasField("locations"):
            saved = serialization.save(module)
            return serialization.load(serialization.relocate(saved, request.locations))
        return module

    def save(self, module: IRModule, form: pb.Form) -> pb.Module:
        if form == pb.FORM_GROUPS:
            manifest, contents = self._codec.split(module)
            self._job.send(contents)
            return manifest
        if form == pb.FORM_LISTING:
            return self._lister.listing(module)
        if form == pb.FORM_TEXT:
            return self._job.write_module(module_text(module).encode(), form)
        return self._job.write_module(serialization.save(module), form)

    def _load_file(self, data: bytes) -> IRModule:
        if not (data.startswith(b"{") and serialization.is_pristine(data.rstrip())):
            data = serialization.normalize(data)
        screen(data, self._allowed)
        return serialization.load(data)

    def _load_part(self, data: bytes) -> IRModule:
        # The caller's own engine will load the result, and expects its own version's passes.
        if not serialization.is_pristine(data):
            theirs = serialization.version_in(data)
            message = f"your {ENGINE} engine is version {theirs}, and the server's is {VERSION}"
            raise Fault(Code.INVALID_MODULE, message)
        screen(data, self._allowed)
        return serialization.load(data)
