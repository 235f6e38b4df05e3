"""What a reader should learn first: what the model is good and bad at, and whether it uses the picture."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from vlmeval import notices
from vlmeval.controls import BLIND, WRONG_PICTURE
from vlmeval.languages import enumerated, tr
from vlmeval.notices import Notice
from vlmeval.reports import extremes, formatting
from vlmeval.store.results import RunResults, TaskResult

_MOST_TASKS = 4
ON_THE_BASELINE = {
    "better": "It beats a rule that knows nothing on {tasks}.",
    "worse": "It is worse than a rule that knows nothing on {tasks}.",
    "not shown": "It is not shown to beat a rule that knows nothing on {tasks}.",
    "too few": "There are too few items to tell whether it beats guessing on {tasks}.",
}
ON_THE_PICTURE = {
    notices.EVIDENCE_USED.code: "It uses the picture on {tasks}.",
    notices.EVIDENCE_USED_DOWN_TO.code: "It uses the picture on {tasks}.",
    notices.EVIDENCE_UNUSED.code: "There is no sign that it uses the picture on {tasks}.",
    notices.EVIDENCE_HARMS.code: "It does better without the right picture on {tasks}.",
    notices.EVIDENCE_UNTESTED.code: "There are too few pictures to tell whether it uses them on {tasks}.",
}


def sentences(results: RunResults) -> list[str]:
    scored = {name: task for name, task in results.tasks.items() if task.metrics}
    return [*_against_baselines(results.tasks), *_picture(results.tasks), *extremes.sentences(scored)]


def named(names: Sequence[str], tasks: Mapping[str, TaskResult]) -> str:
    """Some of these tasks, in a line or less. The table has them all."""
    if len(names) > 2 and list(names) == list(tasks):
        return tr("all {count} tasks", count=len(names))
    if len(names) <= _MOST_TASKS:
        return enumerated(names)
    first = names[: _MOST_TASKS - 1]
    return tr("{tasks} and {count} more tasks", tasks=enumerated(first), count=len(names) - len(first))


def _against_baselines(tasks: dict[str, TaskResult]) -> list[str]:
    by_standing = defaultdict(list)
    for name, task in tasks.items():
        if not task.metrics:
            continue
        # The score counts a failed item as wrong, and the verdict leaves it out.
        label = formatting.tagged(name, [tr("without its failed items")]) if task.counts.error else name
        by_standing[str(task.metrics[task.headline].standing)].append(label)
    return [
        tr(sentence, tasks=named(by_standing[standing], tasks))
        for standing, sentence in ON_THE_BASELINE.items()
        if standing in by_standing
    ]


def _picture(tasks: dict[str, TaskResult]) -> list[str]:
    by_sentence = defaultdict(list)
    for name, task in tasks.items():
        finding = task.controls.get(WRONG_PICTURE.name) or task.controls.get(BLIND.name)
        if finding and finding.notice and finding.notice.code in ON_THE_PICTURE:
            by_sentence[ON_THE_PICTURE[finding.notice.code]].append(name)
    return [tr(sentence, tasks=named(names, tasks)) for sentence, names in by_sentence.items()]


def on_training_data(results: RunResults) -> list[Notice]:
    """These come before any score."""
    found = (notice for task in results.tasks.values() for notice in task.notices)
    return [notice for notice in found if notice.code == notices.TRAINING_LOSS.code]


def serious_warnings(results: RunResults) -> dict[str, list[str]]:
    """Each once, with what it is about."""
    about = {tr(notice): [results.name] for notice in results.notices}
    for name, task in results.tasks.items():
        for notice in task.notices:
            if notice.serious:
                about.setdefault(tr(notice), []).append(name)
    return about
