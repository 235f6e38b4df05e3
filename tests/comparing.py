"""Run folders of many tasks, made quickly."""

import shutil
from pathlib import Path

import msgspec

from vlmeval.analysis.comparison import compare
from vlmeval.reports import comparison
from vlmeval.store.folder import RunFolder

import making
from harness import scored


def run_of(name, categories=("a", "b"), **tasks):
    """Each task's items are right or wrong as given."""
    for task, right in tasks.items():
        rows = [
            {"question": f"{task} {n}?", "answer": f"w{n}", "category": categories[n % len(categories)]}
            for n in range(len(right))
        ]
        replies = {n: f"w{n}" if is_right else "unsure" for n, is_right in enumerate(right)}
        scored(making.jsonl(Path(f"{task}.jsonl"), rows), replies, Path(f"{name}-{task}"), label=name)
    return joined(name, {task: Path(f"{name}-{task}") for task in tasks})


def joined(name, tasks):
    for part in tasks.values():
        shutil.copytree(part, name, dirs_exist_ok=True)
    folder = RunFolder(Path(name))
    folder.write_manifest(msgspec.structs.replace(folder.manifest(), tasks=list(tasks)))
    return folder.path


def first(count, total=40):
    return [n < count for n in range(total)]


def swept(*counts):
    """Checkpoints that each get their first so many items right."""
    return compare([run_of(f"step{at}00", q=first(count)) for at, count in enumerate(counts, 1)], is_sweep=True)


def page_of(compared):
    """Without the tables and figures, which take seconds."""
    Path("page.html").write_text(comparison._page(compared), encoding="utf-8")
    return Path("page.html")
