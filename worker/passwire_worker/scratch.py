"""Removing a folder that a hostile job may have shaped."""

import shutil
import subprocess
from contextlib import suppress
from pathlib import Path


def remove_folder(folder: Path) -> None:
    try:
        shutil.rmtree(folder)
    except (OSError, RecursionError):
        # These two manage folders with no permissions, and nesting of any depth.
        for command in (["chmod", "-R", "u+rwx"], ["rm", "-rf"]):
            with suppress(OSError):
                if folder.exists():
                    subprocess.run([*command, folder], stderr=subprocess.DEVNULL)
