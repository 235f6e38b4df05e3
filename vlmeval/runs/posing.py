"""Pose an item as a request: examples, delimiters and the spellings of its choices."""

from collections.abc import Sequence

from vlmeval.records import Message, Sample
from vlmeval.task import Task


def messages(task: Task, sample: Sample, examples: Sequence[Sample], chat: bool) -> tuple[Message, ...]:
    """Without a chat template the messages are simply joined, so their texts carry the delimiters."""
    turns = [Message("system", sample.instruction)] if sample.instruction else []
    for example in examples:
        answer = example.lead_in + _gap(example.lead_in, example.answers[0], " ") + example.answers[0]
        if not chat and task.shots:
            gap = _gap(example.prompt, answer, task.delimiter) if example.lead_in else task.delimiter
            answer = gap + answer + task.shots.delimiter
        turns += [Message("user", example.prompt, example.pictures), Message("assistant", answer)]
    turns.append(Message("user", sample.prompt, sample.pictures))
    if sample.lead_in:
        gap = "" if chat else _gap(sample.prompt, sample.lead_in, task.delimiter)
        turns.append(Message("assistant", gap + sample.lead_in))
    return tuple(turns)


def _gap(before: str, after: str, delimiter: str) -> str:
    return delimiter if before and not before[-1].isspace() and not after[:1].isspace() else ""


def continuations(task: Task, sample: Sample, chat: bool) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """The texts to score, and the choice that each spells if some choice has several.

    A model that would say `Yes` should not lose for being offered `yes`, so the two are summed.
    """
    spelt = list(enumerate(sample.choices))
    if task.as_reply:
        others = [(at, choice[0].swapcase() + choice[1:]) for at, choice in spelt if len(choice) > 1]
        spelt += [(at, other) for at, other in others if other not in sample.choices]
    opens_reply = chat and not sample.lead_in[-1:].strip()
    texts = tuple(("" if opens_reply else task.delimiter) + spelling for _, spelling in spelt)
    return texts, tuple(at for at, _ in spelt) if len(spelt) > len(sample.choices) else ()
