"""A file of questions, or of conversations to be continued, as a task that is scored on its replies."""

import contextlib
from dataclasses import replace

from vlmeval import notices
from vlmeval.data.columns import CellError, text
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files import answers, captions, labels, layouts, turns
from vlmeval.data.user_files.choices import among_open_questions, choice_task, is_mixed, read_choices
from vlmeval.data.user_files.roles import LABELS
from vlmeval.data.user_files.rows import UnfitMetric, UserFile
from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.records import Conversation, Message, Sample
from vlmeval.scoring.extraction.text import is_chinese
from vlmeval.scoring.file_metrics import DEFAULT, DESCRIBE, LONG_REPLY, FileMetric, file_metrics
from vlmeval.scoring.registry import scorer
from vlmeval.scoring.structured import TOOL_CALL
from vlmeval.task import FileTask

_SHORT_REPLY = 64  # Tokens.
_LONG_ANSWER = 48  # Characters. In Chinese, each may be a token.


def questions(file: UserFile) -> FileTask:
    in_turns = layouts.is_in_turns(file.columns)
    has_captions = file.columns.has("caption")
    if file.describes:
        captions.keep_one_split(file)
    if not (in_turns or has_captions):
        _require_question(file)
    metric = answers.choose_metric(file, _final_replies(file) if in_turns else [])

    def item(item_id: str, row: TableRow) -> Sample:
        extra = (captions.labelled if file.describes else answers.in_own_column)(file, row, metric)
        if in_turns:
            whole = turns.conversation(file, row)
            if file.describes and not file.columns.has("answer", "answers"):
                whole = _first_exchange(whole)
            asked, reply = _before_reply(whole, at_call=metric.answers == "tool_calls")
            references = answers.references(file, row, metric, reply)
        else:
            references = captions.in_row(file, row) if has_captions else answers.references(file, row, metric, None)
            wanted = [*references, *extra.get(metric.role, ())]
            asked = turns.flat_conversation(file, row, _question(file, row, metric, wanted))
        is_one_question = len(asked.turns) == 1 and asked.turns[0].role == "user" and not asked.tools
        return Sample(
            item_id,
            turns.shown(asked.turns),
            references,
            read_choices(file, row),
            pictures=turns.pictures_of(asked.turns),
            extra=extra,
            conversation=None if is_one_question else asked,
        )

    samples = file.samples(item)
    if file.describes:
        samples = captions.by_picture(file, samples, metric)
    if any(sample.choices for sample in samples):
        if not metric.scorer.metrics:
            raise _missing(file, "answer")
        if not is_mixed(samples):
            return choice_task(file, samples, own_prompts=in_turns)
        samples = among_open_questions(file, samples, own_prompts=in_turns)
    if file.asks_model and _all_ask_the_same(samples):  # Replies from elsewhere were made with what is missing.
        file.notes.append(notices.SAME_PROMPT())
    return _open_task(file, samples, metric, _reply_tokens(samples, metric, in_turns))


def _reply_tokens(samples: list[Sample], metric: FileMetric, in_turns: bool) -> int:
    """A reply that answers as the file does must not be cut off before it gets there."""
    lengths = [len(sample.references[0]) for sample in samples if sample.references]
    if callable(metric.reply_tokens):
        return metric.reply_tokens(max(lengths, default=1))
    are_long = sum(length > _LONG_ANSWER for length in lengths) > len(samples) / 10
    return metric.reply_tokens or (LONG_REPLY if in_turns or are_long else _SHORT_REPLY)


def _require_question(file: UserFile) -> None:
    columns = file.columns
    if columns.has("question") or (file.metric and file.metric.prompts):
        return
    # A text with a label is what is asked about, so a --prompt that does not place it is added to it.
    is_labelled = columns.has("text") and columns.column("answer") in LABELS
    if file.options.prompt and (not is_labelled or file.fields() & {"text", columns.column("text")}):
        return
    if not (columns.has("text") and columns.has("answer", "answers")):
        raise _missing(file, "question")
    columns.assign("question", columns.column("text"))  # A text with its label.


