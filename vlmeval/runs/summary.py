"""A scored task as its entry in results.json and its lines in samples/."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from vlmeval.records import Response, Sample
from vlmeval.runs.planning import signature
from vlmeval.runs.scored import Scored
from vlmeval.scoring import cautions
from vlmeval.scoring.likelihood import best
from vlmeval.scoring.metrics import Metric, Score
from vlmeval.scoring.statistics import Tally, count_names, difference, estimate

Entry = dict[str, Any]


def failed_entry(header: Entry, items: int, reason: str) -> Entry:
    counts = {"ok": 0, "unparsed": 0, "error": items}
    return _described(header, "failed", items) | {
        "counts": counts,
        "warnings": [reason],
        "metrics": {},
        "categories": {},
    }


def entry(scored: Scored) -> Entry:
    header, samples = scored.header, scored.samples
    if all(response.error for response in scored.responses):
        return failed_entry(header, len(samples), f"Every item failed. The first: {scored.responses[0].error}")
    statuses = Counter(map(status, scored.responses, scored.scores))
    counts = {name: statuses[name] for name in ("ok", "unparsed", "error")}
    counts["cut_off"] = sum(response.cut_off for response in scored.responses)
    counts["truncated"] = sum(response.truncated for response in scored.responses)
    if scored.blind:
        counts["blind_error"] = sum(bool(response.error) for response in scored.blind.responses)
    result = _described(header, "partial" if header["partial"] else "complete", len(samples))
    result |= {"counts": counts, "warnings": [], **_figures(scored, range(len(samples)), keep_unmeasured=True)}
    result["categories"] = {
        axis: {name: {"n": len(members), **_figures(scored, members)} for name, members in categories.items()}
        for axis, categories in by_category(samples).items()
    }
    result |= _answer_spread(scored)
    if scored.blind:
        result["blind"]["guess"] = result["metrics"][headline(result)].get("chance") or _constant_guess(scored)
        result["blind"]["verdict"] = cautions.blind_verdict(result["blind"])
    result["warnings"] = [
        *(f"Partial: {reason}." for reason in header["partial"]),
        *cautions.about_items(samples, scored.responses, scored.scores, header["protocol"]["method"]),
        *cautions.about_figures(result),
        *header["notes"],
    ]
    return result


def headline(figures: Entry) -> str:
    """The first metric that was measured."""
    metrics = figures["metrics"]
    return next((name for name, figure in metrics.items() if figure["value"] is not None), next(iter(metrics), ""))


def status(response: Response, score: Score) -> str:
    return "error" if response.error else "unparsed" if score.answer is None else "ok"


def by_category(samples: Sequence[Sample]) -> dict[str, dict[str, list[int]]]:
    axes: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, sample in enumerate(samples):
        for axis in sample.categories:
            for category in dict.fromkeys(sample.categories_on(axis)):
                axes[axis][category].append(index)
    return {axis: categories for axis, categories in axes.items() if categories}


def tallies(runs: Sequence[Scored], members: Sequence[int]) -> list[Tally]:
    """The same items of each run, tallied alike so that they can be paired."""
    chosen = [[run.scores[index] for index in members] for run in runs]
    names = count_names([score for scores in chosen for score in scores])
    clusters = [runs[0].samples[index].cluster for index in members]
    return [Tally.of(scores, clusters, names) for scores in chosen]


def figure(metric: Metric, tally: Tally) -> Entry:
    values = asdict(estimate(metric, tally))
    chance = {"chance": tally.value(metric.chance)} if metric.chance else {}
    described = finite(values) | {name: value for name, value in chance.items() if value > 0}
    described |= {"percent": metric.kind in ("rate", "fraction") and metric.top == 1}
    described |= {"higher_is_better": metric.higher_is_better} | ({"top": metric.top} if metric.top != 1 else {})
    return described | ({"needs": metric.needs} if described["value"] is None and metric.needs else {})


def finite(values: dict[str, float]) -> Entry:
    """JSON has no NaN."""
    return {name: value if math.isfinite(value) else None for name, value in values.items()}


def _described(header: Entry, state: str, items: int) -> Entry:
    shown: Entry = {
        key: header[key] for key in ("summary", "citation", "protocol", "settings", "execution") if key in header
    }
    return {"status": state, "n": items, "signature": signature(header["protocol"]), **shown}


def _figures(scored: Scored, members: Sequence[int], keep_unmeasured: bool = False) -> Entry:
    seeing, *blind = tallies([scored, scored.blind] if scored.blind else [scored], members)
    figures = {metric.name: figure(metric, seeing) for metric in scored.scorer.metrics}
    result: Entry = {"metrics": {n: f for n, f in figures.items() if keep_unmeasured or f["value"] is not None}}
    if blind and (name := headline(result)):
        metric = next(metric for metric in scored.scorer.metrics if metric.name == name)
        gain = finite(asdict(difference(metric, blind[0], seeing)))
        result["blind"] = {"metric": name, "without": figure(metric, blind[0]), "gain": gain}
    return result


def _constant_guess(scored: Scored) -> float | None:
    """Where there is no chance level: the score of always giving each category's commonest answer."""
    axis = next(iter(scored.samples[0].categories), "")
    answers: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for sample in scored.samples:
        answers[sample.categories_on(axis)].update(sample.answers)
    if scored.header["protocol"]["method"] != "generate" or not all(answers.values()):
        return None
    guesses = [Response(text=answers[sample.categories_on(axis)].most_common(1)[0][0]) for sample in scored.samples]
    tally = Tally.of(scored.scorer.score_all(scored.samples, guesses), [""] * len(guesses))
    value = tally.value(scored.scorer.metrics[0].compute)
    return value if math.isfinite(value) else None


