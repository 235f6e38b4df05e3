"""What a reader should learn first: what the model is good and bad at, and whether it uses the picture."""

from collections import defaultdict

from vlmeval import notices
from vlmeval.controls import BLIND, WRONG_PICTURE
from vlmeval.languages import enumerated, tr
from vlmeval.notices import Notice
from vlmeval.reports import formatting
from vlmeval.store.results import RunResults, TaskResult

_NAMED = 3
ON_THE_PICTURE = {
    notices.EVIDENCE_USED.code: "It uses the picture on {tasks}.",
    notices.EVIDENCE_USED_DOWN_TO.code: "It uses the picture on {tasks}.",
    notices.EVIDENCE_UNUSED.code: "There is no sign that it uses the picture on {tasks}.",
    notices.EVIDENCE_HARMS.code: "It does better without the right picture on {tasks}.",
    notices.EVIDENCE_UNTESTED.code: "There are too few pictures to tell whether it uses them on {tasks}.",
}


def sentences(results: RunResults) -> list[str]:
    tasks = {name: task for name, task in results.tasks.items() if task.metrics}
    return list(filter(None, [*_against_baselines(tasks), *_categories(tasks), *_picture(tasks)]))


def _against_baselines(tasks: dict[str, TaskResult]) -> list[str]:
    verdicts = {name: task.metrics[task.headline].beats_baseline for name, task in tasks.items()}
    above = enumerated(name for name, beats in verdicts.items() if beats)
    others = enumerated(name for name, beats in verdicts.items() if beats is False)
    if not above:
        return [others and tr("It is not shown to beat a rule that knows nothing on {tasks}.", tasks=others)]
    return [
        tr("It beats a rule that knows nothing on {tasks}.", tasks=above),
        others and tr("It is not shown to beat such a rule on {tasks}.", tasks=others),
    ]


def _categories(tasks: dict[str, TaskResult]) -> list[str]:
    """Of each task's first axis. One category in forty beats its baseline by luck, so its task must do so too.

    One that scores above its task is not called weak, though a rule may know it by heart.
    """
    strong = []
    weak = []
    for name, task in tasks.items():
        parts = next(iter(task.categories.values()), {})
        if len(parts) < 2:
            continue
        whole = task.metrics[task.headline]
        for category, part in parts.items():
            estimate = part.metrics.get(task.headline)
            if not estimate or not estimate.percent or estimate.value is None or estimate.level is None:
                continue
            score = formatting.score(estimate)
            entry = formatting.tagged(category, [name, score] if len(tasks) > 1 else [score])
            if estimate.beats_baseline and whole.beats_baseline:
                strong.append((estimate.value, entry))
            elif not estimate.beats_baseline and estimate.value <= (whole.value or 0):
                weak.append((estimate.value - estimate.level, entry))
    best = enumerated(label for _, label in sorted(strong, reverse=True)[:_NAMED])
    worst = enumerated(label for _, label in sorted(weak)[:_NAMED])
    return [
        best and tr("It is best at {categories}.", categories=best),
        worst and tr("It is weakest, and not shown to beat guessing, at {categories}.", categories=worst),
    ]


def _picture(tasks: dict[str, TaskResult]) -> list[str]:
    by_sentence = defaultdict(list)
    for name, task in tasks.items():
        finding = task.controls.get(WRONG_PICTURE.name) or task.controls.get(BLIND.name)
        if finding and finding.notice and finding.notice.code in ON_THE_PICTURE:
            by_sentence[ON_THE_PICTURE[finding.notice.code]].append(name)
    return [tr(sentence, tasks=enumerated(names)) for sentence, names in by_sentence.items()]


def on_training_data(results: RunResults) -> list[Notice]:
    """These come before any score."""
    found = (notice for task in results.tasks.values() for notice in task.notices)
    return [notice for notice in found if notice.code == notices.TRAINING_LOSS.code]


def serious_warnings(results: RunResults) -> dict[str, list[str]]:
    """Each once, with what it is about."""
    about = {tr(notice): [results.name] for notice in results.model.notices}
    for name, task in results.tasks.items():
        for notice in task.notices:
            if notice.serious:
                about.setdefault(tr(notice), []).append(name)
    return about