def _missing(file: UserFile, role: str) -> VlmevalError:
    return VlmevalError(
        "{path} has no column {role}. It has {columns}. Rename one, or name it with --column {role}=NAME.",
        path=file.path,
        role=role,
        columns=file.columns.listing(),
    )


def _question(file: UserFile, row: TableRow, metric: FileMetric, wanted: list[str]) -> str:
    """Where the file has none, the metric asks in the language of what is `wanted`."""
    question = file.question(row)
    if not question and not file.columns.has("question") and (metric.prompts or file.describes):
        english, chinese = metric.prompts or DESCRIBE
        question = chinese if wanted and is_chinese(wanted[0]) else english
    if not question:
        raise CellError("the question is empty")
    if file.is_vlmevalkit and (hint := text(file.columns.cell(row, "hint"))):
        return f"Hint: {hint}\n{question}"
    return question


def _final_replies(file: UserFile) -> list[Message]:
    """The assistant's turn that each conversation ends in, where it does."""
    replies = []
    for row in file.columns.rows:
        with contextlib.suppress(CellError):  # It is reported when the row becomes an item.
            last = turns.all_turns(file, row).turns[-1]
            if last.role == "assistant" and not turns.is_placeholder(last):
                replies.append(last)
    return replies


def _first_exchange(whole: Conversation) -> Conversation:
    """A later reply follows others that have described the picture."""
    end = next((at + 1 for at, turn in enumerate(whole.turns) if turn.role == "assistant"), len(whole.turns))
    return replace(whole, turns=whole.turns[:end])


def _before_reply(whole: Conversation, at_call: bool) -> tuple[Conversation, Message | None]:
    """The turns before the last reply, and that reply.

    `at_call` takes the last reply that calls a tool, if one does. A whole exchange ends in words after the tool's
    result, and by those alone a model that never calls a tool would be right every time.
    """
    said = [turn for turn in whole.turns if turn.role != "system" or turn.text]  # An empty one only carried the tools.
    calling = [
        at for at, turn in enumerate(said) if turn.role == "assistant" and (turn.tool_calls or TOOL_CALL in turn.text)
    ]
    if at_call and calling:
        said = said[: calling[-1] + 1]
    reply = said.pop() if said and said[-1].role == "assistant" else None
    if not said or said[-1].role not in ("user", "tool"):
        raise CellError("the conversation has no question before its last reply")
    if reply is not None and turns.is_placeholder(reply):
        reply = None
    return replace(whole, turns=tuple(said)), reply


def _all_ask_the_same(samples: list[Sample]) -> bool:
    if any(sample.pictures for sample in samples):
        return False
    wanted = {(sample.references, str(sample.extra)) for sample in samples}  # With a metric's own column.
    return len({sample.prompt for sample in samples}) == 1 and len(wanted) > 1


def _open_task(file: UserFile, samples: list[Sample], metric: FileMetric, new_tokens: int) -> FileTask:
    if metric.method == "rank":
        raise UnfitMetric("It has no choices, so it has no acc.")
    ranking = file.options.method == "rank"
    all_yes_or_no = samples and all(map(labels.yes_or_no, samples))
    if all_yes_or_no and metric.name == DEFAULT and (ranking or file.is_vlmevalkit):
        metric = file_metrics()["yes_no"]
    if metric.answers == "yes_no":
        _require_yes_or_no(file, samples)
        samples = [labels.as_yes_no(sample) for sample in samples]
    if ranking and (choices := labels.labels(metric, samples)):
        closed = [labels.as_choice(sample, choices) for sample in samples]
        return file.task(closed, scorer("acc_norm"), method="rank", as_reply=True)
    scoring = labels.scorer_for(metric, samples)
    captioned = metric.describes and not metric.columns  # Retrieval would leave a metric's own column unused.
    return file.task(
        samples, scoring, max_new_tokens=new_tokens, as_reply=True, judged=metric.judged, captions=captioned
    )


def _require_yes_or_no(file: UserFile, samples: list[Sample]) -> None:
    others = [sample for sample in samples if labels.yes_or_no(sample) is None]
    if len(others) > len(samples) / 2:  # A few others are slips, and are refused by their lines.
        raise UnfitMetric("Its answers are not yes or no.")
    for sample in others:
        file.add_problem(sample, tr("the answer is not yes or no"))
