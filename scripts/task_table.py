"""Write docs/task-list.md from the registered tasks. A test checks that it is current."""

from pathlib import Path

from vlmeval import Suite, Task, catalog

PATH = Path(__file__).parents[1] / "docs/task-list.md"

# What each task has been tried on. Any other has seen only rows made to its documented schema.
MODEL_ON_REAL_ROWS = """
    builtin-pairs builtin-prose builtin-scenes builtin-ranked builtin-ocr
    ceval-valid ceval-valid-cloze cmmlu mmlu mmlu-cloze arc_easy
    arc_challenge openbookqa hellaswag piqa social_iqa lambada_openai wikitext gsm8k cmmlu-cloze mt_bench
    ptb blimp blimp-mini sling sling-mini winogrande copa xcopa_zh sciq boolq ifeval
    mmlu_pro leaderboard_mmlu_pro mmlu_redux_generative supergpqa
    vqav2 okvqa ocrbench chartqa pope chair mme vsr coco_caption sugarcrepe docvqa mmbench_en mmbench_cn scienceqa_img
"""
REPLIES_TO_REAL_ROWS = "textvqa mmstar humaneval gqa hallusionbench mmmu"


def tried_on(name: str) -> str:
    if name in MODEL_ON_REAL_ROWS.split():
        return "real rows"
    return "given replies" if name in REPLIES_TO_REAL_ROWS.split() else "**schema only**"


def row(task: Task) -> str:
    method = f"generate, {task.max_new_tokens} tokens" if task.method == "generate" else task.method
    data = "shipped"
    if task.sources:
        source = task.sources[0]
        data = f"{source.repo}, {'on GitHub' if source.url else source.split}"
    cells = [f"`{task.name}`", task.summary, f"{task.size:,}", method, f"`{task.scorer.metrics[0].name}`", data]
    return f"| {' | '.join(cells)} | {tried_on(task.name)} |"


def page() -> str:
    lines = [
        "# Task list",
        "",
        "Made by `scripts/task_table.py`. The last column says what a task has been tried on:",
        "",
        "- *real rows*: a model has answered some of its items, read from a local copy and not from the hub.",
        "- *given replies*: real replies have been scored against its real answers, but no model has been run on it.",
        "- *schema only*: it has seen only rows made to its data set's documented columns.",
        "",
        "| Task | About | Items | Method | Headline | Data | Tried on |",
        "|---|---|--:|---|---|---|---|",
    ]
    for topic, tasks in catalog.by_topic().items():
        lines += [f"| **{topic}** | | | | | | |", *map(row, tasks)]
    entries = catalog.registered().values()
    lines += ["", "| Suite | Tasks |", "|---|---|"]
    lines += [f"| `{entry.name}` | {', '.join(entry.tasks)} |" for entry in entries if isinstance(entry, Suite)]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PATH.write_text(page(), encoding="utf-8")
