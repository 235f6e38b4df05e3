"""Vision benchmarks, with lmms-eval's prompts. None needs a judge."""

from vision_tasks import (
    builtin,
    chair,
    coco_caption,
    documents,
    gqa,
    hallusionbench,
    mmbench,
    mme,
    mmmu,
    mmstar,
    ocrbench,
    pope,
    science,
    vqa,
    vsr,
)
from vlmeval import Suite, Task

TASKS: tuple[Task | Suite, ...] = (
    *builtin.TASKS,
    *vqa.TASKS,
    gqa.TASK,
    ocrbench.TASK,
    *documents.TASKS,
    pope.TASK,
    chair.TASK,
    hallusionbench.TASK,
    mme.TASK,
    *mmbench.TASKS,
    mmstar.TASK,
    *science.TASKS,
    mmmu.TASK,
    vsr.TASK,
    coco_caption.TASK,
    Suite("builtin-vision", "The built-in vision diagnostics", ("builtin-scenes", "builtin-ocr"), default_for="vision"),
    Suite("builtin-likelihood", "Their closed questions, ranked", ("builtin-ranked",), default_for="vision"),
    Suite("vqa", "Visual question answering", ("vqav2", "okvqa", "textvqa", "vizwiz", "gqa")),
    Suite("ocr", "Text, documents and charts", ("ocrbench", "textvqa", "docvqa", "chartqa")),
    Suite("hallucination", "Seeing what is not there", ("pope", "chair", "hallusionbench", "mme")),
)
