"""Write docs/task-list.md from the registered tasks. A test checks that it is current."""

from pathlib import Path

from vlmeval import Suite, Task, catalog

PATH = Path(__file__).parents[1] / "docs/task-list.md"

# What each task has been tried on. Any other has seen only rows made to its documented schema.
MODEL_ON_REAL_ROWS = """
    builtin-pairs builtin-prose builtin-scenes builtin-ranked builtin-ocr
    ceval-valid ceval-valid-cloze cmmlu mmlu mmlu-cloze arc_easy
    arc_challenge openbookqa hellaswag piqa social_iqa lambada_openai wikitext gsm8k cmmlu-cloze mt_bench
    vqav2 okvqa ocrbench chartqa pope chair mme vsr coco_caption
"""
PREDICTIONS_ON_REAL_ROWS = "textvqa mmstar humaneval"


def tried_on(name: str) -> str:
    if name in MODEL_ON_REAL_ROWS.split():
        return "real rows"
    return "real rows, from given replies only" if name in PREDICTIONS_ON_REAL_ROWS.split() else "**schema only**"


def page() -> str:
    lines = [
        "# Task list",
        "",
        "Made by `scripts/task_table.py`. *Schema only* means that the task has been run only on rows made to its data",
        "set's documented columns. Real rows were read from local copies, some of them partial, and not from the hub.",
        "",
        "| Task | About | Items | Method | Headline | Data | Tried on |",
        "|---|---|--:|---|---|---|---|",
    ]
    entries = catalog.registered().values()
    for task in (entry for entry in entries if isinstance(entry, Task) and not entry.part_of):
        method = f"generate, {task.max_new_tokens} tokens" if task.method == "generate" else task.method
        data = f"{task.sources[0].repo}, {task.sources[0].split}" if task.sources else "shipped"
        cells = [f"`{task.name}`", task.summary, f"{task.size:,}", method, f"`{task.scorer.metrics[0].name}`", data]
        lines.append(f"| {' | '.join(cells)} | {tried_on(task.name)} |")
    lines += ["", "| Suite | Tasks |", "|---|---|"]
    lines += [f"| `{entry.name}` | {', '.join(entry.tasks)} |" for entry in entries if isinstance(entry, Suite)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
