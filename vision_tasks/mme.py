"""MME: a yes question and a no question about each picture, in 14 subtasks of 200 points."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from vision_tasks.common import SHORT, Rows, lmms, question, yes_or_no
from vlmeval import Metric, Sample, Score, Scorer, Task, scorer

PERCEPTION = ("existence", "count", "position", "color", "posters", "celebrity", "scene", "landmark", "artwork", "OCR")
COGNITION = ("commonsense_reasoning", "numerical_calculation", "text_translation", "code_reasoning")
_CHANCE_POINTS = 75  # Guessing gets half of the questions and a quarter of the pairs.


def samples(rows: Rows) -> Iterator[Sample]:
    asked: Counter[str] = Counter()
    for row in rows:
        pair = row["question_id"]  # Both questions have it.
        prompt = row["question"].replace(" Please answer yes or no.", "") + SHORT
        sample = question(f"{pair}/{asked[pair]}", prompt, row, [row["answer"]], subtask=row["category"])
        asked[pair] += 1
        yield replace(yes_or_no(sample), group=pair, cluster=pair)


def official(sample: Sample, reply: str) -> str | None:
    """The authors look in the first four characters, so `Snow` means no."""
    return next((answer for answer in ("yes", "no") if answer in reply.lower()[:4]), None)


def _points(yes_no: Scorer) -> Scorer:
    """A subtask scores its accuracy plus its share of pairs with both right, times 100."""
    paired = yes_no.with_groups("pair_accuracy", description="The share of pictures with both questions right.")

    def finish(samples: Sequence[Sample], scores: list[Score]) -> list[Score]:
        assert paired.finish
        scored = []
        for sample, score in zip(samples, paired.finish(samples, scores), strict=True):
            # Each question holds half of its pair's counts, so the ratio is 1 if both are right, and else 0.
            both = score.counts["pair_accuracy"] / score.counts["pair_accuracy_groups"]
            points = 100 * (score.counts["accuracy"] + both)
            subtask = sample.categories["subtask"]
            scored.append(score.adding({"points": points, f"{subtask}_points": points, f"{subtask}_items": 1}))
        return scored

    def total(name: str, subtasks: tuple[str, ...], description: str) -> Metric:
        def compute(totals: Mapping[str, Any]) -> Any:
            return sum(totals[f"{subtask}_points"] / totals[f"{subtask}_items"] for subtask in subtasks)

        chance = _CHANCE_POINTS * len(subtasks)
        return Metric(
            name, compute, "number", lambda _: chance, needs="every subtask that it sums", description=description
        )

    points = Metric(
        "points",
        lambda totals: totals["points"] / totals["n"],
        chance=lambda _: _CHANCE_POINTS,
        top=200,
        description="Accuracy plus pair accuracy, out of 200.",
    )
    shown = [metric for metric in paired.metrics if metric.name in ("accuracy", "pair_accuracy", "yes_ratio")]
    perception = total("perception", PERCEPTION, "The points of the ten perception subtasks, summed.")
    cognition = total("cognition", COGNITION, "The points of the four cognition subtasks, summed.")
    return Scorer(paired.score, (points, perception, cognition, *shown), finish, marked_by="accuracy")


TASK = Task(
    "mme",
    "Perception and cognition, in pairs",
    (lmms("MME", "test", "question_id", "question", "answer", "category"),),
    samples,
    _points(scorer("yes_no")).with_official(_points(scorer("yes_no", official))),
    size=2374,
    max_new_tokens=16,
    as_reply=True,
    citation="Fu et al. 2023, arXiv:2306.13394",
)
