"""What `tasks` and `inspect` print."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vlmeval import catalog
from vlmeval.errors import VlmevalError
from vlmeval.models.backend import ModelInfo
from vlmeval.records import Request
from vlmeval.reports.formatting import printable
from vlmeval.settings import Settings
from vlmeval.task import Suite, Task


def list_tasks(long: bool) -> None:
    entries = catalog.registered().values()
    topics = catalog.by_topic()
    if long:
        _list_with_summaries(topics)
    else:
        _facts({topic: ", ".join(task.name for task in tasks) for topic, tasks in topics.items()}, 18, indent=0)
    print("\nSuites")
    _facts({entry.name: ", ".join(entry.tasks) for entry in entries if isinstance(entry, Suite)}, 18)
    if parts := [entry.name for entry in entries if isinstance(entry, Task) and entry.part_of]:
        print(f"\nAn exam's subjects and groups run alone too, as in {parts[-1]}.")
    print("--long says what each task is. `vlmeval tasks NAME` shows one's protocol.", *catalog.pack_faults(), sep="\n")


def _list_with_summaries(topics: Mapping[str, list[Task]]) -> None:
    width = max(len(task.name) for tasks in topics.values() for task in tasks)
    for topic, tasks in topics.items():
        print(printable(topic))
        for task in tasks:
            size = f"{task.size:,}" if task.size else ""
            print(printable(f"  {task.name:{width}}  {size:>7}  {task.summary}"))


def show_task(name: str, settings: Settings) -> None:
    for task in catalog.resolve([name], settings):
        repos = dict.fromkeys(f"{source.repo} ({source.split})" for source in task.sources)
        decoding = f"greedy, up to {task.max_new_tokens} tokens"
        if task.stops:
            decoding += f", stopping at {list(task.stops)}"
        print(printable(f"{task.name}: {task.summary}"))
        facts = {
            "data": ", ".join(repos) or "needs no download",
            "items": task.size,
            "method": task.method,
            "decoding": decoding if task.method == "generate" else "",
            "shots": f"{task.shots.default} by default, drawn {task.shots.draw}" if task.shots else "",
            "chat": "on for a chat model" if task.use_chat else "never",
            "metrics": " ".join(metric.name for metric in task.scorer.metrics),
            "columns": ", ".join(f"{name} ({use})" for name, use in getattr(task, "columns", {}).items()),
            "version": task.version,
            "source": task.citation,
            "note": " ".join(map(str, task.notes)),
            "parts": " ".join(e.name for e in catalog.registered().values() if getattr(e, "part_of", "") == task.name),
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
        print("\n" + textwrap.fill(printable(f"No example can be shown. {error}"), 80) + "\n")
        return
    sample = selection.samples[0]
    messages = prompting.messages(task, sample, selection.examples.get(sample.id, ()), chat=False)
    prompt = "".join("[picture]\n" * len(message.pictures) + message.text for message in messages)
    if sample.conversation:
        prompt = sample.prompt
    print(printable(f"\nItem {sample.id}, without a chat template:\n"))
    print(textwrap.indent(printable(prompt[:6000]), "  | ", lambda _: True) + "\n")
    if selection.method == "rank":
        ranked, _ = prompting.with_choices(Request("loglikelihood", messages), task, sample)
        _facts({"put in the blank": ", ".join(map(repr, ranked.given))})
        _facts({"continuations": ", ".join(map(repr, ranked.continuations))})
    _facts({"answer": " | ".join(dict.fromkeys(sample.answers))})
    print()


def show_model(info: ModelInfo) -> None:
    print(printable(f"{info.name}, id {info.identity}\n\nDetected"))
    _facts({**info.detected, "sees pictures": info.sees, "chat template": "present" if info.template else "none"})
    can_assume = len(info.assumed) > 1 and "code" not in info.hashes
    print("\nAssumed" + (" (--assume KEY=VALUE replaces a value)" if can_assume else ""))
    _facts({**info.assumed, "chat": f"{'on' if info.chat else 'off'} by default (--chat/--no-chat)"})
    print("\nHashes")
    _facts(info.hashes)
    print("\nSettings")
    _facts({**info.settings, "context": info.context if info.settings else ""})


def _facts(facts: Mapping[str, Any], width: int = 17, indent: int = 2) -> None:
    for key, value in facts.items():
        if value not in ("", None):
            lead = f"{' ' * indent}{key:{width}}  "
            wrap = textwrap.TextWrapper(80, lead, " " * len(lead), break_long_words=False, break_on_hyphens=False)
            print(wrap.fill(printable(_in_words(value))))


def _in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:,}" if isinstance(value, int) else str(value)
