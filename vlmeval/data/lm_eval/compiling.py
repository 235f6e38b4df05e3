"""Compile a task or group YAML to a `Task`. A key that is not understood is refused, never ignored."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from vlmeval.data.lm_eval import rows
from vlmeval.data.lm_eval.config import (
    Config,
    Function,
    as_list,
    check_types,
    index_folder,
    only_keys,
    read_config,
    with_includes,
)
from vlmeval.errors import VlmevalError, first_line, suggestion
from vlmeval.languages import enumerated
from vlmeval.options import FileOptions
from vlmeval.records import Response, Sample
from vlmeval.scoring import filters
from vlmeval.scoring.metrics import Score, Scorer
from vlmeval.scoring.registry import scorer
from vlmeval.task import Shots, Source, Task

_TASK_KEYS = (
    *("task", "task_alias", "tag", "metadata", "unsafe_code", "output_type", "dataset_path", "dataset_name"),
    *("dataset_kwargs", "training_split", "validation_split", "test_split", "fewshot_split", "fewshot_config"),
    *("num_fewshot", "process_docs", "description", "doc_to_text", "doc_to_target", "doc_to_choice", "doc_to_image"),
    *("target_delimiter", "fewshot_delimiter", "gen_prefix", "generation_kwargs", "repeats", "filter_list"),
    *("metric_list", "process_results"),
    *("should_decontaminate", "doc_to_decontamination_query"),  # lm-eval never acts on these two either.
)
_GROUP_KEYS = ("group", "group_alias", "task", "aggregate_metric_list", "metadata")


class _Kind(NamedTuple):
    """What one of lm-eval's output types is in our terms."""

    method: Literal["rank", "perplexity", "generate"]
    scorer: str
    """Empty where it is made from the YAML's filters."""
    metrics: tuple[str, ...]


_KINDS = {
    "multiple_choice": _Kind("rank", "acc_norm", ("acc", "acc_norm")),
    "loglikelihood": _Kind("rank", "last_word", ("acc", "perplexity")),
    "loglikelihood_rolling": _Kind("perplexity", "perplexity", ("word_perplexity", "byte_perplexity", "bits_per_byte")),
    "generate_until": _Kind("generate", "", ("exact_match",)),
}


def yaml_tasks(path: Path, options: FileOptions) -> list[Task]:
    config = read_config(path)
    try:
        if "group" not in config:
            return [_task(config, path.parent, options)]
        index = functools.cache(lambda: index_folder(path.parent))
        members = [_task(member, path.parent, options) for member in _members(config, index, path.parent, ())]
        return [_joined(config, members)] if config.get("aggregate_metric_list") else members
    except VlmevalError as error:
        raise VlmevalError("{name}: {text}", name=path, text=error) from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise VlmevalError(
            "{path}: a value is not of the form that lm-eval takes ({error}).", path=path, error=first_line(error)
        ) from error


def _members(
    group: Config, index: Callable[[], dict[str, list[Config]]], folder: Path, outer: tuple[str, ...]
) -> Iterator[Config]:
    only_keys(group, _GROUP_KEYS)
    if group["group"] in outer:
        raise VlmevalError("The group {group} contains itself.", group=group["group"])
    if outer and not _by_size(group):
        raise VlmevalError("weight_by_size: false is supported in the outermost group only.")
    for entry in as_list(group.get("task")):
        given = with_includes(entry, folder) if isinstance(entry, dict) else {"task": entry}
        for config in _definitions(given, index, folder):
            if "group" in config:
                yield from _members(config, index, folder, (*outer, group["group"]))
            else:
                yield config


def _definitions(entry: Config, index: Callable[[], dict[str, list[Config]]], folder: Path) -> list[Config]:
    """A group's entry defines a member in full, or names a task, group or tag and may override some of its keys."""
    if "group" in entry or "dataset_path" in entry:
        return [entry]
    name = entry["task"]
    if name not in index():
        raise VlmevalError(
            "No YAML in or below {folder} defines {name}.{hint}",
            folder=folder,
            name=name,
            hint=suggestion(name, index()),
        )
    overrides = {key: value for key, value in entry.items() if key != "task"}
    return [found | overrides for found in index()[name]]


def _by_size(group: Config) -> bool:
    entries = as_list(group.get("aggregate_metric_list"))
    for entry in entries:
        only_keys(entry, ("metric", "aggregation", "weight_by_size", "filter_list"), "aggregate_metric_list.")
    weights = {bool(entry.get("weight_by_size", True)) for entry in entries}
    if len(weights) > 1 or any(entry.get("aggregation", "mean") != "mean" for entry in entries):
        raise VlmevalError("A group's metrics must all be means, with the same weight_by_size.")
    return False not in weights


