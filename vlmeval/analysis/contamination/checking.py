"""Run the contamination checks on a task's items, and split a run's score by what they find."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from vlmeval import notices
from vlmeval.analysis.contamination import overlap
from vlmeval.analysis.contamination.corpus import Passage, read_corpus
from vlmeval.analysis.contamination.pictures import NEAR, perceptual_hash
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.models.opening import open_model
from vlmeval.notices import Notice
from vlmeval.options import ModelOptions
from vlmeval.records import PICTURE_MARK, Message, Picture, Request, Sample
from vlmeval.runs import summary
from vlmeval.runs.folder import RunFolder
from vlmeval.runs.scored import Scored, Unscorable, score_task
from vlmeval.runs.selection import Selection

K = 0.2
_GENERIC = 12  # Letters. A shorter question is not told apart without its options.


@dataclass
class Findings:
    task: str
    items: list[dict[str, Any]]
    searched: bool
    notes: list[Notice] = field(default_factory=list)
    metric: str = ""
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)


def check(
    selection: Selection, files: Sequence[Path], seed: int, model: str | None, run: Path | None, options: ModelOptions
) -> Findings:
    task, samples = selection.task, selection.samples
    scored = _scored_run(run, task.name, samples) if run else None
    texts = [s.prompt for s in samples] if task.method == "perplexity" else item_texts(samples)
    items = [
        {"id": s.id, "flagged": False, "text": text[:200], "evidence": {}}
        for s, text in zip(samples, texts, strict=True)
    ]
    findings = Findings(task.name, items, bool(files), [notices.PARTIAL(reason=reason) for reason in selection.partial])
    if files:
        _search(files, samples, texts, seed, findings)
    if model:
        _min_k(model, texts, options, findings)
    if scored:
        _split_score(scored, findings)
    return findings


def item_texts(samples: Sequence[Sample]) -> list[str]:
    """Each item's question, without the template that all share. A generic question keeps its options."""
    prompts = [sample.prompt.replace(PICTURE_MARK, "") + sample.lead_in for sample in samples]
    opening = re.sub(r"[^:：\n]*\Z", "", os.path.commonprefix(prompts))
    closing = re.sub(r"\A[^\n]*", "", os.path.commonprefix([prompt[::-1] for prompt in prompts])[::-1])
    if len(set(prompts)) > 1:
        prompts = [prompt.removeprefix(opening).removesuffix(closing) for prompt in prompts]
    questions = [prompt.partition("\nA. ")[0] for prompt in prompts]
    reduced = list(map(overlap.letters, questions))
    uses, texts = Counter(reduced), []
    for sample, prompt, question, letters in zip(samples, prompts, questions, reduced, strict=True):
        generic = len(letters) < _GENERIC or (uses[letters] > 1 and len(letters) < overlap.PIECE)
        options = sample.choices if prompt == question and not sample.pictures else ()
        texts.append(" ".join([prompt, *options]) if generic else question)
    return texts


def _search(
    files: Sequence[Path], samples: Sequence[Sample], texts: Sequence[str], seed: int, findings: Findings
) -> None:
    # "What colour is the car?" is in any corpus, and says nothing about one picture.
    texts = [
        "" if s.pictures and len(overlap.letters(text)) < overlap.PIECE else text
        for s, text in zip(samples, texts, strict=True)
    ]
    pictures = _PictureSearch(samples)

    def passages() -> Iterator[Passage]:
        for file in files:
            for part in read_corpus(file, bool(pictures.owners), findings.notes):
                if isinstance(part, Passage):
                    yield part
                else:
                    for item, distance in pictures.near(part):
                        findings.items[item]["evidence"].setdefault(
                            "picture", {"place": part.name, "bits_apart": distance}
                        )

    for found in overlap.Searcher(texts, seed).search(passages()):
        findings.items[found.item]["evidence"][found.test] = {"place": found.place, "passage": found.passage}
    for item in findings.items:
        item["flagged"] = bool(item["evidence"])
    if short := sum(
        len(overlap.letters(text)) < overlap.SHORTEST and not s.pictures for s, text in zip(samples, texts, strict=True)
    ):
        findings.notes.append(notices.TOO_SHORT(count=short))
    if pictures.owners and not pictures.compared:
        findings.notes.append(notices.CORPUS_HAS_NO_PICTURES())
    if pictures.unreadable:
        findings.notes.append(notices.PICTURES_UNREAD(count=pictures.unreadable))
    findings.notes.append(notices.OVERLAP_FINDS_COPIES())


