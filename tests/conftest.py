import functools
import gc
import os
import shlex
import socket
import ssl
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import typer.main
from hypothesis import HealthCheck, settings

gc.set_threshold(200_000, 20, 50)  # As the command does, before torch is imported.

import making  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

LONG_FILES = [
    "reference/test_lm_eval.py",
    "models/server/test_backend.py",
    "runs/test_distributed.py",
    "data/test_hub.py",
    "runs/test_any_history.py",
    "runs/test_server_identity.py",
    "reference/test_recorded_replies.py",
    "reference/test_captions.py",
    "models/test_second_device.py",
]
"""They take long for their number of tests."""


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Workers take the long files first and then the large ones, so that none is left to finish alone."""
    if hasattr(config, "workerinput"):
        ranks = {Path(__file__).parent / name: rank for rank, name in enumerate(LONG_FILES)}
        sizes = Counter(item.path for item in items)
        items.sort(key=lambda item: (ranks.get(item.path, len(ranks)), -sizes[item.path], item.path))


@pytest.fixture(scope="session")
def caches(tmp_path_factory):
    """Apart from the tests' folders, whose parent is searched for a clone each time that a model is loaded."""
    return tmp_path_factory.mktemp("caches")


@pytest.fixture(autouse=True)
def isolated(tmp_path, caches, monkeypatch, request):
    """Each test works in its own folder, and only those marked `downloads` may reach the hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("VLMEVAL_CACHE", tempfile.mkdtemp(dir=caches))
    monkeypatch.setattr("vlmeval.models.server.connection.BACK_OFF", 0.001)
    for variable in ("VLMEVAL_TRACEBACK", "VLMEVAL_LANG"):
        monkeypatch.delenv(variable, raising=False)
    if not request.node.get_closest_marker("downloads"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        monkeypatch.setattr("huggingface_hub.constants.HF_ASSETS_CACHE", str(tmp_path / "hub-assets"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub-cache"))


@pytest.fixture
def online(isolated, monkeypatch):
    """The hub's client may reach loopback, and nothing else. It does not pause between tries."""
    import huggingface_hub.utils

    from vlmeval.data import hub, network

    def on_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"{host} was looked up")
        return look_up(host, *arguments, **options)

    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", on_loopback)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_XET", False)
    monkeypatch.setenv("NO_PROXY", "*")
    monkeypatch.delenv("HF_HUB_DISABLE_XET", raising=False)
    getattr(huggingface_hub.utils, "reset_sessions", lambda: None)()  # Before 1.0, a session stays offline.
    hub._listing.cache_clear()
    network.forget_hosts()
    yield
    getattr(huggingface_hub.utils, "reset_sessions", lambda: None)()


@pytest.fixture(scope="session", autouse=True)
def made_tokenizers_pass_for_minimind():
    making.pass_for_minimind()


@pytest.fixture(scope="session", autouse=True)
def start_up_is_paid_once():
    """httpx reads all certificates for each client, and typer builds all commands for each call."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ssl, "create_default_context", functools.cache(ssl.create_default_context))
        patch.setattr(typer.main, "get_command", functools.cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("VLMEVAL_SHARED") or Path(__file__).parents[2] / "shared")
    if not (folder / "reference").is_dir():
        pytest.skip("the reference data (../shared) is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def llm(tmp_path_factory):
    return making.clone(tmp_path_factory.mktemp("minimind"))


@pytest.fixture(scope="session")
def vlm(tmp_path_factory):
    return making.vision_clone(tmp_path_factory.mktemp("minimind-v"))


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def said(self):
        """Both streams, without the line wrapping."""
        return " ".join((self.out + self.err).split())

    @property
    def commands(self):
        """The arguments of each command that a refusal offers."""
        return [shlex.split(line)[1:] for line in self.err.splitlines() if line.startswith("  vlmeval ")]


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command in this process."""
    from vlmeval.cli import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["vlmeval", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def model_calls(monkeypatch):
    """The requests that reach a local model."""
    from vlmeval.models.local.backend import LocalBackend

    seen, answer = [], LocalBackend.answer
    monkeypatch.setattr(LocalBackend, "answer", lambda self, requests: seen.extend(requests) or answer(self, requests))
    return seen


@pytest.fixture
def sandbox():
    from vlmeval.runs.sandbox import sandbox_trouble

    if trouble := sandbox_trouble():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(trouble)
