"""A trainer's files as tasks: documents, conversations and preference pairs."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from vlmeval import notices
from vlmeval.data.columns import CellError, text
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files import labels, layouts, turns
from vlmeval.data.user_files.parts import verbatim
from vlmeval.data.user_files.rows import UnfitMetric, UserFile
from vlmeval.errors import VlmevalError
from vlmeval.records import CONTROL_MARK, Conversation, Message, Sample, content_hash
from vlmeval.scoring.file_metrics import asked_method
from vlmeval.scoring.registry import scorer
from vlmeval.task import FileTask

LONGEST_DOCUMENT, PART = 1_000_000, 100_000
"""In characters."""
_ROOM_FOR_LABEL = 32  # Tokens, for a model that answers in a sentence.


def documents(file: UserFile) -> FileTask:
    if asked_method(file.options.metric) not in (None, "loss", "perplexity"):
        raise UnfitMetric("It is plain text, which has a perplexity or a loss.")

    def document(name: str, row: TableRow) -> Sample:
        cell = file.columns.cell(row, "text")
        if not text(cell):
            raise CellError("the text is empty")
        return Sample(name, verbatim(cell))

    whole = file.samples(document)
    samples = [part for sample in whole for part in _in_parts(sample)]
    if len(samples) > len(whole):
        file.notes.append(notices.TEXT_IN_PARTS(longest=LONGEST_DOCUMENT, size=PART))
    texts = [sample.prompt for sample in whole]
    if _method_of_documents(file, texts) == "perplexity":
        return file.task(samples, scorer(file.options.metric or "perplexity"), method="perplexity", use_chat=False)
    scoring = scorer(file.options.metric or "text_loss")
    return file.task(samples, scoring, method="text_loss", use_chat=False, version=_version(texts))


def _method_of_documents(file: UserFile, texts: list[str]) -> str:
    """Rows are a trainer's. A .txt is prose, which is scored as lm-eval does, unless it has a trainer's marks."""
    if file.options.metric or file.path.suffix.lower() != ".txt":
        return asked_method(file.options.metric) or "loss"
    if mark := next(filter(None, map(CONTROL_MARK.search, texts)), None):
        raise VlmevalError(
            "{path} has control tokens such as {mark}. Pass --metric loss to score it as a trainer does, or --metric "
            "perplexity to count them as text, as lm-eval does.",
            path=file.path,
            mark=mark[0],
        )
    return "perplexity"


def _version(scored_texts: Iterable[str]) -> int:
    """Stored runs of version 1 counted control tokens as bytes, under the keys that these requests have."""
    return 2 if any(map(CONTROL_MARK.search, scored_texts)) else 1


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


def losses(file: UserFile) -> FileTask:
    in_turns = layouts.is_in_turns(file.columns)

    def item(name: str, row: TableRow) -> Sample:
        read = turns.conversation(file, row) if in_turns else turns.flat_conversation(file, row, _question(file, row))
        said = _with_answer(file, row, read).turns
        replies = [at for at, turn in enumerate(said) if turn.role == "assistant" and not turn.masked]
        if not replies:
            raise CellError("it has no reply of the assistant's to score" if in_turns else "the answer is empty")
        last = said[replies[-1]]
        return Sample(
            name,
            turns.shown(said[: replies[-1]]),
            (last.text + last.tool_calls,),
            pictures=turns.pictures_of(said),
            conversation=replace(read, turns=said),
        )

    samples = file.samples(item)
    said = (turn for sample in samples if sample.conversation for turn in sample.conversation.turns)
    replies = [turn for turn in said if turn.role == "assistant"]
    version = _version(reply.text + reply.reasoning for reply in replies)
    answers = [sample.references[0] for sample in samples]
    captions = not file.options.metric and any(sample.pictures for sample in samples)
    if file.options.metric or any(reply.reasoning for reply in replies) or not labels.are_short_answers(answers):
        return file.task(
            samples, scorer(file.options.metric or "loss"), method="loss", version=version, captions=captions
        )
    room = max([_ROOM_FOR_LABEL, *(len(answer.encode()) for answer in answers)])
    return file.task(
        samples, scorer("label_loss"), method="loss", version=version, max_new_tokens=room, captions=captions
    )


def _question(file: UserFile, row: TableRow) -> str:
    question = file.question(row)
    if not question:
        raise CellError("the question is empty")
    return question


def _with_answer(file: UserFile, row: TableRow, read: Conversation) -> Conversation:
    """Turns that end in a question are answered by the row's column of answers."""
    said = read.turns[:-1] if turns.is_placeholder(read.turns[-1]) else read.turns
    if said and said[-1].role != "assistant" and (answer := verbatim(file.columns.cell(row, "answer"))):
        said = (*said, Message("assistant", answer))
    return replace(read, turns=said)


def preferences(file: UserFile) -> FileTask:
    if asked_method(file.options.metric) not in (None, "rank"):
        raise UnfitMetric("It has preference pairs, so its metric is acc.")

    def pair(name: str, row: TableRow) -> Sample:
        chosen, rejected = _sides(file, row)
        most_shared = min(len(chosen.turns), len(rejected.turns)) - 1  # Each keeps its last reply.
        shared = 0
        while shared < most_shared and _are_same(chosen.turns[shared], rejected.turns[shared]):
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


def _are_same(one: Message, other: Message) -> bool:
    """A picture that each side names is opened twice, so only its content shows it to be the same."""
    return content_hash(replace(one, masked=False)) == content_hash(replace(other, masked=False))


def _sides(file: UserFile, row: TableRow) -> tuple[Conversation, Conversation]:
    """The two whole conversations: the chosen one, and the rejected one."""
    if file.columns.has("chosen"):
        chosen, rejected = (turns.read_reply(file, row, role) for role in ("chosen", "rejected"))
        opening = Conversation(()) if _asks(chosen) else _opening(file, row)
        chosen = _after(opening, chosen)
    else:  # The rejected reply takes the place of all that follows the last question.
        chosen, rejected = _with_answer(file, row, _opening(file, row)), turns.read_reply(file, row, "rejected")
        asked = max((at + 1 for at, turn in enumerate(chosen.turns) if turn.role == "user"), default=0)
        opening = replace(chosen, turns=chosen.turns[:asked])
    rejected = rejected if _asks(rejected) else _after(opening, rejected)
    for role, side in (("chosen", chosen), ("rejected", rejected)):
        last = side.turns[-1] if side.turns else Message("user", "")
        if last.role != "assistant" or last.masked or turns.is_placeholder(last):
            raise CellError("{role} must end in a reply of the assistant's, which is not masked", role=role)
    return chosen, rejected


def _asks(side: Conversation) -> bool:
    """Whether it opens with its own question, and so is more than a reply."""
    return side.turns[0].role in ("system", "user")


def _opening(file: UserFile, row: TableRow) -> Conversation:
    """What the row has beside its replies."""
    if file.columns.peek(row, "conversations"):
        return turns.all_turns(file, row)
    if turns.is_turns(file.columns.peek(row, "question")):
        return turns.read_turns(file, row, "question")
    question = file.question(row)
    return turns.after_history(file, row, question) if question else Conversation(())


def _after(opening: Conversation, reply: Conversation) -> Conversation:
    return Conversation((*opening.turns, *reply.turns), reply.tools or opening.tools)
