import os
import shlex
import socket
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

import making

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch, request):
    """Each test works in its own folder, and only those marked `downloads` may reach the hub."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("VLMEVAL_CACHE", str(tmp_path_factory.mktemp("cache")))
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
    """MiniMind's are known by their whole vocabulary, which the tests' small ones cannot share."""
    from vlmeval.models.minimind import tokenizer

    for kind in ("T1", "T2", "T3"):
        made = making.tokenizer(kind)
        tokenizer._KINDS[made.convert_ids_to_tokens(1), tokenizer._fingerprint(made)] = kind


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
