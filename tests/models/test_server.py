import base64
import io
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import httpx
import pytest
from PIL import Image

import vlmeval
from vlmeval.models import server

import making
from harness import ask, generate, picture, rank
from serving import chat_server, completion, free_port


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(server, "BACK_OFF", 0.001)


def questions(*texts):
    return making.jsonl(Path("q.jsonl"), [{"id": text, "question": text, "answer": "fine"} for text in texts])


def test_failures_are_retried_within_limits_and_never_become_replies(cli):
    asked, hang = Counter(), threading.Event()

    def reply(text, body):
        asked[text] += 1
        if text == "slow":
            hang.wait(5)
        always = {
            "500": (500, b"oops"),
            "400": (400, b"bad"),
            "html": (200, b"<html>"),
            "shape": (200, {"choices": []}),
            "null": completion(None),
        }
        return (429, b"wait") if text == "429" and asked[text] < 3 else always.get(text, "fine")

    with chat_server(reply) as url:
        outcome = cli(
            "run",
            url,
            questions("429", "500", "400", "html", "shape", "null", "slow"),
            "--out",
            "run",
            "--timeout",
            0.5,
        )
        hang.set()
    lines = {line["id"]: line for line in making.read_jsonl("run/samples/q.jsonl")}
    assert outcome.status == 1 and [name for name, line in lines.items() if line["status"] != "error"] == ["429"]
    assert [asked[name] for name in ("429", "500", "400", "slow")] == [3, server.ATTEMPTS, 1, server.ATTEMPTS]
    assert "Timeout" in lines["slow"]["error"] and "malformed" in lines["html"]["error"]
    assert "cannot be hashed" in outcome.said


def test_retry_after_is_honoured():
    waits = []
    with (
        chat_server(lambda text, _: (429, b"", {"Retry-After": "7"})) as url,
        server.open_server(url, vlmeval.settings.Settings(), "NO_KEY") as backend,
    ):
        backend._stopping.wait = waits.append
        assert "429" in backend._respond(generate("hi", chat=True)).error
    assert waits == [7] * (server.ATTEMPTS - 1)


def test_concurrency_is_bounded():
    active, most, together = [], [], threading.Barrier(3, timeout=20)

    def reply(text, _):
        active.append(text)
        most.append(len(active))
        together.wait()
        active.remove(text)
        return text

    with chat_server(reply) as url:
        answers = ask(url, *(generate(str(number), chat=True) for number in range(12)), batch_size=3)
    assert max(most) == 3 and [answer.text for answer in answers] == list(map(str, range(12)))


