"""Run the contamination checks on a task's items, and split a run's score by what they find."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from vlmeval import notices
from vlmeval.analysis.contamination import overlap
from vlmeval.analysis.contamination.corpus import CorpusFiles, Passage, read_corpus
from vlmeval.analysis.contamination.pictures import NEAR, perceptual_hash
from vlmeval.analysis.estimates import estimate, tally
from vlmeval.analysis.scored import Scored, Unscorable, score_task, unanswered
from vlmeval.errors import ItemError, VlmevalError
from vlmeval.models.opening import open_model
from vlmeval.notices import Notice
from vlmeval.options import ModelOptions
from vlmeval.options.scopes import DOCUMENTS
from vlmeval.records import PICTURE_MARK, Message, Picture, Request, Sample
from vlmeval.runs.selection import Selection
from vlmeval.store.folder import RunFolder
from vlmeval.store.outputs import CheckedItem, Contamination, Evidence, PartScore

_LEAST_LIKELY = 0.2  # The K of Min-K% Prob.
_GENERIC = 12  # Letters. A shorter question is not told apart without its options.
_OPTIONS = re.compile(r"\n(?:(?:Options|Choices):\n)?(?:A\.|\(?A\)) ")


def check(
    selection: Selection, corpus: CorpusFiles, seed: int, model: str | None, run: Path | None, options: ModelOptions
) -> Contamination:
    """Search `corpus` for the items, rank them by `model`, and split the score of `run`. Each of these is optional."""
    task, samples = selection.task, selection.samples
    scored = _scored_run(run, task.name, samples) if run else None
    texts = _texts(selection)
    found = [notices.PARTIAL(reason=reason) for reason in selection.partial]
    if corpus.left_out:
        found.append(notices.NOT_SEARCHED(files=notices.first_of(map(str, corpus.left_out))))

    files = corpus.searchable
    evidence = _search(files, samples, texts, seed, found) if files else [{} for _ in samples]
    items = [
        CheckedItem(id=sample.id, flagged=bool(matches), text=text[:200], evidence=matches)
        for sample, text, matches in zip(samples, texts, evidence, strict=True)
    ]
    if model:
        items = [replace(item, min_k=value) for item, value in zip(items, _min_k(model, texts, options), strict=True)]
    if task.hide_items:
        items = list(map(_without_text, items))
    return Contamination(
        task=task.name,
        searched=bool(files),
        items=items,
        notices=found,
        metric=scored.scorer.metrics[0].name if scored else "",
        scores=_split_score(scored, items) if scored else {},
        run_is_partial=bool(scored and scored.header.partial_reasons),
    )


def _without_text(item: CheckedItem) -> CheckedItem:
    evidence = {test: replace(found, passage=None) for test, found in item.evidence.items()}
    return replace(item, text="", evidence=evidence)


def _texts(selection: Selection) -> list[str]:
    """What a corpus would hold of each item."""
    task, samples = selection.task, selection.samples
    if DOCUMENTS.include(selection):
        return [sample.prompt for sample in samples]
    if task.blank:
        return [sample.prompt.replace(task.blank, sample.answers[0], 1) for sample in samples]
    prompts = {sample.prompt + sample.lead_in for sample in samples}
    is_one_request = len(samples) > 1 and len(prompts) == 1  # Such as to describe the picture.
    if prompts == {""} or is_one_request:  # Of a minimal pair, the good sentence, and not the two in a row.
        return [" ".join(sample.answers[:1]) for sample in samples]
    return _questions(samples)


def _questions(samples: Sequence[Sample]) -> list[str]:
    """Each item's question, without the template that all share. A generic question keeps its options."""
    prompts = [sample.prompt.replace(PICTURE_MARK, "") + sample.lead_in for sample in samples]
    # What all prompts begin with, up to a colon or a line's end, and the whole lines that they all end with.
    opening = re.sub(r"[^:：\n]*\Z", "", _common_start(prompts))
    closing = re.sub(r"\A[^\n]*", "", _common_start([prompt[::-1] for prompt in prompts])[::-1])
    if len(set(prompts)) > 1:
        prompts = [prompt.removeprefix(opening).removesuffix(closing) for prompt in prompts]
    questions = [_OPTIONS.split(prompt, maxsplit=1)[0] for prompt in prompts]
    reduced = list(map(overlap.letters, questions))
    uses = Counter(reduced)
    texts = []
    for sample, prompt, question, letters in zip(samples, prompts, questions, reduced, strict=True):
        generic = len(letters) < _GENERIC or (uses[letters] > 1 and len(letters) < overlap.PIECE)
        options = sample.choices if prompt == question and not sample.pictures else ()
        texts.append(" ".join([prompt, *options]) if generic else question)
    return texts


