"""Plain words on when a score means little."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vlmeval.records import Response, Sample
from vlmeval.scoring.likelihood import best
from vlmeval.scoring.metrics import Score
from vlmeval.scoring.reading import bare

_MANY = 0.1
_CONSTANT = 0.95


def about_items(
    samples: Sequence[Sample], responses: Sequence[Response], scores: Sequence[Score], method: str
) -> Iterator[str]:
    total = len(samples)
    if failed := [(sample, response) for sample, response in zip(samples, responses, strict=True) if response.error]:
        first, response = failed[0]
        yield f"{len(failed)} of {total} items failed, and count as wrong. The first is {first.id}: {response.error}"
    unparsed = sum(score.answer is None and not r.error for score, r in zip(scores, responses, strict=True))
    if unparsed >= _MANY * total:
        closed = method == "generate" and all(sample.choices for sample in samples)
        remedy = " Try --method rank, which needs no readable reply." if closed else ""
        yield f"{unparsed} of {total} replies could not be read, and count as wrong.{remedy}"
    if (cut_off := sum(response.cut_off for response in responses)) >= _MANY * total:
        yield f"{cut_off} of {total} replies were cut off by the token limit (--max-new-tokens)."
    if truncated := sum(response.truncated for response in responses):
        yield f"{truncated} of {total} prompts were longer than the context, and lost their beginning."
    tied = sum(sorted(r.loglikelihoods)[-2] == max(r.loglikelihoods) for r in responses if len(r.loglikelihoods) > 1)
    if tied > 0.01 * total:
        yield f"In {tied} of {total} items the best choices are tied, and the first was taken."
    yield from _constant_answer(samples, responses, scores)


def _constant_answer(
    samples: Sequence[Sample], responses: Sequence[Response], scores: Sequence[Score]
) -> Iterator[str]:
    given = Counter(bare(score.answer) for score in scores if score.answer)
    wanted = Counter(bare(sample.answers[0]) for sample in samples if sample.answers)
    if given.total() < 4 or not wanted or wanted.most_common(1)[0][1] >= _CONSTANT * len(samples):
        return
    answer, count = given.most_common(1)[0]
    places = Counter(best(r.loglikelihoods) for r in responses if len(r.loglikelihoods) > 1)
    if count >= _CONSTANT * given.total():
        answer = answer.upper() if len(answer) == 1 else answer[:40]
        yield f"The answer is nearly constant: {count} of {len(samples)} are {answer!r}. The score reflects that habit."
    elif places.total() >= 10 and places.most_common(1)[0][1] >= _CONSTANT * places.total():
        place, count = places.most_common(1)[0]
        if sum(sample.gold == place for sample in samples) < _CONSTANT * len(samples):
            yield f"The answer is nearly constant: {count} of {len(samples)} are choice number {place + 1}."


def about_figures(task: Mapping[str, Any]) -> Iterator[str]:
    metrics = task["metrics"]
    measured = {name: figure for name, figure in metrics.items() if figure["value"] is not None}
    name, figure = next(iter(measured.items()), ("", dict[str, Any]()))
    if figure.get("chance") and figure["low"] is not None:
        chance = show(figure["chance"], figure["percent"])
        if figure["low"] <= figure["chance"] <= figure["high"]:
            yield f"{name} is no different from chance ({chance}): its interval includes it."
        elif figure["high"] < figure["chance"]:
            yield f"{name} is below chance ({chance})."
    if figure and figure["low"] is None:
        yield "There is one document or picture only, which is too few for an interval."
    if task["counts"].get("blind_error"):
        yield f"{task['counts']['blind_error']} items failed in the blind control, and count as wrong there."
    for reason in dict.fromkeys(figure["needs"] for figure in metrics.values() if "needs" in figure):
        names = ", ".join(name for name, figure in metrics.items() if figure.get("needs") == reason)
        yield f"Not measured: {names}. It needs {reason}."


def blind_verdict(blind: Mapping[str, Any]) -> str:
    without, gain, guess = blind["without"], blind["gain"], blind["guess"]
    if gain["value"] is None:
        return "The blind control could not be measured."
    sign = -1 if without["higher_is_better"] is False else 1
    score = show(without["value"], without["percent"])
    if gain["p"] >= 0.05:
        return f"No sign that the model uses the picture: it scores {score} without it, no detectable difference."
    if gain["value"] * sign < 0:
        return f"The model does better without the picture: {score}."
    verdict = f"The model uses the picture: without it {blind['metric']} goes to {score}"
    if guess is None or without["low"] is None or sign < 0:
        return verdict + "."
    level = show(guess, without["percent"])
    level = level if "chance" in without else f"guessing each category's commonest answer gives {level}"
    relation = "still above chance" if without["low"] > guess else "below chance" if without["high"] < guess else ""
    return f"{verdict}, {relation or 'about chance'} ({level})."


def show(value: float, percent: bool) -> str:
    return f"{value:.1%}" if percent else f"{value:.4g}"
