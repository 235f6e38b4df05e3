"""The sentences that the terminal, Markdown and HTML reports all say about a run."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from vlmeval.languages import current, listed, tr
from vlmeval.notices import BASELINE_RULES
from vlmeval.reports import formatting
from vlmeval.reports.tables import answers_given
from vlmeval.store.format import ModelRecord
from vlmeval.store.results import Estimate, TaskResult

_MOST_MADE_UP = 8


def on_the_task(task: TaskResult, with_spread: bool = True) -> list[str]:
    spread = _spread(task) if with_spread else ""
    sentences = [made_up(task), _baseline(task), spread, replies(task), _unparsed(task), columns(task)]
    return list(filter(None, sentences))


def made_up(task: TaskResult) -> str:
    commonest = itertools.islice(task.made_up.items(), _MOST_MADE_UP)
    counted = listed(f"{formatting.object_name(name, current())} {count:,}" for name, count in commonest)
    return tr("Made up most often, in so many replies: {objects}.", objects=counted) if counted else ""


def _baseline(task: TaskResult) -> str:
    """As in `The baseline is always the longest choice for acc. Chance is 25.0%.`"""
    by_rule = defaultdict(list)
    for name, estimate in task.metrics.items():
        if estimate.baseline_rule:
            by_rule[estimate.baseline_rule].append(name)
    if not by_rule:
        return ""
    rules = [
        tr("{rule} for {metrics}", rule=tr(BASELINE_RULES[rule]), metrics=tr(" and ").join(names))
        for rule, names in by_rule.items()
    ]
    sentence = tr("The baseline is {rules}.", rules=tr("; ").join(rules))
    first = task.metrics[task.headline]
    if first.chance and first.chance != first.baseline:
        sentence += tr(" Chance is {chance}.", chance=formatting.chance(first))
    return sentence


def _spread(task: TaskResult) -> str:
    shares = listed(
        f"{formatting.answer_label(label)} {total / task.n:.0%}" for label, total in answers_given(task).items()
    )
    return tr("Answers given: {shares}.", shares=shares) if shares else ""


def replies(task: TaskResult) -> str:
    """As in `Replies: 41 characters (38 to 44), 95% ended by themselves (88 to 98), 2% loop (1 to 7).`"""

    def described(name: str, estimate: Estimate) -> str:
        scale = 100 if estimate.percent else 1
        value, low, high = (f"{(end or 0) * scale:,.0f}" for end in (estimate.value, estimate.low, estimate.high))
        words = {
            "reply_length": tr("{value} characters", value=value),
            "ended": tr("{value}% ended by themselves", value=value),
            "loops": tr("{value}% loop", value=value),
        }
        return words[name] if estimate.low is None else formatting.tagged(words[name], [formatting.span(low, high)])

    parts = listed(described(name, estimate) for name, estimate in task.replies.items())
    return tr("Replies: {parts}.", parts=parts) if parts else ""


def _unparsed(task: TaskResult) -> str:
    causes = listed(f"{tr(cause)} {count:,}" for cause, count in task.unread.items())
    return tr("Unread replies: {causes}.", causes=causes) if causes else ""


def columns(task: TaskResult) -> str:
    uses = [
        column if column.casefold() in (use, tr(use)) else formatting.tagged(column, [tr(use)])
        for column, use in task.columns.items()
    ]
    return tr("Columns: {uses}.", uses=listed(uses)) if uses else ""


def counts(task: TaskResult) -> str:
    parts = [formatting.items(task.n, task.clusters)]
    if task.counts.unparsed:
        parts.append(tr("{count:,} unparsed", count=task.counts.unparsed))
    if task.counts.error:
        parts.append(tr("{count:,} error", count=task.counts.error))
    return listed([*parts, how_asked(task)])


def how_asked(task: TaskResult) -> str:
    """As in `rank, chat on, shots 5`."""
    protocol = task.protocol
    parts = [tr(protocol.method)]
    if protocol.chat is not None:
        parts.append(tr("chat on") if protocol.chat else tr("chat off"))
    if protocol.thinking is not None:
        parts.append(tr("thinking on") if protocol.thinking else tr("thinking off"))
    if protocol.shots:
        parts.append(tr("shots {count}", count=protocol.shots))
    if protocol.window:
        parts.append(tr("window {count}", count=protocol.window))
    return listed(parts)


def heading(task: TaskResult) -> str:
    summary = tr("Your file {name}", name=task.file) if task.file else tr(task.summary)
    return tr("{summary}: {counts}.", summary=summary, counts=counts(task))


def settings(task: TaskResult) -> str:
    """The options that changed the model's answers, as in `Settings: dtype float32, processor max_pixels=50176.`"""
    parts = []
    for name, value in task.settings.items():
        if name not in ("template", "config"):  # Those come from the model's files.
            shown = " ".join(f"{key}={one}" for key, one in value.items()) if isinstance(value, dict) else value
            parts.append(f"{name} {shown}")
    return tr("Settings: {parts}.", parts=listed(parts)) if parts else ""


def model(record: ModelRecord, tasks: Iterable[TaskResult] = ()) -> str:
    """A folder's tasks may have run in different precisions, and then it names them all."""
    kind = record.fact("generation") or record.fact("class") or record.fact("format")
    parameters = record.fact("parameters")
    size = tr("{millions:,.1f}M parameters", millions=parameters / 1e6) if parameters else ""
    dtypes = [task.settings.get("dtype") for task in tasks] or [record.setting("dtype")]
    precision = tr(" and ").join(filter(None, dict.fromkeys(dtypes)))
    return listed(filter(None, [kind, size, precision, f"id {record.identity[:8]}"]))
