"""Lay out a task's work for one model: its jobs, and the signature that says what its scores may be compared with."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from vlmeval import catalog, notices
from vlmeval.data.predictions import Predictions
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.models.backend import ModelInfo
from vlmeval.notices import Notice
from vlmeval.options import SAMPLING_TEMPERATURE, AskOptions, signed_options
from vlmeval.options.scopes import RETRIEVED
from vlmeval.records import Request, Response, Sample, as_read_back, content_hash, dumps, text_hash
from vlmeval.runs.jobs import Job, JobBuilder
from vlmeval.runs.selection import Selection
from vlmeval.runs.training_loss import training_loss
from vlmeval.scoring import judging
from vlmeval.scoring.matching import label_sets
from vlmeval.scoring.metrics import Scorer, is_as_named
from vlmeval.scoring.retrieval import BLOCK
from vlmeval.store.folder import Item
from vlmeval.store.format import FORMAT, Decoding, ItemKeys, Sampling, Signature, TaskHeader, plain_version
from vlmeval.task import FileTask, Task

_ROOM_TO_THINK = 1024  # Tokens, beyond the task's limit on a reply.
_OF_CONVERSATIONS = ("loss", "preference", "retrieve")


@dataclass(frozen=True)
class Plan:
    header: TaskHeader
    items: list[Item]
    jobs: dict[str, Job]
    scorer: Scorer

    @property
    def name(self) -> str:
        return self.header.name


def plan(selection: Selection, model: ModelInfo, options: AskOptions, reviewers: Mapping[str, ModelInfo]) -> Plan:
    chat = _uses_chat(selection, model, options)
    common = _common_request(selection, chat, model, options)
    builder = JobBuilder(selection, options, reviewers)
    items = [builder.add(sample, common) for sample in selection.samples]

    workers = {job.worker for job in builder.jobs.values()}
    used = {role: _reviewer(info) for role, info in reviewers.items() if role in workers}
    signature = Signature(
        version=plain_version(selection.task.version),
        data=data_hash(selection.samples),
        split=selection.split,
        prompt=content_hash(builder.prompt_hashes, 8),
        shots=int(selection.shots),
        chat=chat,
        thinking=None if common.thinking is None else bool(common.thinking),
        method=selection.method,
        block=len(selection.samples[0].extra[BLOCK]) if RETRIEVED.include(selection) else None,
        window=common.window or None,
        stride=common.stride or None,
        decoding=_decoding(common, options, model),
        request=as_read_back(model.request) or None,
        samples=_sampling(common, options),
        judge=used.get("judge"),
        verifier=used.get("verifier"),
        limit=selection.limit,
        options=signed_options(options, selection),
    )

    notes = list(selection.notes)
    if isinstance(selection.task, FileTask) and selection.task.path:
        notes += training_loss(selection.task.path, model.training_files)
    if signature.judge:
        notes += judging.warnings(reviewers["judge"].name, [model.name])
    settings = dict(model.settings)
    if chat:
        settings["template"] = model.template
    return Plan(_header(selection, signature, settings, notes), items, builder.jobs, selection.task.scorer)


def _reviewer(info: ModelInfo) -> str:
    return f"{info.name}@{info.identity[:8]}{info.settings.get('request', '')}"


def plan_predictions(selection: Selection, predictions: Predictions) -> tuple[Plan, dict[str, Response]]:
    """For replies made elsewhere, with their responses. Their prompt and decoding are unknown."""
    builder = JobBuilder(selection, AskOptions(), {})
    drawn = len(next(iter(predictions.by_id.values())))
    items = []
    responses: dict[str, Response] = {}
    saying = functools.cache(lambda text: Response(text=text))  # Of short replies, few differ.
    for sample in selection.samples:
        keys = tuple(content_hash([sample.id, draw], 24) for draw in range(drawn))
        if sample.id in predictions.by_id:
            given = list(map(saying, predictions.by_id[sample.id]))
        else:
            given = [Response(error=tr("It has no prediction."))] * drawn
        responses.update(zip(keys, given, strict=True))
        reviews = builder.add_reviews(sample, keys)
        item_keys = ItemKeys(key=keys[0], sampled=keys if drawn > 1 else (), reviews=reviews)
        items.append(Item(sample, item_keys, dumps(sample)))

    signature = Signature(
        version=plain_version(selection.task.version),
        data=_hash_of_written(item.sample_json for item in items),
        split=selection.split,
        method="predictions",
        limit=selection.limit,
    )
    notes = [*selection.notes, *predictions.notes]
    if missing := [sample.id for sample in selection.samples if sample.id not in predictions.by_id]:
        notes.append(notices.PREDICTIONS_MISSING(count=len(missing), total=len(items), ids=notices.first_of(missing)))
    header = _header(selection, signature, {}, notes)
    return Plan(header, items, builder.jobs, selection.task.scorer), responses


def _header(
    selection: Selection, signature: Signature, settings: dict[str, Any], notes: Sequence[Notice]
) -> TaskHeader:
    """A program's task may be loosely typed, with None for "" or 1e3 for a size. Its header is not."""
    task = selection.task
    scorer_from = _scorer_from(task)
    return TaskHeader(
        format=FORMAT,
        name=task.name,
        summary=str(task.summary or ""),
        citation=str(task.citation or ""),
        file=task.file,
        from_yaml=task.from_yaml,
        scorer=task.scorer.name if scorer_from == "name" else None,
        scorer_options=dict(task.scorer.options) if scorer_from == "name" else {},
        scorer_from=scorer_from,
        ranked_replies=selection.method != task.method,
        judged=bool(task.judged),
        size=int(task.size) if task.size else None,
        subtask_axis=task.subtask_axis or "",
        subtask_prefix=task.part_of or task.name,
        protocol=signature,
        settings=settings,
        prompt_options=selection.prompt_options,
        partial_reasons=selection.partial,
        notices=list(notes),
        columns=dict(task.columns) if isinstance(task, FileTask) else {},
        hide_items=bool(task.hide_items),
        label_sets=label_sets(selection.everything()) if selection.limit and _may_be_matched(task) else None,
    )


