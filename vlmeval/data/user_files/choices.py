"""Questions with choices: ranked as texts, or listed under letters."""

import itertools
import re
from dataclasses import replace

from vlmeval import notices
from vlmeval.data.columns import LETTERS, CellError, items, text
from vlmeval.data.gold import gold_indices, several_letters
from vlmeval.data.table_types import TableRow
from vlmeval.data.user_files.rows import UnfitMetric, UserFile
from vlmeval.languages import tr
from vlmeval.records import Sample
from vlmeval.scoring.extraction.letters import listed_options
from vlmeval.scoring.extraction.option_lists import names_other_options
from vlmeval.scoring.extraction.text import is_chinese
from vlmeval.scoring.file_metrics import asked_method
from vlmeval.scoring.registry import scorer
from vlmeval.task import FileTask

_ROTATION = 1_000_000  # VLMEvalKit adds this to a question's index for each rotation of its options.
_ASK_FOR_ONE = ("Answer with the option's letter from the given choices directly.", "请直接回答选项的字母。")
_ASK_FOR_ALL = (
    "One or more options are right. Answer with the letters of all of them directly.",
    "正确的选项可能不止一个，请直接回答所有正确选项的字母。",
)


def read_choices(file: UserFile, row: TableRow) -> tuple[str, ...]:
    listed = file.columns.cell(row, "choices")
    if isinstance(listed, dict):  # As ARC stores them, or by letter.
        listed = listed.get("text") or [listed[letter] for letter in sorted(listed)]
    choices = list(map(text, items(listed)))
    if not choices and file.columns.has("a") and file.columns.has("b"):
        letters = itertools.takewhile(file.columns.has, LETTERS.lower())
        choices = [text(file.columns.cell(row, letter, "choice")) for letter in letters]
    while choices and not choices[-1]:
        choices.pop()
    if "" in choices:
        raise CellError("choice {letter} is empty, but a later one is not", letter=LETTERS[choices.index("") % 26])
    if len(choices) == 1 or len(choices) > len(LETTERS):
        raise CellError('there must be 2 to 26 choices, not {count}. Write ["a", "b"], or a|b', count=len(choices))
    return tuple(choices)


def choice_task(file: UserFile, samples: list[Sample], own_prompts: bool) -> FileTask:
    """With `own_prompts`, the file's conversations already list the options under their letters."""
    if asked_method(file.options.metric) not in (None, "rank"):
        raise UnfitMetric("It has choices, so its metric is acc.")
    golds = _golds(file, samples)
    if several := sum(len(gold) > 1 for gold in golds.values()):
        file.notes.append(notices.SEVERAL_RIGHT(count=several, total=len(samples)))
        asked = [_with_several_right(sample, golds[sample.id], own_prompts) for sample in samples if sample.id in golds]
        return file.task(asked, scorer("several"))

    samples = [replace(sample, references=(), gold=golds[sample.id][0]) for sample in samples if sample.id in golds]
    if not (file.is_vlmevalkit or own_prompts or file.options.method == "generate"):
        return file.task(list(map(_for_ranking, samples)), scorer("acc_norm"), method="rank", as_reply=True)
    circular = file.is_vlmevalkit and _is_circular({sample.id for sample in samples})
    lettered = [_lettered(sample, _ASK_FOR_ONE, own_prompts) for sample in samples]
    if circular:
        lettered = [replace(sample, group=str(int(sample.id) % _ROTATION)) for sample in lettered]
    return file.task(lettered, scorer("circular" if circular else "choice"), as_reply=True)


def is_mixed(samples: list[Sample]) -> bool:
    """Whether open questions stand among those with choices.

    A few rows may only have lost their choices, and so may any whose answer is a letter or a choice's number.
    """
    closed = [sample for sample in samples if sample.choices]
    marks = {
        *LETTERS,
        *(one.references[0] for one in closed if one.references and one.references[0] not in one.choices),
    }
    others = [sample for sample in samples if not sample.choices and sample.references]
    open_ones = [one for one in others if one.references[0] not in marks or listed_options(one.prompt)]
    return len(open_ones) >= max(2, len(samples) / 10, len(others) / 2)


