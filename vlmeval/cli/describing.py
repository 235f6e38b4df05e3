"""What `tasks` and `inspect` print."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vlmeval import catalog
from vlmeval.errors import VlmevalError
from vlmeval.languages import listed, tr
from vlmeval.models.backend import ModelInfo
from vlmeval.records import Request
from vlmeval.reports.formatting import printable, tagged
from vlmeval.reports.wrapping import definitions, wrapped
from vlmeval.settings import Settings
from vlmeval.task import Suite, Task


def list_tasks(long: bool) -> None:
    entries = catalog.registered().values()
    topics = catalog.by_topic()
    if long:
        _list_with_summaries(topics)
    else:
        _facts({tr(topic): ", ".join(task.name for task in tasks) for topic, tasks in topics.items()}, 18, indent=0)
    print("\n" + tr("Suites"))
    _facts({entry.name: ", ".join(entry.tasks) for entry in entries if isinstance(entry, Suite)}, 18)
    if parts := [entry.name for entry in entries if isinstance(entry, Task) and entry.part_of]:
        print("\n" + tr("An exam's subjects and groups run alone too, as in {task}.", task=parts[-1]))
    print(
        tr("--long says what each task is. `vlmeval tasks NAME` shows one's protocol."),
        *catalog.pack_faults(),
        sep="\n",
    )


def _list_with_summaries(topics: Mapping[str, list[Task]]) -> None:
    width = max(len(task.name) for tasks in topics.values() for task in tasks)
    for topic, tasks in topics.items():
        print(printable(tr(topic)))
        for task in tasks:
            size = f"{task.size:,}" if task.size else ""
            print(printable(f"  {task.name:{width}}  {size:>7}  {tr(task.summary)}"))


def show_task(name: str, settings: Settings) -> None:
    for task in catalog.resolve([name], settings):
        repos = dict.fromkeys(f"{source.repo} ({source.split})" for source in task.sources)
        decoding = tr("greedy, up to {count} tokens", count=task.max_new_tokens)
        if task.stops:
            decoding += tr(", stopping at {stops}", stops=list(task.stops))
        print(printable(tr("{name}: {text}", name=task.name, text=tr(task.summary))))
        facts = {
            tr("data"): ", ".join(repos) or tr("needs no download"),
            tr("items"): task.size,
            tr("method"): tr(task.method),
            tr("decoding"): decoding if task.method == "generate" else "",
            tr("shots"): tr("{count} by default, drawn {how!t}", count=task.shots.default, how=task.shots.draw)
            if task.shots
            else "",
            tr("chat"): tr("on for a chat model" if task.use_chat else "never"),
            tr("metrics"): " ".join(metric.name for metric in task.scorer.metrics),
            tr("columns"): listed(tagged(name, [tr(use)]) for name, use in getattr(task, "columns", {}).items()),
            tr("version"): task.version,
            tr("source"): task.citation,
            tr("note"): " ".join(map(tr, task.notes)),
            tr("parts"): " ".join(
                e.name for e in catalog.registered().values() if getattr(e, "part_of", "") == task.name
            ),
        }
        _facts(facts)
        _show_example(task, settings)


def _show_example(task: Task, settings: Settings) -> None:
    from vlmeval.data.hub import is_cached
    from vlmeval.runs import prompting
    from vlmeval.runs.selection import select

    try:
        large = len(task.sources) > 1 or any(source.pictures for source in task.sources)
        if large and not settings.data_root and not all(map(is_cached, task.sources)):
            raise VlmevalError("Its data is a large download. Run the task once, or pass --data-root.")
        selection = select(task, replace(settings, limit=1))
    except VlmevalError as error:
        print("", *wrapped(printable(tr("No example can be shown. {cause}", cause=error)), 80), "", sep="\n")
        return
    sample = selection.samples[0]
    messages = prompting.messages(task, sample, selection.examples.get(sample.id, ()), chat=False)
    prompt = "".join("[picture]\n" * len(message.pictures) + message.text for message in messages)
    if sample.conversation:
        prompt = sample.prompt
    print("", printable(tr("Item {id}, without a chat template:", id=sample.id)), "", sep="\n")
    print(textwrap.indent(printable(prompt[:6000]), "  | ", lambda _: True) + "\n")
    if selection.method == "rank":
        ranked, _ = prompting.with_choices(Request("loglikelihood", messages), task, sample)
        _facts({tr("put in the blank"): ", ".join(map(repr, ranked.given))})
        _facts({tr("continuations"): ", ".join(map(repr, ranked.continuations))})
    _facts({tr("answer"): " | ".join(dict.fromkeys(sample.answers))})
    print()


def show_model(info: ModelInfo) -> None:
    """What is assumed, hashed or set goes by the keys that options and run folders have."""
    print(printable(f"{info.name}, id {info.identity}"), "", tr("Detected"), sep="\n")
    _facts({tr(name): fact for name, fact in info.detected.items()})
    _facts({tr("sees pictures"): info.sees, tr("chat template"): tr("present" if info.template else "none")})
    can_assume = len(info.assumed) > 1 and "code" not in info.hashes
    print("\n" + tr("Assumed (--assume KEY=VALUE replaces a value)" if can_assume else "Assumed"))
    chat = tr("on by default (--chat/--no-chat)" if info.chat else "off by default (--chat/--no-chat)")
    _facts({**info.assumed, "chat": chat})
    print("\n" + tr("Hashes"))
    _facts(info.hashes)
    print("\n" + tr("Settings"))
    _facts({**info.settings, "context": info.context if info.settings else ""})


def _facts(facts: Mapping[str, Any], width: int = 17, indent: int = 2) -> None:
    rows = [(printable(key), printable(_in_words(value))) for key, value in facts.items() if value not in ("", None)]
    for line in definitions(rows, width, indent=indent):
        print(line)


def _in_words(value: Any) -> str:
    if isinstance(value, bool):
        return tr("yes" if value else "no")
    return f"{value:,}" if isinstance(value, int) else str(value)