def test_the_key_is_sent_and_appears_nowhere(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("VLMEVAL_API_KEY", "sk-very-secret")
    with chat_server(
        lambda text, body: (400, body["authorization"].encode()) if text == "bad" else body["authorization"]
    ) as url:
        outcome = cli("run", url, questions("bad", "good"), "--out", "run")
    written = "".join(file.read_text(encoding="utf-8") for file in (tmp_path / "run").rglob("*") if file.is_file())
    assert "Bearer [key]" in written and "very-secret" not in written + outcome.said


def test_pictures_and_greedy_decoding_are_in_the_request():
    bodies = []
    with chat_server(lambda _, body: bodies.append(body) or "red. STOP more") as url:
        [answer] = ask(url, generate("Is <image> red?", 9, (picture("red"),), chat=True, stops=("STOP",)))
    before, image, after = bodies[0]["messages"][0]["content"]
    assert (before["text"], after["text"], answer.text) == ("Is ", " red?", "red. ")
    assert Image.open(io.BytesIO(base64.b64decode(image["image_url"]["url"].split(",")[1]))).getpixel((39, 29)) == (
        255,
        0,
        0,
    )
    assert bodies[0].items() >= {"temperature": 0, "max_tokens": 9, "stream": False, "model": "mock"}.items()


def test_a_server_that_divides_by_the_temperature_is_asked_with_a_tiny_top_p(cli):
    with chat_server(
        lambda _, body: (500, b"inf") if body["temperature"] == 0 else "fine" * (body["top_p"] < 1e-6)
    ) as url:
        assert vlmeval.evaluate(url, questions("a")).flat()["q/exact_match"] == 1


def echoing(text, body):
    """vLLM's shape: a token for each character, and then the generated one."""
    if not body.get("echo"):
        return "x"
    values = [None, *(-ord(character) / 100 for character in text[1:]), -50.0]
    logprobs = {"token_logprobs": values, "top_logprobs": [value and {"a": -0.97} for value in values]}
    return 200, {"choices": [{"text": text + "!", "logprobs": logprobs}], "usage": {"prompt_tokens": len(text)}}


def test_prompt_log_probabilities():
    with chat_server(echoing) as url:
        [answer] = ask(url, rank("Pick: ", "a", "zz"))
    assert answer.loglikelihoods == pytest.approx((-0.32 - 0.97, -0.32 - 2.44)) and answer.greedy == (True, False)


def test_a_given_text_is_read_and_not_scored():
    with chat_server(echoing) as url:
        [answer] = ask(url, replace(rank("The ", " z", " z"), given=("cat", "horse")))
    assert answer.loglikelihoods == pytest.approx((-0.32 - 1.22,) * 2) and answer.token_counts == (2, 2)


def test_a_text_with_no_prompt_is_refused_as_its_first_token_has_no_probability():
    with chat_server(echoing) as url, server.open_server(url, vlmeval.settings.Settings(), "NO_KEY") as backend:
        assert "first token" in backend.cannot(rank("", " Who ran?"))


def test_likelihood_is_refused_where_echo_is_ignored(cli, tmp_path):
    deaf = (
        200,
        {
            "choices": [{"text": "!", "logprobs": {"token_logprobs": [-1], "top_logprobs": [{}]}}],
            "usage": {"prompt_tokens": 9},
        },
    )
    with chat_server(lambda _, body: deaf if body.get("echo") else "x") as url:
        outcome = cli("run", url, making.choice_questions(tmp_path), "--no-chat")
    assert outcome.status == 2 and "ignores `echo`" in outcome.said and not (tmp_path / "runs").exists()
    with chat_server(echoing) as url:
        assert "--no-chat" in cli("run", url, "choices.jsonl").said
        assert cli("run", url, "choices.jsonl", "--no-chat").status == 0


def test_a_server_that_is_not_there_is_refused(cli):
    outcome = cli("run", f"http://127.0.0.1:{free_port()}", questions("a"))
    assert outcome.status == 2 and "cannot be reached" in outcome.said


@pytest.mark.downloads
def test_transformers_serve_agrees_with_the_local_backend(cli, tmp_path):
    from vlmeval.models.files import locate

    model, port = locate("HuggingFaceTB/SmolLM2-135M-Instruct"), free_port()
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with (
        (tmp_path / "server.log").open("wb") as log,
        subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"], stdout=log, stderr=log) as process,
    ):
        try:
            for _ in range(600):
                assert process.poll() is None, (tmp_path / "server.log").read_text(encoding="utf-8")
                try:
                    httpx.get(f"http://127.0.0.1:{port}/health")
                    break
                except httpx.TransportError:
                    time.sleep(0.3)
            url, file = (
                f"http://127.0.0.1:{port}/v1#{model}",
                questions("What is the capital of France?", "Name a fruit.", "What is 2 + 3?"),
            )
            assert cli("run", url, file, "--out", "served", "--max-new-tokens", 12, "--batch-size", 1).status == 0
            refused = cli("run", url, making.choice_questions(tmp_path), "--no-chat")
        finally:
            process.kill()
    assert refused.status == 2 and "log-probabilities" in refused.said
    cli("run", model, file, "--out", "local", "--max-new-tokens", 12)
    served, local = (
        [line["response"] for line in making.read_jsonl(f"{run}/samples/q.jsonl")] for run in ("served", "local")
    )
    assert served == local and "Paris" in local[0]