def _common_start(texts: Sequence[str]) -> str:
    pairs = zip(min(texts), max(texts), strict=False)  # Every other text sorts between these two.
    return "".join(first for first, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _search(
    files: Sequence[Path], samples: Sequence[Sample], texts: Sequence[str], seed: int, found: list[Notice]
) -> list[dict[str, Evidence]]:
    """Each item's matches, by test. `found` gains a notice for whatever could not be checked."""
    sought = []
    too_short = 0
    for sample, text in zip(samples, texts, strict=True):
        length = len(overlap.letters(text))
        # "What colour is the car?" is in any corpus, and says nothing about one picture.
        sought.append("" if sample.pictures and length < overlap.PIECE else text)
        if length < overlap.SHORTEST and not sample.pictures:
            too_short += 1
    pictures = _PictureSearch(samples)
    evidence: list[dict[str, Evidence]] = [{} for _ in samples]

    def passages() -> Iterator[Passage]:
        """The corpus is read once, so its pictures are compared on the way."""
        for file in files:
            for part in read_corpus(file, bool(pictures.owners), found):
                if isinstance(part, Passage):
                    yield part
                    continue
                for item, distance in pictures.near(part):
                    evidence[item].setdefault("picture", Evidence(place=part.name, bits_apart=distance))

    for match in overlap.Searcher(sought, seed).search(passages()):
        evidence[match.item][match.test] = Evidence(place=match.place, passage=match.passage)
    if too_short:
        found.append(notices.TOO_SHORT(count=too_short))
    if pictures.owners and not pictures.compared:
        found.append(notices.CORPUS_HAS_NO_PICTURES())
    if pictures.unreadable:
        found.append(notices.PICTURES_UNREAD(count=pictures.unreadable))
    return evidence


class _PictureSearch:
    def __init__(self, samples: Sequence[Sample]) -> None:
        self.compared = self.unreadable = 0
        by_digest = defaultdict(list)
        for index, sample in enumerate(samples):
            for picture in sample.pictures:
                by_digest[picture.digest].append(index)
        self.owners: list[list[int]] = []
        """For each hash, the items that have its picture."""
        hashes = []
        distinct = {picture.digest: picture for sample in samples for picture in sample.pictures}
        for digest, picture in distinct.items():
            if (bits := self._hash(picture)) is not None:
                self.owners.append(by_digest[digest])
                hashes.append(bits)
        self._hashes = np.array(hashes)

    def near(self, picture: Picture) -> Iterator[tuple[int, int]]:
        """Each item that has nearly this picture, and by how many bits their hashes differ."""
        if (bits := self._hash(picture)) is not None:
            self.compared += 1
            distances = np.count_nonzero(self._hashes != bits, axis=1)
            for at in np.flatnonzero(distances <= NEAR):
                for item in self.owners[at]:
                    yield item, int(distances[at])

    def _hash(self, picture: Picture) -> np.ndarray | None:
        try:
            return perceptual_hash(picture)
        except ItemError:
            self.unreadable += 1
            return None


def _min_k(model: str, texts: Sequence[str], options: ModelOptions) -> list[float | None]:
    """The mean log-probability of a text's least likely fifth of tokens (Shi et al. 2024)."""
    with open_model(model, options) as backend:
        window = min(backend.info.context, 2048)
        requests = [
            Request("rolling", (Message("user", text),), window=window, stride=window, per_token=True) for text in texts
        ]
        if reason := backend.cannot(requests[0]):
            raise VlmevalError("Min-K% Prob cannot be computed: {reason}", reason=reason)
        answers = {request.key: sorted(response.loglikelihoods) for request, response in backend.answer(requests)}
    means: list[float | None] = []
    for request in requests:
        ascending = answers[request.key]
        lowest = ascending[: max(1, int(_LEAST_LIKELY * len(ascending)))]
        means.append(sum(lowest) / len(lowest) if lowest else None)
    return means


def _scored_run(run: Path, name: str, samples: Sequence[Sample]) -> Scored:
    folder = RunFolder.open(run)
    if name not in folder.manifest().tasks:
        raise VlmevalError(
            "{run} has no task {name}. It has {tasks}.", run=run, name=name, tasks=", ".join(folder.manifest().tasks)
        )
    try:
        scored = score_task(folder, name)
    except Unscorable as error:
        raise VlmevalError("{name} in {run} cannot be scored. {error}", name=name, run=run, error=error) from error
    if not scored.scorer.metrics:
        raise VlmevalError("{name} in {run} has no score to split. Leave out --run.", name=name, run=run)
    prompts = {sample.id: sample.prompt for sample in samples}
    if any(prompts.get(sample.id) != sample.prompt for sample in scored.samples):
        raise VlmevalError(
            "{run} holds other {name} items than these. Use the same data and options.", run=run, name=name
        )
    return scored.without(unanswered(scored))


def _split_score(scored: Scored, items: Sequence[CheckedItem]) -> dict[str, PartScore]:
    flagged = {item.id for item in items if item.flagged}
    parts = {
        "all": list(scored.everything),
        "clean": [index for index, sample in enumerate(scored.samples) if sample.id not in flagged],
        "flagged": [index for index, sample in enumerate(scored.samples) if sample.id in flagged],
    }
    metric = scored.scorer.metrics[0]
    return {
        part: PartScore(n=len(members), estimate=estimate(metric, tally(scored, members)) if members else None)
        for part, members in parts.items()
    }
