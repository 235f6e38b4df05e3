"""Text benchmarks. A task with lm-eval's name gives lm-eval's number."""

from dataclasses import replace

from text_tasks import (
    arc,
    blimp,
    boolq,
    builtin,
    copa,
    exams,
    gpqa,
    gsm8k,
    hellaswag,
    humaneval,
    ifeval,
    lambada,
    mmlu_pro,
    mmlu_redux,
    mt_bench,
    piqa,
    ptb,
    sciq,
    sling,
    social_iqa,
    supergpqa,
    wikitext,
    winogrande,
)
from vlmeval import Suite, Task

_BY_TOPIC = {
    "Built in, text": builtin.TASKS,
    "Perplexity": (wikitext.TASK, ptb.TASK, lambada.TASK),
    "Grammar": (*blimp.TASKS, *sling.TASKS),
    "Common sense": (hellaswag.TASK, piqa.TASK, social_iqa.TASK, winogrande.TASK, *copa.TASKS),
    "Science, reading": (*arc.TASKS, sciq.TASK, boolq.TASK),
    "Exams": exams.TASKS,
    "Harder exams": (*mmlu_pro.TASKS, mmlu_redux.TASK, supergpqa.TASK, *gpqa.TASKS),
    "Maths, code, chat": (gsm8k.TASK, humaneval.TASK, ifeval.TASK, mt_bench.TASK),
}
_MINIMIND = ("ceval-valid", "cmmlu", "arc_easy", "piqa", "openbookqa", "hellaswag", "social_iqa")
_TINY = ("builtin-prose", "ptb", "builtin-pairs", "blimp-mini", "arc_easy", "copa", "sling-mini", "xcopa_zh")
"""benchmarks/README.md has the measurement that chose them."""

TASKS: tuple[Task | Suite, ...] = (
    *(replace(task, topic=topic) for topic, tasks in _BY_TOPIC.items() for task in tasks),
    Suite("builtin-text", "The built-in text diagnostics", ("builtin-pairs", "builtin-prose"), default_for="text"),
    Suite("minimind", "The seven tasks of MiniMind's published table", _MINIMIND),
    Suite("tiny", "The tasks on which a small model shows progress soonest", _TINY),
)
