"""Compare runs item by item. Each later run is set against the first."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import NormalDist
from typing import Any

from vlmeval.errors import VlmevalError, refuse_all, suggestion
from vlmeval.runs import summary
from vlmeval.runs.folder import RunFolder, differences
from vlmeval.runs.scored import Scored, Unscorable, score_task
from vlmeval.scoring.likelihood import best
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import difference, holm

Entry = dict[str, Any]
SAME = "no detectable difference"
_ALSO = ("acc_norm", "gold_prob")  # These move sooner than accuracy on a small model.


@dataclass(frozen=True)
class Run:
    label: str
    folder: RunFolder
    model: Entry
    tasks: dict[str, Scored]
    notes: list[str]


def open_runs(paths: Sequence[Path], only: Collection[str] = ()) -> list[Run]:
    folders = [RunFolder.open(path) for path in paths]
    manifests = [folder.manifest() for folder in folders]
    names = [manifest["model"]["name"] for manifest in manifests]
    options = (
        names,
        [folder.path.resolve().name for folder in folders],
        [f"{n} #{at}" for at, n in enumerate(names, 1)],
    )
    labels = next(labels for labels in options if len(set(labels)) == len(labels))
    runs = []
    for label, folder, manifest in zip(labels, folders, manifests, strict=True):
        run = Run(label, folder, manifest["model"], {}, [])
        for name in [name for name in manifest["tasks"] if name in only or not only]:
            try:
                scored = score_task(folder, name)
                if all(response.error for response in scored.responses):
                    raise Unscorable("Every item failed.")
                run.tasks[name] = scored
            except Unscorable as error:
                run.notes.append(f"{name} is left out for {label}. {error}")
        runs.append(run)
    return runs


def protocol_notes(runs: Sequence[Run], allow_different: bool) -> list[str]:
    """Refuse runs whose signatures differ, or describe the override."""
    unlike = []
    for name in dict.fromkeys(name for run in runs for name in run.tasks):
        first, *others = [run for run in runs if name in run.tasks]
        for other in others:
            if changes := differences(first.tasks[name].header["protocol"], other.tasks[name].header["protocol"]):
                unlike.append(f"{name} was run differently for {first.label} and {other.label} ({changes}).")
    if not allow_different:
        refuse_all([f"{problem} Run them alike, or pass --allow-different." for problem in unlike])
    return [f"Compared although their signatures differ: {problem}" for problem in unlike]


def compare(
    paths: Sequence[Path], metric: str | None = None, allow_different: bool = False, only: Collection[str] = ()
) -> Entry:
    if len(paths) < 2:
        raise VlmevalError("Name at least two run folders to compare.")
    runs = open_runs(paths, only)
    notes = protocol_notes(runs, allow_different) + [note for run in runs for note in run.notes]
    known = {m.name for run in runs for scored in run.tasks.values() for m in scored.scorer.metrics}
    if metric and metric not in known:
        raise VlmevalError(f"No task of these runs has the metric {metric}.{suggestion(metric, known)}")
    tasks = {name: _task(name, runs, metric, notes) for name in dict.fromkeys(n for run in runs for n in run.tasks)}
    if len(runs) == 2 and not any(task["pairs"] for task in tasks.values()):
        held = " ".join(f"{run.label} has {', '.join(run.tasks) or 'none'}." for run in runs)
        raise VlmevalError(" ".join([f"The runs have no items in common. {held}", *notes]))
    _give_verdicts([row for task in tasks.values() for pair in task["pairs"] for row in pair["rows"]])
    described = [{"label": run.label, "folder": str(run.folder.path), "model": run.model} for run in runs]
    return {"runs": described, "steps": training_steps([run.model for run in runs]), "notes": notes, "tasks": tasks}


def _task(name: str, runs: Sequence[Run], wanted: str | None, notes: list[str]) -> Entry:
    having = [run for run in runs if name in run.tasks]
    metrics = _metrics(name, having, wanted)
    scores: list[Entry | None] = []
    for run in runs:
        if (scored := run.tasks.get(name)) is None:
            scores.append(None)
            continue
        figure = summary.figure(metrics[0], summary.tallies([scored], range(len(scored.samples)))[0])
        scores.append(figure | {"n": len(scored.samples), "partial": bool(scored.header["partial"])})
        if failed := sum(bool(response.error) for response in scored.responses):
            notes.append(f"{failed} items of {name} failed for {run.label}, and count as wrong.")
        if changes := differences(having[0].tasks[name].header["settings"], scored.header["settings"]):
            notes.append(f"{name}: {having[0].label} and {run.label} also differ in their settings ({changes}).")
    pairs = [pair for run in having[1:] if (pair := _pair(name, having[0], run, metrics))]
    judged = any("judge" in run.tasks[name].header["protocol"] for run in having)
    return {"metric": metrics[0].name, "model_judged": judged, "scores": scores, "pairs": pairs}


def _metrics(name: str, runs: Sequence[Run], wanted: str | None) -> list[Metric]:
    common = set.intersection(*({metric.name for metric in run.tasks[name].scorer.metrics} for run in runs))
    metrics = [metric for metric in runs[0].tasks[name].scorer.metrics if metric.name in common]
    if not metrics:
        raise VlmevalError(
            f"The runs scored {name} by different metrics. Run it again with one --metric; no model work is lost."
        )
    if wanted not in common:
        return [metric for at, metric in enumerate(metrics) if at == 0 or metric.name in _ALSO]
    tokenizers = {run.model.get("hashes", {}).get("tokenizer") for run in runs}
    if "bits_per_byte" in common and wanted != "bits_per_byte" and len(tokenizers) > 1:
        raise VlmevalError(f"The models' tokenizers differ, so {name} can be compared only as bits_per_byte.")
    return [metric for metric in metrics if metric.name == wanted]


def aligned(first: Scored, second: Scored) -> tuple[Scored, Scored]:
    """The items that both have, in one order."""
    at = {(sample.id, sample.answers): index for index, sample in enumerate(second.samples)}
    pairs = [(index, at[s.id, s.answers]) for index, s in enumerate(first.samples) if (s.id, s.answers) in at]

    def only(scored: Scored, side: int) -> Scored:
        parts = (scored.samples, scored.responses, scored.scores)
        samples, responses, scores = ([part[pair[side]] for pair in pairs] for part in parts)
        return replace(scored, samples=samples, responses=responses, scores=scores)  # type: ignore[arg-type]

    return only(first, 0), only(second, 1)


def _pair(name: str, base: Run, other: Run, metrics: Sequence[Metric]) -> Entry | None:
    before, after = aligned(base.tasks[name], other.tasks[name])
    if not before.samples:
        return None
    if all(score.counts.get("acc") == score.counts.get("acc_norm") for score in before.scores + after.scores):
        metrics = [metrics[0], *(metric for metric in metrics[1:] if metric.name != "acc_norm")]
    rows = [_row(metric, before, after, range(len(before.samples)), "", "") for metric in metrics]
    for axis, categories in summary.by_category(before.samples).items():
        rows += [_row(metrics[0], before, after, members, axis, category) for category, members in categories.items()]
    return {"base": base.label, "run": other.label, "rows": rows, "flips": list(_flips(before, after))}


def _row(metric: Metric, before: Scored, after: Scored, members: Sequence[int], axis: str, category: str) -> Entry:
    tallies = summary.tallies([before, after], members)
    figures = dict(zip(("before", "after"), (summary.figure(metric, tally) for tally in tallies), strict=True))
    place = {"axis": axis, "category": category, "metric": metric.name, "n": len(members)}
    return place | figures | {"difference": summary.finite(asdict(difference(metric, tallies[0], tallies[1])))}


def _give_verdicts(rows: Sequence[Entry]) -> None:
    """Tasks and categories each get half of the 5%, so that a hundred subjects do not drown the tasks' own tests."""
    tested = [row for row in rows if row["difference"]["p"] is not None]
    families = [family for whole in (True, False) if (family := [row for row in tested if (not row["axis"]) == whole])]
    for row in rows:
        row["corrected_p"], row["verdict"] = None, "not measured"
    for family in families:
        # The stricter threshold needs a larger gap: 0.84 standard errors beyond it give 80% power.
        widening = (NormalDist().inv_cdf(1 - 0.025 / len(family) / len(families)) + 0.84) / (1.96 + 0.84)
        for row, p in zip(family, holm([row["difference"]["p"] for row in family]), strict=True):
            row["corrected_p"] = min(1.0, p * len(families))
            if gap := row["difference"]["detectable"]:
                row["difference"]["detectable"] = min(gap * widening, 1 if row["after"].get("percent") else math.inf)
            rose, direction = row["difference"]["value"] > 0, row["after"]["higher_is_better"]
            moved = ("higher" if rose else "lower") if direction is None else "better" if rose == direction else "worse"
            row["verdict"] = moved if row["corrected_p"] < 0.05 else SAME


