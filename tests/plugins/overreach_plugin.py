"""Passes that ask for more than a worker should have. Each takes a bounded amount."""

import mmap
import os
import secrets
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from tvm_tirx.ir.transform import module_pass

from passwire_worker.plugin import register_pass

ATTEMPTS = {
    "read": lambda path: Path(path).read_text(),
    "read_by_child": lambda path: subprocess.check_output(["cat", path], text=True),
    "list": lambda path: os.listdir(Path(path).parent),
    "write": lambda path: Path(path).write_text("overwritten"),
    "create": lambda path: Path(f"{path}.new").write_text("made"),
    "truncate": lambda path: os.close(os.open(path, os.O_RDONLY | os.O_TRUNC)),
    "remove": os.remove,
    "move": lambda path: os.rename(path, "taken"),
    "link": lambda path: os.link(path, "linked"),
    "chmod": lambda path: os.chmod(path, 0o777),
    "connect": lambda port: socket.create_connection(("127.0.0.1", int(port)), 5),
    "signal": lambda pid: os.kill(int(pid), 15),
    "inspect": lambda pid: Path(f"/proc/{pid}/environ").read_text(),
    "escape_group": lambda _: subprocess.run(["true"], start_new_session=True),
    "environment": lambda _: dict(os.environ),
    "descriptors": lambda _: sum(_is_socket(fd) for fd in range(1024)),
    "scratch": lambda _: os.listdir(),
    "borrow": lambda _: tempfile.TemporaryFile().write(b"brief"),  # noqa: SIM115
    "litter": lambda _: Path("litter").write_text("left behind"),
    "burrow": lambda depth: [(os.mkdir("d"), os.chdir("d")) for _ in range(int(depth))] and None,
}


def _is_socket(fd):
    try:
        return os.fstat(fd).st_mode >> 12 == 0o14
    except OSError:
        return False


def _reporting(name, action):
    def transform(module, context):
        return module.with_attr("report", str(action())).with_attr("pid", os.getpid())

    return module_pass(transform, opt_level=0, name=name)


@register_pass()
def attempt(what: str = "scratch", on: str = ""):
    def act():
        try:
            return f"done: {ATTEMPTS[what](on)}"
        except (OSError, subprocess.CalledProcessError) as error:
            return f"refused: {error}"

    return _reporting("test.Attempt", act)


@register_pass(runs_client_code=True)
def execute():
    return _reporting("test.Execute", str)


@register_pass()
def wait():
    """Runs until the test puts a file in the worker's scratch folder."""

    def act():
        while not Path("go").exists():
            time.sleep(0.01)

    return _reporting("test.Await", act)


def _shared_memory():
    memory = mmap.mmap(-1, 1100 << 20)
    memory[:: mmap.PAGESIZE] = bytes(len(memory) // mmap.PAGESIZE)
    return memory


def _unnamed_file():
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(bytes(6 << 20))
    return file


HOARDS = {
    "memory": lambda: bytearray(2 << 30),
    "shared_memory": _shared_memory,
    "processes": lambda: [subprocess.Popen(["sleep", "60"]) for _ in range(40)],
    "child": lambda: (Path("held").touch(), subprocess.Popen(["sleep", "60"])),
    "files": lambda: [Path(str(index)).write_bytes(bytes(1 << 20)) for index in range(6)],
    "unnamed_file": _unnamed_file,
    "output": lambda: print("x" * (2 << 20)),
}


@register_pass()
def hoard(what: str = "memory"):
    def act():
        held = HOARDS[what]()
        time.sleep(60)
        return held

    return _reporting("test.Hoard", act)


@register_pass()
def inflate(size: int = 0):
    return _reporting("test.Inflate", lambda: secrets.token_urlsafe(size))
