"""Lay out a task's work for one model: its jobs, and the protocol that says what its scores may be compared with."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from vlmeval import notices
from vlmeval.data.pictures import BLANK
from vlmeval.data.predictions import Predictions
from vlmeval.errors import VlmevalError
from vlmeval.models.backend import ModelInfo
from vlmeval.notices import Notice
from vlmeval.options import AskOptions
from vlmeval.records import Message, Request, Response, Sample, content_hash
from vlmeval.runs import posing
from vlmeval.runs.selection import Selection
from vlmeval.scoring import judging

TEMPERATURE = 0.8


@dataclass(frozen=True)
class Job:
    """A request for the model, the judge, the verifier or the sandbox. It may be made from earlier responses."""

    worker: str
    make: Callable[..., Request]
    needs: tuple[str, ...] = ()
    """The keys of the responses that `make` takes."""


@dataclass(frozen=True)
class Item:
    """A sample, and the keys under which the journal holds its responses."""

    sample: Sample
    key: str
    blind: str = ""
    sampled: tuple[str, ...] = ()
    reviews: Mapping[str, str] = field(default_factory=dict)
    """For the key of a reply, the key of its review."""
    spelt: tuple[int, ...] = ()
    """The choice that each continuation spells, if they are not one to one."""


@dataclass(frozen=True)
class Plan:
    header: dict[str, Any]
    items: list[Item]
    jobs: dict[str, Job]

    @property
    def name(self) -> str:
        return str(self.header["name"])


def plan(selection: Selection, model: ModelInfo, options: AskOptions, reviewers: Mapping[str, ModelInfo]) -> Plan:
    task = selection.task
    chat = task.use_chat and (model.chat if options.chat is None else options.chat)
    blank = _blank_request(selection, chat, model, options)
    planner = _Planner(selection, options, blank, reviewers)
    items = [planner.item(sample) for sample in selection.samples]
    protocol = {
        **_data_protocol(selection),
        "prompt": content_hash(planner.prompts, 8),
        "shots": selection.shots,
        "chat": "on" if chat else "off",
        "method": selection.method,
        **_decoding(blank, options),
        **{name: f"{reviewers[name].name}@{reviewers[name].identity[:8]}" for name in planner.reviewers_used},
        "limit": selection.limit or "none",
    }
    notes = list(selection.notes)
    if "context" in model.assumed and blank.window == model.assumed["context"] > 2048:
        notes.append(notices.ASSUMED_WINDOW(window=blank.window))
    if "judge" in planner.reviewers_used:
        notes += judging.cautions(reviewers["judge"].name, [model.name])
    answer_settings = dict(model.settings) | ({"template": model.template} if chat else {})
    return Plan(_header(selection, protocol, answer_settings, notes), items, planner.jobs)


def plan_predictions(selection: Selection, predictions: Predictions) -> tuple[Plan, dict[str, Response]]:
    """For replies made elsewhere, with their responses. Their prompt and decoding are unknown."""
    planner = _Planner(selection, AskOptions(), Request("generate", ()), {})
    items, responses, drawn = [], dict[str, Response](), len(next(iter(predictions.by_id.values())))
    for sample in selection.samples:
        given = [Response(text=reply) for reply in predictions.by_id.get(sample.id, [])]
        keys = [content_hash([sample.id, draw], 24) for draw in range(drawn)]
        responses |= dict(zip(keys, given or [Response(error="It has no prediction.")] * drawn, strict=True))
        items.append(Item(sample, keys[0], sampled=tuple(keys) * (drawn > 1), reviews=planner.review(sample, keys, ())))
    protocol = _data_protocol(selection) | {"method": "predictions", "limit": selection.limit or "none"}
    header = _header(selection, protocol, {}, [*selection.notes, *predictions.notes])
    return Plan(header, items, planner.jobs), responses


def signature(protocol: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in protocol.items())


def _header(
    selection: Selection, protocol: dict[str, Any], answer_settings: dict[str, Any], notes: list[Notice]
) -> dict[str, Any]:
    task = selection.task
    return {
        "name": task.name,
        "summary": task.summary,
        "citation": task.citation,
        "scorer": task.scorer.name,
        "ranked_replies": selection.method != task.method,
        "judged": task.judged,
        "size": task.size,
        "subtask_axis": task.subtask_axis,
        "subtask_prefix": task.part_of or task.name,
        "protocol": protocol,
        "settings": answer_settings,
        "partial": list(map(str, selection.partial)),
        "notes": list(map(str, notes)),
    }


def _data_protocol(selection: Selection) -> dict[str, Any]:
    data = content_hash([content_hash(sample) for sample in selection.samples], 8)
    return {"version": selection.task.version, "data": data, "split": selection.split}


def _blank_request(selection: Selection, chat: bool, model: ModelInfo, options: AskOptions) -> Request:
    """What all of a task's requests have in common."""
    task = selection.task
    if selection.method == "rank":
        return Request("loglikelihood", (), chat, as_reply=task.as_reply)
    if selection.method == "generate":
        return Request(
            "generate",
            (),
            chat,
            max_new_tokens=options.max_new_tokens or task.max_new_tokens,
            stops=task.stops,
            temperature=task.temperature,
        )
    window = options.window or min(task.window or model.context, model.context)
    if options.stride and options.stride > window:
        raise VlmevalError(f"--stride {options.stride} is more than the window of {window}, which would skip tokens.")
    return Request("rolling", (), window=window, stride=options.stride or window)


