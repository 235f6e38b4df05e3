"""Short ways to ask a model, and to score replies."""

import json
from pathlib import Path

import pytest

from vlmeval import Picture, Response, Sample, api, catalog, scorer
from vlmeval.models.opening import open_model
from vlmeval.records import Message, Request
from vlmeval.scoring.statistics import Tally
from vlmeval.settings import Settings

import making
from making import read_json, read_jsonl


def picture(colour="red", size=(40, 30)):
    return Picture(colour, lambda: making.png(colour, size))


def rank(prompt, *continuations, pictures=(), chat=False):
    return Request("loglikelihood", (Message("user", prompt, pictures),), chat, continuations)


def generate(prompt, tokens=6, pictures=(), chat=False, **options):
    return Request("generate", (Message("user", prompt, pictures),), chat, max_new_tokens=tokens, **options)


def in_order(backend, requests):
    answers = {request.key: response for request, response in backend.answer(requests)}
    return [answers[request.key] for request in requests]


def ask(model, *requests, **options):
    with open_model(model, Settings(**options)) as backend:
        return in_order(backend, requests)


def info(model, **options):
    with open_model(model, Settings(**options)) as backend:
        return backend.info


def figures(scoring, samples, replies):
    """Each metric's value over these replies, which are texts or responses."""
    scoring = scorer(scoring) if isinstance(scoring, str) else scoring
    responses = [reply if isinstance(reply, Response) else Response(text=reply) for reply in replies]
    tally = Tally.of(scoring.score_all(samples, responses), [sample.id for sample in samples])
    return {metric.name: tally.value(metric.compute) for metric in scoring.metrics}


def one(scoring, reply, *references, prompt="", **fields):
    return figures(scoring, [Sample("0", prompt, references, **fields)], [reply])


def task(name):
    return catalog.registered()[name]


def scored(name, replies, folder, **options):
    """The results entry from `vlmeval score` on replies by id."""
    file = making.jsonl(
        folder.with_suffix(".jsonl"), [{"id": id, "prediction": reply} for id, reply in replies.items()]
    )
    return next(iter(api.score(name, file, Settings(**options), folder, progress=False).tasks.values()))


def values(entry):
    return {name: figure["value"] for name, figure in entry["metrics"].items()}


def outcome_of(folder):
    """Samples and scores, with the numbers apart: another batch moves a log-likelihood by rounding."""
    entries = read_json(Path(folder, "results.json"))["tasks"]
    kept = {
        name: [entry["metrics"], entry["categories"], read_jsonl(Path(folder, f"samples/{name}.jsonl"))]
        for name, entry in entries.items()
    }
    numbers = []
    shape = json.loads(json.dumps(kept), parse_float=lambda text: numbers.append(float(text)))
    return shape, numbers


def assert_same_run(first, second):
    (shape, numbers), (other_shape, other_numbers) = outcome_of(first), outcome_of(second)
    assert shape == other_shape and numbers == pytest.approx(other_numbers, abs=1e-4)


def text_and_vision_run(model, folder):
    """The arguments of a short run on two tasks, each with an odd number of items."""
    files = making.picture_questions(folder), making.choice_questions(folder)
    return ["run", str(model), *map(str, files), "--max-new-tokens", "4"]
