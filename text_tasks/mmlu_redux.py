"""MMLU-Redux 2.0: those of 100 questions in each MMLU subject in which its annotators found no fault."""

from collections.abc import Iterator
from typing import Any

from text_tasks.exams import subjects_of
from text_tasks.letters import by_first_match, listing
from vlmeval import Sample, Source, Task

_SUBJECTS = subjects_of("mmlu")
_COLUMNS = ("question", "choices", "answer", "error_type")
_ASK = "Please respond with the correct letter (A, B, C or D) without any additional comments, only the correct letter:"


def samples(*tables: list[dict[str, Any]]) -> Iterator[Sample]:
    for subject, rows in zip(_SUBJECTS, tables, strict=True):
        instruction = f"The following are multiple choice questions (with answers) about {subject['title']}.\n\n"
        # lm-eval reads someone's copy of just these rows.
        for index, row in enumerate(row for row in rows if row["error_type"] == "ok"):
            yield Sample(
                f"{subject['subject']}/{index}",
                f"{row['question'].strip()}\n{listing(row['choices'])}{_ASK}",
                ("ABCD"[int(row["answer"])],),
                categories={"group": tuple(subject["groups"].split()), "subject": subject["subject"]},
                instruction=instruction,
                extra={"options": row["choices"]},
            )


TASK = Task(
    "mmlu_redux_generative",
    "MMLU without its faulty questions",
    tuple(Source("edinburgh-dawg/mmlu-redux-2.0", subject["subject"], columns=_COLUMNS) for subject in _SUBJECTS),
    samples,
    by_first_match("exact_match,default", "([A-D])"),  # So `Answer: C` is A.
    size=5330,
    max_new_tokens=256,
    stops=("</s>",),
    subtask_axis="subject",
    subtask_suffix="_generative",
    citation="Gema et al. 2024, arXiv:2406.04127",
)