def _answer_spread(scored: Scored) -> Entry:
    """For each right answer, how often each was given: by letter or position, or as yes and no."""
    if not all(len(sample.choices) > 1 for sample in scored.samples):
        return {}
    yes_no = all("gold_yes" in score.counts for score in scored.scores)
    table: dict[str, Counter[str]] = defaultdict(Counter)
    for sample, response, score in zip(scored.samples, scored.responses, scored.scores, strict=True):
        labels = ("yes", "no") if yes_no else [chr(ord("A") + at) for at in range(len(sample.choices))]
        if yes_no:
            gold, given = labels[not score.counts["gold_yes"]], score.answer
        elif response.loglikelihoods:
            gold, given = labels[sample.gold or 0], labels[best(response.loglikelihoods)]
        elif list(sample.choices) == labels:
            gold, given = labels[sample.gold or 0], score.answer
        else:
            return {}
        table[gold][given or "unparsed"] += 1
    return {"confusion": {gold: dict(sorted(table[gold].items())) for gold in sorted(table)}}


def marks(scored: Scored) -> list[float | None]:
    """How right each item is, from 0 to 1, by the first metric that is a plain mean over items."""
    for metric in scored.scorer.metrics:
        plain = metric.kind == "rate" and metric.trials == "n" and metric.top == 1
        if plain and metric.higher_is_better is not None and metric.name in scored.scores[0].counts:
            values = [score.counts.get(metric.name, 0.0) for score in scored.scores]
            return [value if metric.higher_is_better else 1 - value for value in values]
    return [None] * len(scored.scores)


def sample_lines(scored: Scored) -> Iterator[Entry]:
    for index, (sample, mark) in enumerate(zip(scored.samples, marks(scored), strict=True)):
        line = {"id": sample.id, **_outcome(sample, scored.responses[index], scored.scores[index], scored)}
        line |= {"prompt": scored.responses[index].prompt or sample.prompt, "references": sample.answers}
        optional = {
            "question": question if (question := sample.prompt + sample.lead_in) != line["prompt"] else "",
            "choices": sample.choices,
            "pictures": sample.pictures,
            "categories": sample.categories,
            "cluster": sample.cluster if sample.cluster != sample.id else "",
        }
        line |= {key: value for key, value in optional.items() if value}
        if mark is not None:
            line["mark"] = mark
        if sample.choices:
            line["gold"] = sample.gold
        if scored.blind:
            line["blind"] = _outcome(sample, scored.blind.responses[index], scored.blind.scores[index], scored)
        yield line


def _outcome(sample: Sample, response: Response, score: Score, scored: Scored) -> Entry:
    outcome: Entry = {"status": status(response, score)}
    if scored.header["protocol"]["method"] in ("rank", "perplexity"):
        outcome["loglikelihoods"] = response.loglikelihoods
    else:
        outcome["response"] = response.text
    optional = {
        "answer": score.answer,
        "error": response.error,
        "cut_off": response.cut_off,
        "truncated": response.truncated,
        "review": response.review and response.review.text,
        "sampled": [one.text for one in response.sampled],
    }
    return outcome | {key: value for key, value in optional.items() if value} | {"scores": finite(dict(score.counts))}