class _PictureSearch:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.compared = self.unreadable = 0
        self.owners: dict[str, list[int]] = {}
        hashes = []
        distinct = {picture.digest: picture for sample in samples for picture in sample.pictures}
        for digest, picture in distinct.items():
            if (bits := self._hash(picture)) is not None:
                self.owners[digest] = []
                hashes.append(bits)
        for index, sample in enumerate(samples):
            for picture in sample.pictures:
                self.owners.get(picture.digest, []).append(index)
        self._hashes, self._items = np.array(hashes), list(self.owners.values())

    def near(self, picture: Picture) -> Iterator[tuple[int, int]]:
        if (bits := self._hash(picture)) is not None:
            self.compared += 1
            distances = np.count_nonzero(self._hashes != bits, axis=1)
            yield from (
                (item, int(distances[at])) for at in np.flatnonzero(distances <= NEAR) for item in self._items[at]
            )

    def _hash(self, picture: Picture) -> np.ndarray | None:
        try:
            return perceptual_hash(picture)
        except ItemError:
            self.unreadable += 1
            return None


def _min_k(model: str, texts: Sequence[str], options: ModelOptions, findings: Findings) -> None:
    """The mean log-probability of a text's least likely fifth of tokens (Shi et al. 2024)."""
    with open_model(model, options) as backend:
        window = min(backend.info.context, 2048)
        requests = [
            Request("rolling", (Message("user", text),), window=window, stride=window, per_token=True) for text in texts
        ]
        if reason := backend.cannot(requests[0]):
            raise VlmevalError(f"Min-K% Prob cannot be computed: {reason}")
        answers = {request.key: sorted(response.loglikelihoods) for request, response in backend.answer(requests)}
    for item, request in zip(findings.items, requests, strict=True):
        lowest = answers[request.key][: max(1, int(K * len(answers[request.key])))]
        item["min_k"] = sum(lowest) / len(lowest) if lowest else None
    findings.notes.append(notices.MIN_K_PROVES_NOTHING())


def _scored_run(run: Path, name: str, samples: Sequence[Sample]) -> Scored:
    folder = RunFolder.open(run)
    if name not in folder.manifest()["tasks"]:
        raise VlmevalError(f"{run} has no task {name}. It has {', '.join(folder.manifest()['tasks'])}.")
    try:
        scored = score_task(folder, name)
    except Unscorable as error:
        raise VlmevalError(f"{name} in {run} cannot be scored. {error}") from error
    prompts = {sample.id: sample.prompt for sample in samples}
    if any(prompts.get(sample.id) != sample.prompt for sample in scored.samples):
        raise VlmevalError(f"{run} holds other {name} items than these. Use the same data and options.")
    return scored


def _split_score(scored: Scored, findings: Findings) -> None:
    flagged, metric = {item["id"] for item in findings.items if item["flagged"]}, scored.scorer.metrics[0]
    findings.metric = metric.name
    for part, wanted in (("all", (False, True)), ("clean", (False,)), ("flagged", (True,))):
        members = [index for index, sample in enumerate(scored.samples) if (sample.id in flagged) in wanted]
        figure = summary.figure(metric, summary.tallies([scored], members)[0]) if members else {}
        findings.scores[part] = figure | {"n": len(members)}
    findings.notes += [notices.RUN_IS_PARTIAL(reason=reason) for reason in scored.header["partial"]]
