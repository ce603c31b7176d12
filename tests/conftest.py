import os
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

from live_server import LiveServer
from project_files import PLUGIN_FLAGS

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# A run in the background starts with SIGINT ignored, and the tested commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """No test may find the developer's own server, token or cache."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PASSWIRE_")]:
            patch.delenv(name)
        patch.setenv("PASSWIRE_DATA_DIR", str(tmp_path_factory.mktemp("default-data")))
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by most tests, with all engines, and the test plugins for tirx."""
    with LiveServer(tmp_path_factory.mktemp("server"), *PLUGIN_FLAGS, engines=True) as live:
        yield live


@pytest.fixture(scope="session", params=["grpc", "http"])
def transport(request):
    return request.param


@pytest.fixture(scope="session")
def client(server, transport):
    """A test that takes this runs over each transport."""
    with server.connect(transport) as connected:
        yield connected


@pytest.fixture(scope="session")
def grpc_client(server):
    with server.connect("grpc") as connected:
        yield connected


@pytest.fixture
def cli(server):
    """Runs the real command against the shared server."""

    def run(*arguments, env=None, **options):
        variables = {"PASSWIRE_URL": server.urls["grpc"], "PASSWIRE_TOKEN": server.token}
        return subprocess.run(
            [sys.executable, "-m", "passwire", *map(str, arguments)],
            env=os.environ | variables | (env or {}),
            capture_output=True,
            text=True,
            **options,
        )

    return run
