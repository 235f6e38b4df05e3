"""Make an item into a request: examples, delimiters and the spellings of its choices."""

from collections.abc import Sequence
from dataclasses import replace

from vlmeval.records import Message, Picture, Request, Sample
from vlmeval.task import Task


def messages(task: Task, sample: Sample, examples: Sequence[Sample], chat: bool) -> tuple[Message, ...]:
    """Without a chat template the messages are simply joined, so their texts carry the delimiters."""
    if sample.conversation:
        turns_given = sample.conversation.turns
        return _joinable(turns_given) if task.method == "generate" and not chat else turns_given
    turns = [Message("system", sample.instruction)] if sample.instruction else []
    for example in (_filled(example, task.blank) for example in examples):
        answer = example.lead_in + _gap(example.lead_in, example.answers[0], " ") + example.answers[0]
        if not chat and task.shots:
            gap = _gap(example.prompt, answer, task.delimiter) if example.lead_in else task.delimiter
            answer = gap + answer + task.shots.delimiter
        turns += [Message("user", example.prompt, example.pictures), Message("assistant", answer)]
    turns.append(Message("user", _around(task.blank, sample)[0], sample.pictures))
    if sample.lead_in:
        gap = "" if chat else _gap(sample.prompt, sample.lead_in, task.delimiter)
        turns.append(Message("assistant", gap + sample.lead_in))
    return tuple(turns)


def _around(blank: str, sample: Sample) -> tuple[str, str]:
    """The prompt before its blank, and after it. A prompt without one is all before."""
    before, _, after = sample.prompt.partition(blank) if blank else (sample.prompt, "", "")
    return before, after.strip()


def _filled(example: Sample, blank: str) -> Sample:
    """A worked example with a blank has the right choice in it, and the rest of its text as its answer."""
    before, after = _around(blank, example)
    return replace(example, prompt=before + example.answers[0], references=(after,)) if after else example


def _joinable(turns: Sequence[Message]) -> tuple[Message, ...]:
    """A conversation as plain text, a turn on each line."""
    return tuple(replace(turn, text=f"{turn.text}\n") for turn in turns)


def for_last_reply(loss: Request, max_new_tokens: int) -> Request:
    """Asks the model for its own reply in place of the last one that the loss is taken of."""
    last = max(at for at, turn in enumerate(loss.messages) if turn.role == "assistant" and not turn.masked)
    before = loss.messages[:last]
    turns = before if loss.chat else _joinable(before)
    return replace(loss, kind="generate", messages=turns, max_new_tokens=max_new_tokens)


def with_system(messages: tuple[Message, ...], system: str, chat: bool) -> tuple[Message, ...]:
    """The user's system message comes before the item's own, in one turn, since templates take only one."""
    if messages[0].role != "system":
        return (Message("system", system if chat else f"{system}\n\n"), *messages)
    own, *rest = messages
    return (replace(own, text=f"{system}\n\n{own.text}" if own.text else system), *rest)


def with_picture(request: Request, picture: Picture) -> Request:
    """The same text, about this picture."""
    messages = (replace(message, pictures=(picture,) * len(message.pictures)) for message in request.messages)
    return replace(request, messages=tuple(messages))


def exchange(request: Request, reply: str) -> list[Message]:
    """A request's question and the whole reply to it, as earlier turns of a conversation."""
    question, *lead_in = request.messages[_question_at(request) :]
    said = "".join(message.text for message in lead_in) + reply
    return [question, Message("assistant", said if request.chat else f"{said}\n\n")]


def with_history(request: Request, history: Sequence[Message]) -> Request:
    """The history comes after any instruction and examples, and before the question."""
    at = _question_at(request)
    return replace(request, messages=(*request.messages[:at], *history, *request.messages[at:]))


def _question_at(request: Request) -> int:
    has_lead_in = request.messages[-1].role == "assistant"
    return -2 if has_lead_in else -1


def _gap(before: str, after: str, delimiter: str) -> str:
    return delimiter if before and not before[-1].isspace() and not after[:1].isspace() else ""


def with_choices(request: Request, task: Task, sample: Sample) -> tuple[Request, tuple[int, ...]]:
    """The request with the texts to score, and the choice that each stands for if some choice has several.

    A model that would say `Yes` should not lose for being offered `yes`, so the two are summed. The choices
    (yes, no) give the texts (yes, no, Yes, No), which stand for the choices (0, 1, 0, 1).
    """
    opens_reply = request.chat and not sample.lead_in[-1:].strip()
    delimiter = "" if opens_reply else task.delimiter
    if after_blank := _around(task.blank, sample)[1]:
        endings = (delimiter + after_blank,) * len(sample.choices)
        return replace(request, given=sample.choices, continuations=endings), ()

    spellings = list(sample.choices)
    choice_indices = list(range(len(spellings)))
    if task.as_reply and not task.scorer.per_token:  # A sum over spellings has no one count of tokens.
        for index, choice in enumerate(sample.choices):
            other_case = choice[:1].swapcase() + choice[1:]
            if len(choice) > 1 and other_case not in sample.choices:
                spellings.append(other_case)
                choice_indices.append(index)
    texts = tuple(delimiter + spelling for spelling in spellings)
    return replace(request, continuations=texts), tuple(choice_indices) if len(spellings) > len(sample.choices) else ()
