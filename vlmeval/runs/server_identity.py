"""Who is behind a server? Neither its address nor its name says, so it is asked again what it has answered before.

A served model takes a stored identity only if it gives that identity's answers. Otherwise it gets a new one.
"""

import itertools
import math
import random
import secrets
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from vlmeval.data.pictures import encode
from vlmeval.errors import VlmevalError
from vlmeval.models.backend import Backend, ModelInfo, Weighing
from vlmeval.records import Message, Picture, Request, Response, content_hash, to_json, with_tuples
from vlmeval.runs.planning import Plan
from vlmeval.store.folder import RunFolder, default_path
from vlmeval.store.format import Fingerprint
from vlmeval.store.journal import read_answers, read_journal

# Open-ended, so that neighbouring checkpoints part on them, even where both answer "B" to a task's questions.
_PROBES = (
    "Invent a story that begins on a bridge.",
    "Name some unusual things to keep in a drawer.",
    "Describe an animal that does not exist.",
    "What would you do with a free afternoon?",
    "Write a Python function of your own choice.",
    "写一首关于秋天的小诗。",
    "给一家新开的面馆起几个名字。",
    "随便讲一件有趣的事。",
)
_PROBE_TOKENS = 24
_SAMPLE = 32  # Stored requests that are asked again, beside the probes.
_KEPT = 8  # Requests of each task that its folder keeps.
_ROUNDS = 4
_NEAR = 0.05  # As a distance: replies that share 20 characters, or log-likelihoods within 5%.
_TIE = 0.5  # Of a log-probability. On 8-bit weights, llama.cpp's rounding has tipped choices of 0.26.
_ROUNDING = 1e-5

Answers = list[tuple[Request, Response]]


@dataclass(frozen=True)
class KnownModel:
    """A served model whose answers a folder holds."""

    fingerprint: Fingerprint
    answers: Sequence[Answers]
    """By task."""
    is_finished: bool = False
    """The command would only print their score again."""


def recognise_all(
    backends: Mapping[str, Backend], plans: Sequence[Plan], out: Path | None, within: Path
) -> tuple[dict[str, ModelInfo], dict[str, Fingerprint]]:
    """Each role's model, and the fingerprints of those that are served. The model's own role comes first.

    The folders beside the run's count too, so that one judge has one identity in the runs that are to be compared.
    """
    infos = {role: backend.info for role, backend in backends.items()}
    served = {}
    for role, backend in backends.items():
        if backend.info.remote:
            known = _known_models(role, infos, plans, out, within)
            infos[role], fingerprint = recognise(backend, known)
            if role == "model":
                kept = {plan.name: _kept_requests(plan) for plan in plans}
                fingerprint = msgspec.structs.replace(fingerprint, requests=fingerprint.requests | kept)
            served[role] = fingerprint
    return infos, served


def recognise(backend: Backend, known: Sequence[KnownModel]) -> tuple[ModelInfo, Fingerprint]:
    """As the first of those known whose answers it gives, or else as a new model."""
    address = backend.info.hashes["address"]
    rounds = _Rounds(backend)
    probes = _probes(backend)
    answered = zip(probes, rounds.ask(0, probes), strict=True)
    replies = {probe.key: response.text for probe, response in answered if not response.error}

    for other in known:
        stored = other.fingerprint
        to_probes = [
            (probe, Response(text=stored.replies[probe.key])) for probe in probes if probe.key in stored.replies
        ]
        answers = [*to_probes, *_sample(other.answers)]
        if stored.hashes.get("address") == address and _is_same(answers, other.is_finished, rounds):
            fingerprint = msgspec.structs.replace(stored, replies=replies | stored.replies)
            return replace(backend.info, hashes=stored.hashes), fingerprint

    # Models that differ only on a task's items must not share an identity either.
    is_taken = any(other.fingerprint.replies == replies for other in known)
    hashes = {"address": address, "replies": secrets.token_hex(8) if is_taken else content_hash(replies, 16)}
    return replace(backend.info, hashes=hashes), Fingerprint(hashes=hashes, replies=replies)


