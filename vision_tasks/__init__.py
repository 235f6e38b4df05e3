"""Vision benchmarks, with lmms-eval's prompts. None needs a judge."""

from dataclasses import replace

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
    sugarcrepe,
    vqa,
    vsr,
)
from vlmeval import Suite, Task

_BY_TOPIC = {
    "Built in, pictures": builtin.TASKS,
    "Visual questions": (*vqa.TASKS, gqa.TASK, vsr.TASK),
    "Text in pictures": (ocrbench.TASK, *documents.TASKS),
    "Hallucination": (pope.TASK, chair.TASK, hallusionbench.TASK, mme.TASK),
    "Visual exams": (*mmbench.TASKS, mmstar.TASK, *science.TASKS, mmmu.TASK),
    "Captions": (coco_caption.TASK, sugarcrepe.TASK),
}

TASKS: tuple[Task | Suite, ...] = (
    *(replace(task, topic=topic) for topic, tasks in _BY_TOPIC.items() for task in tasks),
    Suite("builtin-vision", "The built-in vision diagnostics", ("builtin-scenes", "builtin-ocr"), default_for="vision"),
    Suite("builtin-likelihood", "Their closed questions, ranked", ("builtin-ranked",), default_for="vision"),
    Suite("vqa", "Visual question answering", ("vqav2", "okvqa", "textvqa", "vizwiz", "gqa")),
    Suite("ocr", "Text, documents and charts", ("ocrbench", "textvqa", "docvqa", "chartqa")),
    Suite("hallucination", "Seeing what is not there", ("pope", "chair", "hallusionbench", "mme")),
)