def among_open_questions(file: UserFile, samples: list[Sample], own_prompts: bool) -> list[Sample]:
    """All as questions to be answered in words. Choices that a question does not name are listed under letters."""
    golds = _golds(file, [sample for sample in samples if sample.choices])

    def opened(sample: Sample) -> Sample:
        gold = golds.get(sample.id)
        if not gold:
            return replace(sample, choices=())
        if len(gold) == 1 and all(_names(sample.prompt, choice) for choice in sample.choices):
            return replace(sample, references=(sample.choices[gold[0]],), choices=())
        asked = _lettered(sample, _ASK_FOR_ONE if len(gold) == 1 else _ASK_FOR_ALL, own_prompts)
        letters = "".join(LETTERS[index] for index in gold)
        return replace(asked, references=(letters,), choices=(), extra=sample.extra)

    return list(map(opened, samples))


def _names(question: str, choice: str) -> bool:
    return bool(re.search(rf"(?<![A-Za-z0-9]){re.escape(choice)}(?![A-Za-z0-9])", question))


def _golds(file: UserFile, samples: list[Sample]) -> dict[str, tuple[int, ...]]:
    """The indices of each item's right choices, by its id. An item that is at fault has none."""
    golds = {}
    single = []
    for sample in samples:
        if not sample.choices:
            file.add_problem(sample, tr("there are no choices, though most rows have them. Add them, or drop it"))
        elif several := several_letters(sample.references, sample.choices):
            golds[sample.id] = several
        elif len(sample.references) != 1:
            file.add_problem(sample, tr("where several options are right, give their letters, as in AC"))
        else:
            single.append(sample)
    questions = [(sample.references[0], sample.choices) for sample in single]
    places = [file.places[sample.id] for sample in single]
    for sample, gold in zip(single, gold_indices(questions, places, file.options.gold), strict=True):
        if gold is None:
            answer, count = sample.references[0], len(sample.choices)
            fault = tr("the answer {answer!r} is none of the {count} choices", answer=answer, count=count)
            file.add_problem(sample, fault)
        else:
            golds[sample.id] = (gold,)
    return golds


def _is_circular(ids: set[str]) -> bool:
    """Whether some ids are rotations, and each rotation's question is there too."""
    if not all(name.isascii() and name.isdigit() for name in ids):
        return False
    return any(int(name) >= _ROTATION for name in ids) and all(str(int(name) % _ROTATION) in ids for name in ids)


def _lettered(sample: Sample, ask: tuple[str, str], own_prompt: bool) -> Sample:
    letters = tuple(LETTERS[: len(sample.choices)])
    lettered = replace(sample, choices=letters, extra={"options": sample.choices})
    if own_prompt or sample.choices == letters:  # The question lists the options itself.
        return lettered
    english, chinese = ask
    return _followed_by(lettered, f"{_listing(sample)}\n{chinese if is_chinese(sample.prompt) else english}")


def _for_ranking(sample: Sample) -> Sample:
    """Each choice is ranked alone after the question, where `all of the above` would have nothing above it."""
    needs_list = any(map(names_other_options, sample.choices)) and not listed_options(sample.prompt)
    return _followed_by(sample, _listing(sample)) if needs_list else sample


def _listing(sample: Sample) -> str:
    return "".join(f"\n{letter}. {option}" for letter, option in zip(LETTERS, sample.choices, strict=False))


def _followed_by(sample: Sample, ending: str) -> Sample:
    conversation = sample.conversation
    if conversation:
        *earlier, question = conversation.turns
        conversation = replace(conversation, turns=(*earlier, replace(question, text=question.text + ending)))
    return replace(sample, prompt=sample.prompt + ending, conversation=conversation)


def _with_several_right(sample: Sample, gold: tuple[int, ...], own_prompt: bool) -> Sample:
    """Its answer is a set of letters, which is no closed list to rank."""
    answer = "".join(LETTERS[index] for index in gold)
    return replace(_lettered(sample, _ASK_FOR_ALL, own_prompt), references=(answer,), choices=())