# What is asked


def _probes(backend: Backend) -> list[Request]:
    messages = [Message("user", text) for text in _PROBES]
    if backend.info.sees:  # Training a projector changes no reply to a text.
        messages.append(Message("user", "Describe this picture.", (Picture("probe", _gradient),)))
    for chat in (True, False):
        requests = [Request("generate", (one,), chat, max_new_tokens=_PROBE_TOKENS) for one in messages]
        if possible := [request for request in requests if not backend.cannot(request)]:
            return possible
    return []


def _gradient() -> bytes:
    from PIL import Image

    pixels = bytes(value for y in range(64) for x in range(64) for value in (4 * x, 4 * y, 255 * (x < y)))
    return encode(Image.frombytes("RGB", (64, 64), pixels))


def _sample(by_task: Sequence[Answers]) -> Answers:
    """From each task in turn. A key is a hash, so their order is as good as random, and the same each time."""
    usable = [[pair for pair in answers if not (pair[0].temperature or pair[1].error)] for answers in by_task]
    in_turn = itertools.zip_longest(*(sorted(answers, key=lambda pair: pair[0].key) for answers in usable))
    return list(itertools.islice(filter(None, itertools.chain.from_iterable(in_turn)), _SAMPLE))


class _Rounds:
    """The server's answers now. A round asks a request once, however many folders hold it."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._answers: dict[tuple[int, str], Response] = {}

    def ask(self, number: int, requests: Sequence[Request]) -> list[Response]:
        new = list({one.key: one for one in requests if (number, one.key) not in self._answers}.values())
        # A server's answers vary with what else is in its batch and its cache, and that has to show.
        random.Random(number).shuffle(new)
        for batch in [[one] for one in new] if number == 1 else [new]:
            self._answers |= {(number, one.key): response for one, response in self.backend.answer(batch)}
        return [self._answers[number, one.key] for one in requests]


# The verdict


def _is_same(stored: Answers, is_finished: bool, rounds: _Rounds) -> bool:
    """Every answer comes again, or there is evidence that the server's own noise explains those that do not."""
    if not stored:
        return False
    now = rounds.ask(0, [request for request, _ in stored])
    changed = [
        (request, old) for (request, old), new in zip(stored, now, strict=True) if new.error or _distance(old, new)
    ]
    # A very close checkpoint also parts only at ties. So they let work go on, but never bring a finished score back.
    return not changed or (not is_finished and _were_ties(changed, rounds.backend)) or _is_within_noise(stored, rounds)


def _were_ties(changed: Answers, backend: Backend) -> bool:
    """llama.cpp may repeat itself exactly for as long as it runs, and round another way after a restart."""
    return isinstance(backend, Weighing) and all(backend.margin(one, old.text) <= _TIE for one, old in changed)


def _is_within_noise(stored: Answers, rounds: _Rounds) -> bool:
    """Whether the stored answers differ from the server's no more than the server's do from each other."""
    requests, before = zip(*stored, strict=True)
    asked = list(zip(before, *(rounds.ask(number, requests) for number in range(_ROUNDS)), strict=True))
    whole = [answers for answers in asked if not any(answer.error for answer in answers)]
    if 2 * len(whole) < len(asked):
        error = next(answer.error for answers in asked for answer in answers if answer.error)
        raise VlmevalError(
            "Stored requests could not be asked again, to see that the model is the same. {error}", error=error
        )

    gaps = [_gaps(answers) for answers in whole]
    odd_ones = Counter(one.index(max(one)) for one in gaps if one.count(max(one)) == 1)
    # From the same model, a stored answer is the odd one out as often as one round's is, give or take two deviations.
    usual = (odd_ones.total() - odd_ones[0]) / _ROUNDS
    is_usual = odd_ones[0] <= usual + 2 * math.sqrt(usual * (1 + 1 / _ROUNDS))
    return is_usual and 2 * sum(one[0] <= _NEAR for one in gaps) > len(gaps)


