"""A trainer's files as tasks: documents, conversations and preference pairs."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

from vlmeval import notices
from vlmeval.data.columns import CellError, structure, text
from vlmeval.data.own import turns
from vlmeval.data.own.rows import OwnFile, UnfitMetric
from vlmeval.data.tables import TableRow
from vlmeval.records import Conversation, Message, Sample
from vlmeval.scoring.named import scorer
from vlmeval.task import FileTask

LONGEST_DOCUMENT, PART = 1_000_000, 100_000
"""In characters."""


def documents(file: OwnFile) -> FileTask:
    if file.options.metric not in (None, "loss"):
        raise UnfitMetric("It is plain text, which has a perplexity or a loss.")

    def document(name: str, row: TableRow) -> Sample:
        cell = file.columns.cell(row, "text")
        if not text(cell):
            raise CellError("the text is empty")
        return Sample(name, turns.verbatim(cell))

    whole = file.samples(document)
    samples = [part for sample in whole for part in _in_parts(sample)]
    if len(samples) > len(whole):
        file.notes.append(notices.TEXT_IN_PARTS(longest=LONGEST_DOCUMENT, size=PART))
    if file.options.metric == "loss":
        return file.task(samples, scorer("loss"), method="text_loss", use_chat=False)
    return file.task(samples, scorer("perplexity"), method="perplexity", use_chat=False)


def _in_parts(document: Sample) -> Iterator[Sample]:
    """A tokenizer needs some hundred bytes for each character, and a run resumes only between items."""
    content = document.prompt
    if len(content) <= LONGEST_DOCUMENT:
        yield document
        return
    start = 0
    for number in itertools.count(1):
        end = start + PART
        if end < len(content):
            after_breaks = (content.rfind(mark, start + PART // 2, end) + 1 for mark in ("\n", "。", " "))
            end = next(filter(None, after_breaks), end)
        yield replace(document, id=f"{document.id}/{number}", prompt=content[start:end])
        if end >= len(content):
            return
        start = end


def losses(file: OwnFile, in_turns: bool) -> FileTask:
    """`in_turns` if the file has a column of conversations, and not one of questions."""

    def item(name: str, row: TableRow) -> Sample:
        read = turns.conversation(file, row) if in_turns else _flat_question(file, row)
        said = list(read.turns)
        if turns.is_placeholder(said[-1]):
            said.pop()
        if said and said[-1].role != "assistant" and (answer := turns.verbatim(file.columns.cell(row, "answer"))):
            said.append(Message("assistant", answer))
        replies = [at for at, turn in enumerate(said) if turn.role == "assistant"]
        if not replies:
            raise CellError("it has no reply of the assistant's to score" if in_turns else "the answer is empty")
        last = said[replies[-1]]
        return Sample(
            name,
            turns.shown(said[: replies[-1]]),
            (last.text + last.tool_calls,),
            pictures=turns.pictures_of(said),
            conversation=replace(read, turns=tuple(said)),
        )

    return file.task(file.samples(item), scorer("loss"), method="loss")


def _flat_question(file: OwnFile, row: TableRow) -> Conversation:
    question = file.question(row)
    if not question:
        raise CellError("the question is empty")
    return turns.flat_conversation(file, row, question)


def preferences(file: OwnFile) -> FileTask:
    if file.options.metric not in (None, "acc"):
        raise UnfitMetric("It has preference pairs, so its metric is acc.")

    def pair(name: str, row: TableRow) -> Sample:
        opening = _opening(file, row)
        chosen, rejected = (_side(file, row, role, opening) for role in ("chosen", "rejected"))
        most_shared = min(len(chosen.turns), len(rejected.turns)) - 1  # Each keeps its last reply.
        shared = 0
        while shared < most_shared and chosen.turns[shared] == rejected.turns[shared]:
            shared += 1
        if not shared:
            raise CellError("chosen and rejected must answer one question: a column of its own, or their first turn")
        common = turns.in_context(file, row, replace(chosen, turns=chosen.turns[:shared]))
        endings = (chosen.turns[shared:], rejected.turns[shared:])
        if any(turn.pictures for ending in endings for turn in ending):
            raise CellError("a picture comes after chosen and rejected have parted")
        return Sample(
            name,
            turns.shown(common.turns),
            choices=tuple(ending[-1].text + ending[-1].tool_calls for ending in endings),
            gold=0,
            pictures=turns.pictures_of(common.turns),
            conversation=replace(common, endings=endings),
        )

    return file.task(file.samples(pair), scorer("preference"), method="preference")


def _opening(file: OwnFile, row: TableRow) -> Conversation:
    """What both replies answer, unless their own turns say so."""
    own = file.columns.peek(row, "chosen")
    if turns.is_turns(own) and len(structure(own)) > 1:
        return Conversation(())
    for role in ("conversations", "question"):
        if turns.is_turns(file.columns.peek(row, role)):
            return turns.read_turns(file, row, role)
    question = file.question(row)
    return turns.after_history(file, row, question) if question else Conversation(())


def _side(file: OwnFile, row: TableRow, role: str, opening: Conversation) -> Conversation:
    """One of the two whole conversations."""
    cell = file.columns.cell(row, role)
    if turns.is_turns(cell) or isinstance(cell, dict):
        own = turns.read_turns(file, row, role)
    else:
        own = Conversation((Message("assistant", turns.verbatim(cell)),))
    if own.turns[-1].role != "assistant" or turns.is_placeholder(own.turns[-1]):
        raise CellError(f"{role} must end in a reply of the assistant's")
    return Conversation((*opening.turns, *own.turns), own.tools or opening.tools)
