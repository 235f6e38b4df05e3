"""Text benchmarks. A task with lm-eval's name gives lm-eval's number."""

from text_tasks import arc, builtin, exams, gsm8k, hellaswag, humaneval, lambada, mt_bench, piqa, social_iqa, wikitext
from vlmeval import Suite, Task

_MINIMIND = ("ceval-valid", "cmmlu", "arc_easy", "piqa", "openbookqa", "hellaswag", "social_iqa")

TASKS: tuple[Task | Suite, ...] = (
    *builtin.TASKS,
    *exams.TASKS,
    *arc.TASKS,
    hellaswag.TASK,
    piqa.TASK,
    social_iqa.TASK,
    lambada.TASK,
    wikitext.TASK,
    gsm8k.TASK,
    humaneval.TASK,
    mt_bench.TASK,
    Suite("builtin-text", "The built-in text diagnostics", ("builtin-pairs", "builtin-prose"), default_for="text"),
    Suite("minimind", "The seven tasks of MiniMind's published table", _MINIMIND),
)