def _may_be_matched(task: Task) -> bool:
    return bool(task.file) and (task.method == "generate" or task.scorer.asks_for_reply)


def _scorer_from(task: Task) -> Literal["name", "pack", "program"]:
    if is_as_named(task.scorer):
        return "name"
    installed = catalog.registered().get(task.name)
    return "pack" if isinstance(installed, Task) and installed.scorer is task.scorer else "program"


def data_hash(samples: Sequence[Sample]) -> str:
    return _hash_of_written(map(dumps, samples))


def _hash_of_written(samples: Iterable[str]) -> str:
    return content_hash(list(map(text_hash, samples)), 8)


def _uses_chat(selection: Selection, model: ModelInfo, options: AskOptions) -> bool:
    if not selection.task.use_chat:
        return False
    if options.chat is not None:
        return bool(options.chat)
    if selection.method in _OF_CONVERSATIONS:  # A trainer applies the template to a base model too.
        return bool(model.template)
    return model.chat


def _common_request(selection: Selection, chat: bool, model: ModelInfo, options: AskOptions) -> Request:
    """What all of a task's requests share. It has no messages yet."""
    task = selection.task
    if selection.method == "generate":
        thinking = options.thinking if task.use_chat and (chat or options.thinking) else None
        usual_limit = task.max_new_tokens + _ROOM_TO_THINK if thinking else task.max_new_tokens
        return Request(
            "generate",
            (),
            chat,
            max_new_tokens=options.max_new_tokens or usual_limit,
            stops=task.stops,
            temperature=task.temperature,
            thinking=thinking,
        )
    # A given answer must follow a closed think block, so only --no-thinking has a bearing on it.
    thinking = False if chat and options.thinking is False else None
    if selection.method == "rank":
        return Request("loglikelihood", (), chat, as_reply=task.as_reply, thinking=thinking)
    if selection.method in _OF_CONVERSATIONS:
        return Request("loss", (), chat, thinking=thinking)
    window = options.window or min(task.window or model.window or model.context, model.context)
    if options.stride and options.stride > window:
        raise VlmevalError(
            "--stride {stride} is more than the window of {window}, which would skip tokens.",
            stride=options.stride,
            window=window,
        )
    return Request(
        "rolling", (), window=window, stride=options.stride or window, with_end=selection.method == "text_loss"
    )


def _decoding(common: Request, options: AskOptions, model: ModelInfo) -> Decoding | None:
    if common.kind != "generate":
        return None
    return Decoding(
        max_new_tokens=int(common.max_new_tokens),
        temperature=float(common.temperature or 0) if model.greedy else None,
        seed=options.seed if common.temperature else None,
        stops=content_hash(common.stops, 4) if common.stops else "",
    )


def _sampling(common: Request, options: AskOptions) -> Sampling | None:
    if common.kind != "generate" or not options.samples:
        return None
    temperature = float(options.temperature or SAMPLING_TEMPERATURE)
    return Sampling(count=options.samples, temperature=temperature, seed=options.seed)