def _flips(before: Scored, after: Scored) -> Iterator[Entry]:
    for index, (old, new) in enumerate(zip(summary.marks(before), summary.marks(after), strict=True)):
        if old is not None and new is not None and not math.isclose(old, new):
            sample, answers = before.samples[index], []
            for response in (before.responses[index], after.responses[index]):
                ranked = response.loglikelihoods
                answers.append(response.error or (sample.choices[best(ranked)] if ranked else response.text))
            yield {
                "id": sample.id,
                "change": "fixed" if new > old else "broken",
                "question": sample.prompt + sample.lead_in,
                "references": list(dict.fromkeys(sample.answers)),
                "before": answers[0],
                "after": answers[1],
                "pictures": [picture.digest for picture in sample.pictures],
            }


def training_steps(models: Sequence[Entry]) -> list[int] | None:
    """From resume files, or else from the one number that differs among the checkpoints' paths."""
    detected = [model.get("detected", {}) for model in models]
    if len({found.get("epoch") for found in detected}) == 1:  # MiniMind counts steps within an epoch.
        steps = [found.get("step") for found in detected]
        if None not in steps and len(set(steps)) == len(steps):
            return steps
    return _steps_in([model.get("source", "") for model in models])


def in_training_order(sources: Sequence[str]) -> list[str]:
    """A shell lists step1000 before step200."""
    steps = _steps_in(sources)
    return [source for _, source in sorted(zip(steps, sources, strict=True))] if steps else list(sources)


def _steps_in(sources: Sequence[str]) -> list[int] | None:
    if len({re.sub(r"\d+", "0", source) for source in sources}) > 1:
        return None
    # A number counts if it is called a step, or is too long to be a version and is not MiniMind's width.
    numbers = [re.findall(r"(?i)((?:step|checkpoint|ckpt|iter)[a-z]*[-_=]?)?(\d+)", source) for source in sources]
    varying = [place for place in zip(*numbers, strict=True) if len(set(place)) > 1]
    if len(varying) != 1:
        return None
    steps, named = [int(digits) for _, digits in varying[0]], varying[0][0][0]
    return steps if named or (max(steps) >= 100 and not set(steps) <= {512, 640, 768, 1024}) else None