def _joined(group: Config, members: list[Task]) -> Task:
    """One task, whose subjects are the group's members."""
    name = group["group"]
    first = members[0]

    def protocol(task: Task) -> tuple[Any, ...]:
        shots = task.shots and (task.shots.draw, task.shots.default, task.shots.delimiter)
        scoring = (task.scorer.name, task.scorer.options)
        return task.method, scoring, task.delimiter, task.max_new_tokens, task.stops, task.temperature, shots

    if odd := [task.name for task in members if protocol(task) != protocol(first) or not task.scorer.name]:
        raise VlmevalError(
            "{task} is asked or scored unlike {first}. Remove aggregate_metric_list to run them apart.",
            task=odd[0],
            first=first.name,
        )

    items = _subjects(name, [(task.name, task.sources, task.samples) for task in members])
    examples = _subjects(name, [(task.name, task.shots.sources, task.shots.samples) for task in members if task.shots])
    return replace(
        first,
        name=name,
        summary="An lm-eval group",
        **items,
        scorer=first.scorer if _by_size(group) else filters.unweighted(first.scorer),
        shots=first.shots and replace(first.shots, **examples),
        subtask_axis="subject",
    )


def _subjects(group: str, members: list[tuple[str, tuple[Source, ...], Any]]) -> dict[str, Any]:
    """The `sources` and `samples` of a group, from each member's name, sources and samples."""

    def samples(*tables: Any) -> Iterator[Sample]:
        remaining = iter(tables)  # Each member takes as many as it has sources.
        for member, sources, make in members:
            subject = member.removeprefix(f"{group}_")
            for sample in make(*(next(remaining) for _ in sources)):
                yield replace(sample, id=f"{subject}/{sample.id}", categories={"subject": subject})

    return {"sources": tuple(source for _, sources, _ in members for source in sources), "samples": samples}


def _task(config: Config, folder: Path, options: FileOptions) -> Task:
    only_keys(config, _TASK_KEYS)
    check_types(config)
    config = {key: value for key, value in config.items() if value is not None}  # A null only unsets an included key.
    kind = config.get("output_type", "generate_until")
    split = config.get("test_split") or config.get("validation_split", "")
    needed = {key: config.get(key) for key in ("task", "dataset_path", "doc_to_target")} | {"test_split": split}
    for key, value in needed.items():
        if value in (None, ""):
            raise VlmevalError("The key {key} is missing.", key=key)
    if kind not in _KINDS:
        raise VlmevalError("output_type {kind} is not supported.{hint}", kind=kind, hint=suggestion(kind, _KINDS))
    if config.get("unsafe_code"):
        raise VlmevalError("unsafe_code would run the model's code outside our sandbox. Use one of `vlmeval tasks`.")
    for function in [value for value in config.values() if isinstance(value, Function)]:
        function.load(options.trust_remote_code)  # Refused now, before any download.
    decoding = {key: value for key, value in config.get("generation_kwargs", {}).items() if value is not None}
    only_keys(decoding, ("until", "max_gen_toks", "do_sample", "temperature"), "generation_kwargs.")
    sampling = decoding.get("do_sample", bool(decoding.get("temperature")))
    if config.get("repeats", 1) != 1:
        raise VlmevalError("repeats above 1 is not supported. Use --samples N, which reports the majority vote.")
    sources = rows.source_of(config, split, folder)
    until = decoding.get("until", config.get("fewshot_delimiter", "\n\n"))
    return Task(
        str(config["task"]),
        "An lm-eval task",
        sources,
        _maker(config, split, folder, options),
        _scorer(config, kind, options),
        method=_KINDS[kind].method,
        version=int(float((config.get("metadata") or {}).get("version", 1))),
        max_new_tokens=int(float(decoding.get("max_gen_toks", 256))),
        stops=tuple(as_list(until)) if kind == "generate_until" else (),
        temperature=float(decoding.get("temperature", 1.0)) if sampling else 0.0,
        shots=_shots(config, folder, options) if kind != "loglikelihood_rolling" else None,
        use_chat=kind in ("multiple_choice", "generate_until"),
        delimiter="" if kind == "loglikelihood" else config.get("target_delimiter", " "),
        from_yaml=True,
    )


def _maker(config: Config, split: str, folder: Path, options: FileOptions) -> Callable[..., Iterator[Sample]]:
    def make(table: list[rows.Row] | None = None) -> Iterator[Sample]:
        return rows.samples(config, rows.file_rows(config, split, folder) if table is None else table, folder, options)

    return make


