"""The next requests are tokenised while a device scores, and nothing else changes."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from vlmeval.models.local import request_queue
from vlmeval.models.local.backend import LocalBackend
from vlmeval.models.opening import open_model
from vlmeval.settings import Settings

from harness import generate, in_order, rank

RANKED = [rank(f"Question {number:02}?", "yes", "no", chat=True) for number in range(12)]
PATIENCE = 30  # Seconds. Only a failing test waits.


@pytest.fixture
def backend(llm, monkeypatch):
    monkeypatch.setattr(request_queue, "_MOST_REQUESTS", 3)
    with open_model(llm, Settings(batch_size=2, device="cpu")) as opened:
        in_order(opened, RANKED[:1])
        yield opened


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(LocalBackend, "_overlaps", True)


def on_tokenising(backend, monkeypatch, call):
    tokenise = type(backend.prompter).tokenise
    monkeypatch.setattr(type(backend.prompter), "tokenise", lambda *given: call() or tokenise(*given))


def in_helper():
    return threading.current_thread() is not threading.main_thread()


def test_tokenising_goes_on_while_a_batch_is_scored_and_ends_with_it(backend, monkeypatch):
    requests = [*RANKED[:7], rank("Question 07?", "yes", ""), *RANKED[8:]]
    expected = in_order(backend, requests)
    assert [at for at, response in enumerate(expected) if response.error] == [7]

    monkeypatch.setattr(LocalBackend, "_overlaps", True)
    tokenising, scoring = threading.Event(), threading.Event()
    met = []

    def meet():
        if in_helper():
            tokenising.set()
            met.append(scoring.wait(PATIENCE))

    def score(batch, score=backend.path.score):
        assert torch.is_inference_mode_enabled() and not in_helper()
        scoring.set()
        met.append(tokenising.wait(PATIENCE))
        return score(batch)

    on_tokenising(backend, monkeypatch, meet)
    monkeypatch.setattr(backend.path, "score", score)
    threads = set(threading.enumerate())
    answers = {}
    for request, response in backend.answer(requests):
        assert set(threading.enumerate()) <= threads
        answers[request.key] = response
    assert met and all(met)
    for request, response in zip(requests, expected, strict=True):
        assert answers[request.key].error == response.error
        assert answers[request.key].loglikelihoods == pytest.approx(response.loglikelihoods, abs=1e-4)


def test_an_interrupt_leaves_no_thread(backend, as_on_a_gpu, monkeypatch):
    tokenising = threading.Event()
    on_tokenising(backend, monkeypatch, lambda: tokenising.set() if in_helper() else None)

    def score(batch):
        assert tokenising.wait(PATIENCE)
        raise KeyboardInterrupt

    monkeypatch.setattr(backend.path, "score", score)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        in_order(backend, RANKED)
    assert set(threading.enumerate()) <= threads


def refuse_threads(monkeypatch):
    monkeypatch.setattr(request_queue, "thread_pool", lambda *given: pytest.fail("A thread was asked for."))


def test_a_cpu_starts_no_thread(backend, monkeypatch):
    refuse_threads(monkeypatch)
    assert not any(response.error for response in in_order(backend, RANKED))


def test_decoding_has_the_tokenizer_to_itself(backend, as_on_a_gpu, monkeypatch):
    refuse_threads(monkeypatch)
    assert not any(response.error for response in in_order(backend, [generate(f"Say {at}", 2) for at in range(8)]))


@pytest.mark.parametrize("borrowed", [False, True])
def test_a_live_class_has_the_tokenizer_to_itself(backend, borrowed):
    backend.model = replace(backend.model, network=SimpleNamespace(device=torch.device("cuda")), borrowed=borrowed)
    assert backend._overlaps != borrowed


def test_long_prompts_are_tokenised_a_few_at_a_time(backend, monkeypatch):
    monkeypatch.setattr(request_queue, "_MOST_CHARACTERS", 10)
    calls = []
    on_tokenising(backend, monkeypatch, lambda: calls.append(1))
    queue = request_queue.RequestQueue(backend.prompter, RANKED)
    request, tokenised = queue.pop()
    assert request is RANKED[0] and "Question 00?" in tokenised.prompt
    assert list(queue) == RANKED[1:]
    queue.pop()
    assert len(calls) == 2