def _decoding(blank: Request, options: AskOptions) -> dict[str, Any]:
    if blank.kind == "rolling":
        return {"window": blank.window, "stride": blank.stride}
    fields: dict[str, Any] = {"bos": "on"} if options.bos else {}
    if blank.kind == "generate":
        how = f"temperature-{blank.temperature},seed-{options.seed}" if blank.temperature else "greedy"
        fields["decoding"] = f"{how},{blank.max_new_tokens}" + (
            f",stops-{content_hash(blank.stops, 4)}" * bool(blank.stops)
        )
        if options.samples:
            fields["samples"] = (
                f"{options.samples},temperature-{options.temperature or TEMPERATURE},seed-{options.seed}"
            )
    return fields


class _Planner:
    def __init__(
        self, selection: Selection, options: AskOptions, blank: Request, reviewers: Mapping[str, ModelInfo]
    ) -> None:
        self._selection, self._task, self._options = selection, selection.task, options
        self._blank, self._reviewers = blank, reviewers
        self._turns: dict[str, tuple[tuple[Sample, str], ...]] = {}
        self.jobs: dict[str, Job] = {}
        self.prompts: list[str] = []
        self.reviewers_used: dict[str, None] = {}

    def item(self, sample: Sample) -> Item:
        chat, examples = self._blank.chat, self._selection.examples.get(sample.id, ())
        request = replace(self._blank, messages=posing.messages(self._task, sample, examples, chat))
        spelt: tuple[int, ...] = ()
        if request.kind == "loglikelihood":
            texts, spelt = posing.continuations(self._task, sample, chat)
            request = replace(request, continuations=texts)
        if request.temperature:
            request = replace(request, seed=self._seed(sample, -1))
        self.prompts.append(content_hash([request.messages, request.continuations]))
        earlier = self._turns[sample.follows] if sample.follows else ()
        key, blind, sampled = self._ask(request, earlier), "", []
        self._turns[sample.id] = (*earlier, (sample, key))
        if self._options.blind and sample.pictures:
            unseeing = tuple(replace(m, pictures=(BLANK,) * len(m.pictures)) for m in request.messages)
            blind = self._ask(replace(request, messages=unseeing), earlier)
        if request.kind == "generate":
            for draw in range(self._options.samples or 0):
                drawn = replace(
                    request, temperature=self._options.temperature or TEMPERATURE, seed=self._seed(sample, draw)
                )
                sampled.append(self._ask(drawn, earlier))
        reviews = self.review(sample, [key, *filter(None, [blind]), *sampled], earlier)
        if "verifier" in self._reviewers and not reviews:
            reviews = {one: self._review("verifier", sample, one, ()) for one in sampled}
        return Item(sample, key, blind, tuple(sampled), reviews, spelt)

    def review(self, sample: Sample, keys: list[str], earlier: tuple[tuple[Sample, str], ...]) -> dict[str, str]:
        worker = "sandbox" if self._task.program else "judge" if self._task.judged else ""
        if worker == "sandbox" or worker in self._reviewers:
            return {key: self._review(worker, sample, key, earlier) for key in keys}
        return {}

    def _seed(self, sample: Sample, draw: int) -> int:
        """Each item has its own, so that no batch, order or limit changes its draws."""
        return int(content_hash([self._options.seed, sample.id, draw], 7), 16)

    def _ask(self, request: Request, earlier: tuple[tuple[Sample, str], ...]) -> str:
        def make(*replies: Response) -> Request:
            history = []
            for (turn, _), reply in zip(earlier, replies, strict=True):
                ending = "" if request.chat else "\n\n"
                history += [Message("user", turn.prompt, turn.pictures), Message("assistant", reply.reply + ending)]
            return replace(request, messages=(*request.messages[:-1], *history, request.messages[-1]))

        needs = tuple(key for _, key in earlier)
        key = content_hash([request.key, needs], 24) if needs else request.key
        self.jobs[key] = Job("model", make if needs else lambda: request, needs)
        return key

    def _review(self, worker: str, sample: Sample, reply_key: str, earlier: tuple[tuple[Sample, str], ...]) -> str:
        def make(*replies: Response) -> Request:
            if self._task.program and worker == "sandbox":
                return Request("execute", (Message("user", self._task.program(sample, replies[-1].reply)),))
            turns, reviewer = [*(turn for turn, _ in earlier), sample], self._reviewers[worker]
            chat = reviewer.chat and not (worker == "verifier" and reviewer.remote)  # A server scores plain text only.
            ask = judging.grade_request if worker == "judge" else judging.verify_request
            return replace(ask(turns, [reply.reply for reply in replies]), chat=chat)

        if worker != "sandbox":
            self.reviewers_used[worker] = None
        key = content_hash([worker, reply_key, sample.id], 24)
        self.jobs[key] = Job(worker, make, (*(key for _, key in earlier), reply_key))
        return key
