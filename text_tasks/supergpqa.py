"""SuperGPQA: graduate questions with up to ten options, by its authors' zero-shot protocol."""

import re
from collections.abc import Iterator
from typing import Any

from text_tasks.letters import REASONED, letters, listing
from vlmeval import Sample, Source, Task, scorer

_AXES = ("discipline", "difficulty", "field")
_ASK = (
    "Answer the following multiple choice question. There is only one correct answer. The last line of your response "
    "should be in the format 'Answer: $LETTER' (without quotes), where LETTER is one of A, B, C, D, E, F, G, H, I, "
    "or J."
)

# The authors' rule: what may lead to an answer, and the brackets and LaTeX that may stand around it.
_THE_ANSWER = r"[Tt]he\s+(?:\w+\s+)?(?:answer|option)(?:\w+\s+)?\s+"
_AT_THE_START = r"^[^\w\r\n]*"
_LEADS_TO_LETTER = (_THE_ANSWER + r"is?:?\s*", r"Answer[*\s]*:\s*", _AT_THE_START)
_LEADS_TO_TEXT = (_THE_ANSWER + r"is:?\s*", r"(?i:Answer)\s*", _AT_THE_START)
_OPENING = r"(?:\\(?:boxed|mathbf|mathrm|text)\{|[*${(\[\\])*?\s*"
_CLOSING = r"[\\}$)\]]*(?:[\s:.*)]|$)"


def samples(rows: list[dict[str, Any]]) -> Iterator[Sample]:
    for row in rows:
        choices = letters(row["options"])
        yield Sample(
            row["uuid"],
            f"{_ASK}\n\n{row['question']}\n{listing(row['options'], '{}) {}')}",
            choices=choices,
            gold=choices.index(row["answer_letter"]),
            categories={axis: row[axis] for axis in _AXES},
            extra={"options": row["options"]},
        )


def _find(answers: str, leads: tuple[str, ...], reply: str, flags: int = 0) -> str | None:
    """In the last line, or else in the whole reply."""
    for text in (reply.rpartition("\n")[2], reply):
        for lead in leads:
            if found := re.search(f"{lead}{_OPENING}({answers}){_CLOSING}", text, flags):
                return found[1]
    return None


def official(sample: Sample, reply: str) -> str | None:
    """A letter is found in either case and compared in one, so `answer: b` is wrong, and `A cat` means A."""
    reply = reply.rstrip()
    if letter := _find("[A-J]", _LEADS_TO_LETTER, reply, re.IGNORECASE):
        return letter
    options = sample.extra["options"]
    text = _find("|".join(map(re.escape, options)), _LEADS_TO_TEXT, reply)
    return sample.choices[options.index(text)] if text else None


TASK = Task(
    "supergpqa",
    "Graduate questions in 285 subjects",
    (Source("m-a-p/SuperGPQA", split="train", columns=("uuid", "question", "options", "answer_letter", *_AXES)),),
    samples,
    REASONED.with_official(scorer("choice", official)),
    size=26_529,
    max_new_tokens=4096,
    citation="Du et al. 2025, arXiv:2502.14739",
)