def _shots(config: Config, folder: Path, options: FileOptions) -> Shots | None:
    fewshot = config.get("fewshot_config") or {}
    only_keys(fewshot, ("sampler", "samples"), "fewshot_config.")
    if fewshot.get("sampler", "default") not in ("default", "first_n"):
        raise VlmevalError(
            "fewshot_config.sampler {sampler} is not supported; default and first_n are.", sampler=fewshot["sampler"]
        )
    if config.get("num_fewshot") == 0:
        return None
    own_rows = config.get("fewshot_split") == config.get("test_split")  # lm-eval's test, also true if both are unset.
    draw: Any = "first" if fewshot.get("sampler") == "first_n" else "random"
    if own_rows:
        draw += "-spare"
    shots = Shots((), draw, config.get("num_fewshot") or 0, config.get("fewshot_delimiter", "\n\n"))
    given = fewshot.get("samples")
    if given and not config.get("fewshot_split"):
        listed = given.load(options.trust_remote_code)() if isinstance(given, Function) else given
        return replace(shots, samples=lambda: rows.samples(config | {"process_docs": None}, listed, folder, options))
    split = next(filter(None, (config.get(f"{name}_split") for name in ("fewshot", "training", "validation", "test"))))
    return replace(shots, sources=rows.source_of(config, split, folder), samples=_maker(config, split, folder, options))


def _scorer(config: Config, kind: str, options: FileOptions) -> Scorer:
    supported = _KINDS[kind].metrics
    entries = as_list(config.get("metric_list")) or [{"metric": name} for name in supported]
    custom = config.get("process_results") and kind != "loglikelihood_rolling"
    for entry in entries:
        only_keys(entry, ("metric", "aggregation", "higher_is_better", *filters.MATCH_OPTIONS), "metric_list.")
        if not custom and entry["metric"] not in supported:
            name = entry["metric"].name if isinstance(entry["metric"], Function) else entry["metric"]
            raise VlmevalError("The metric {name} is not supported for {kind}.", name=name, kind=kind)
        usual = "mean" if custom else filters.AGGREGATIONS.get(entry["metric"], "mean")
        if entry.get("aggregation", usual) != usual:
            raise VlmevalError("The aggregation of {metric} must be {usual}.", metric=entry["metric"], usual=usual)
    pipelines = _pipelines(config, kind)
    if custom:
        return _custom_scorer(config["process_results"].load(options.trust_remote_code), entries, pipelines)
    if kind == "generate_until":
        return filters.exact_match(pipelines, {k: v for k, v in entries[0].items() if k in filters.MATCH_OPTIONS})
    acc_alone = kind == "multiple_choice" and [entry["metric"] for entry in entries] == ["acc"]
    return scorer("acc" if acc_alone else _KINDS[kind].scorer)


def _pipelines(config: Config, kind: str) -> list[Config]:
    pipelines = as_list(config.get("filter_list")) or [{"name": "none", "filter": []}]
    if config.get("filter_list") and kind != "generate_until":
        raise VlmevalError("filter_list is supported for generate_until only.")
    for pipeline in pipelines:
        only_keys(pipeline, ("name", "filter"), "filter_list.")
        for step in pipeline["filter"]:
            if step["function"] not in filters.STEP_OPTIONS:
                raise VlmevalError(
                    "The filter {name} is not supported; {known} are.",
                    name=step["function"],
                    known=enumerated(filters.STEP_OPTIONS),
                )
            only_keys(step, ("function", *filters.STEP_OPTIONS[step["function"]]), "filter.")
    return pipelines


def _custom_scorer(process: Callable[..., Any], entries: list[Config], pipelines: list[Config]) -> Scorer:
    pairs = [(entry, pipeline) for pipeline in pipelines for entry in entries]

    def score(sample: Sample, response: Response) -> Score:
        counts = {}
        for entry, pipeline in pairs:
            results: list[Any] = list(zip(response.loglikelihoods, response.greedy, strict=True))
            if not results:
                results = [filters.apply(pipeline, response.reply)]
            value = 0.0 if response.error else float(process(sample.extra["row"], results)[entry["metric"]])
            counts[filters.metric_name(entry["metric"], pipeline)] = value
        return Score(counts, response.reply)

    metrics = tuple(
        filters.pipeline_metric(
            entry["metric"], pipeline, kind="number", higher_is_better=entry.get("higher_is_better", True)
        )
        for entry, pipeline in pairs
    )
    return Scorer(score, metrics)
