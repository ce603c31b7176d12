"""Building an engine's own environment under the data folder."""

import fcntl
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from passwire_protos.faults import Code, Fault
from passwire_server.workers.environments import EngineKind

# Passwire's own code reaches a worker from the server's copy. These are what that code imports.
_WORKER_LIBRARIES = ["blake3", "cachetools", "protobuf", "zstandard"]
if sys.platform == "linux":
    _WORKER_LIBRARIES += ["landlock", "pyseccomp"]


def install(kind: EngineKind, data_dir: Path) -> bool:
    """Return false if the environment was already as it should be."""
    folder = kind.environment(data_dir)
    libraries = [f"{name}=={metadata.version(name)}" for name in _WORKER_LIBRARIES]
    requirements = [*kind.requirements, *libraries]
    marker, wanted = kind.marker(data_dir), "\n".join(requirements)
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.parent.mkdir(exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if marker.exists() and marker.read_text() == wanted:
            return False
        shutil.rmtree(folder, ignore_errors=True)
        _run([sys.executable, "-m", "venv", str(folder)], kind)
        _run([str(folder / "bin/python"), "-m", "pip", "install", "--quiet", *requirements], kind)
        marker.write_text(wanted)
    return True


def _run(command: list[str], kind: EngineKind) -> None:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr or done.stdout).strip()[-1500:]
        raise Fault(Code.ENGINE_UNAVAILABLE, f"installing the {kind.name} engine failed: {reason}")