def _gaps(answers: Sequence[Response]) -> list[float]:
    """From each answer to the nearest of the others."""
    numbered = list(enumerate(answers))
    return [min(_distance(one, other) for n, other in numbered if n != at) for at, one in numbered]


def _distance(one: Response, other: Response) -> float:
    """Two replies are the nearer the later they part, as all after one different token differs."""
    if one.text != other.text:
        parting = (at for at, (a, b) in enumerate(itertools.zip_longest(one.text, other.text)) if a != b)
        return 1 / (1 + next(parting))
    pairs = zip(one.loglikelihoods, other.loglikelihoods, strict=True)
    gap = max((abs(a - b) / max(1, abs(a), abs(b)) for a, b in pairs), default=0)
    return gap if gap > _ROUNDING else 0


# What run folders hold


def _known_models(
    role: str, infos: Mapping[str, ModelInfo], plans: Sequence[Plan], out: Path | None, within: Path
) -> list[KnownModel]:
    """One for each identity at this address. It is from the folder that the run would then go into, if there is one."""
    found = []
    paths = [file.parents[1] for file in sorted((out.parent if out else within).glob("*/journal/run.json"))]
    for folder in map(RunFolder, dict.fromkeys([out, *paths] if out else paths)):
        try:
            manifest = folder.manifest()
        except (OSError, VlmevalError):
            continue
        fingerprint = manifest.served.get(role)
        if fingerprint and fingerprint.hashes.get("address") == infos[role].hashes["address"]:
            identity = manifest.model.identity if role == "model" else infos["model"].identity
            is_target = folder.path == (out or default_path(within, infos["model"].name, identity))
            answers = list(_answers(folder, role, fingerprint, plans))
            is_finished = role == "model" and _is_finished(folder, [one for one in plans if one.name in manifest.tasks])
            found.append((not is_target, KnownModel(fingerprint, answers, is_finished)))
    first: dict[str, KnownModel] = {}
    for _, one in sorted(found, key=lambda pair: (pair[0], -sum(map(len, pair[1].answers)))):
        first.setdefault(content_hash(one.fingerprint.hashes), one)
    return list(first.values())


def _answers(folder: RunFolder, role: str, fingerprint: Fingerprint, plans: Sequence[Plan]) -> Iterator[Answers]:
    jobs_of = {plan.name: plan.jobs for plan in plans}
    for name in dict.fromkeys([*jobs_of, *fingerprint.requests]):
        stored = read_journal(folder.journal_path(name))
        requests = {request.key: request for request in map(_request, fingerprint.requests.get(name, ()))}
        for key, job in jobs_of.get(name, {}).items():
            if job.worker == role and all(one in stored for one in (key, *job.needs)):
                requests[key] = job.make(*(stored[need] for need in job.needs))
        yield _sample([[(request, stored[key]) for key, request in requests.items() if key in stored]])


def _is_finished(folder: RunFolder, plans: Sequence[Plan]) -> bool:
    answered = (plan.jobs.keys() <= read_answers(folder.journal_path(plan.name)).keys() for plan in plans)
    return bool(plans) and all(answered)


def _kept_requests(plan: Plan) -> list[dict[str, Any]]:
    requests = (job.make() for job in plan.jobs.values() if job.worker == "model" and not job.needs)
    texts = (one for one in requests if not (one.pictures or one.temperature))
    return [to_json(one) | {"messages": list(map(to_json, one.messages))} for one in itertools.islice(texts, _KEPT)]


def _request(stored: Mapping[str, Any]) -> Request:
    return Request(**with_tuples({**stored, "messages": [Message(**one) for one in stored["messages"]]}))
