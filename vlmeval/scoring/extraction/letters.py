"""Read which lettered option a reply chooses, by its letter or else by its text."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from string import ascii_uppercase
from typing import NamedTuple

from vlmeval.scoring.extraction.cutting import Passage, read_answer, whole
from vlmeval.scoring.extraction.deciding import (
    CLOSERS,
    SENTENCE_END,
    STANDS_ALONE,
    Candidate,
    Priority,
    affirmed,
    concludes,
    decide,
    text_before,
)
from vlmeval.scoring.extraction.phrases import among
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.text import bare, short_answer, tidy
from vlmeval.scoring.extraction.words import ANY, CHINESE, pattern

_LETTER = re.compile(
    r"(?<![A-Za-z0-9\\_^∠△°'])(?<![A-Za-z0-9]-)([A-Za-z])(?![A-Za-z0-9'_^♯♭#]|\+\+|-[A-Za-z0-9]|\.[a-z]\.)"
)
_AFTER_LETTER = pattern(rf"(?:{CLOSERS}{CHINESE.option})?")
_BEFORE_TEXT = re.compile(r"""[)\]}]?[.:,、-]? ?[-("“]? ?""")
_ARTICLE = pattern(rf"[AI] (?!is\b|or\b|and\b|would\b be|{ANY.reason})[a-z]")
_CALLED_AN_OPTION = pattern(rf"{ANY.option} ?[(\[]?\Z")
_LABEL = re.compile(r"[.):、] ?\S")
_IT_IS = pattern(r"\b(?:it is|it's) \Z")
_IS = pattern(rf"(?:\b(?:is|be|so)|[是为]|(?:^|{SENTENCE_END})\W{{0,4}}),? ?[(\[\"“]?\Z")
_ENDS_SENTENCE = re.compile(rf"{CLOSERS}(?:\Z|{SENTENCE_END})")
_IS_THE = pattern(r"(?:\b(?:is|are|be)(?: an?| the| option)?|[是为](?:选项)?) ?\(?\Z")
_ENDS_LIST = pattern(f"{STANDS_ALONE.pattern}| ?[都均]?{ANY.approves}")
_EARLY = 200  # Characters.
_CAPITALS = re.compile(r"(?<![A-Za-z])[A-Z]+(?![a-z])")
_ENTRY = re.compile(r"(?<![A-Za-z])([A-Z])(?:[.:)] ?(?=\S)|、(?![A-Z])|(?=\n))|(?<=\n)([A-Z])\Z")
_OPTION_LABELS = [re.compile(rf"{before}[(（]?([A-Z])[.):、．：）] ?") for before in ("(?m)^", "(?<![A-Za-z])")]
_OPENS_LINE = re.compile(r"(?:^|\n)\W{0,4}\Z")


def read_choice(reply: str, options: Sequence[str], question: str = "") -> Extraction:
    """The answer is the option's letter. An option's text may be empty, if it is not known."""
    by_letter = dict(zip(ascii_uppercase, options, strict=False))
    # Before anything is cut, since an option may look like a greeting or a loop.
    return _by_very_text(whole(reply), by_letter) or read_answer(reply, question, lambda part: _read(part, by_letter))


def _by_very_text(passage: Passage, options: dict[str, str]) -> Extraction | None:
    """An option's very text stands over any letter in it, as in "Vitamin A", unless it is itself a letter."""
    said = short_answer(passage.text)
    same = [letter for letter, option in options.items() if option and bare(option) == said]
    if len(same) == 1 and said.upper() not in options:
        return Extraction(same[0], "opening", passage.place_in_reply(0, len(passage.text)))
    return None


def _read(passage: Passage, options: dict[str, str]) -> Extraction:
    if extraction := _by_very_text(passage, options):
        return extraction
    texts = {letter: whole(option).text.strip().rstrip(".。") for letter, option in options.items()}
    letters = _weighed(passage.text, _letters(passage.text, texts))
    by_letter = _decide(passage, letters)
    if by_letter.step in ("declared", "labelled", "rivals"):
        return by_letter

    # The texts that stand with a letter have had their say.
    taken = {at for one in letters if one.end - one.start > 1 for at in range(one.start, one.end)}
    spellings = {letter: [text] for letter, text in texts.items()}
    named = _weighed(passage.text, [one for one in among(passage, spellings) if one.start not in taken])
    if by_letter.answer is None:
        by_either = _decide(passage, sorted([*letters, *named], key=lambda one: one.start))
        return by_letter if by_either == NOTHING else by_either
    by_text = _decide(passage, named)
    if by_text.answer not in (None, by_letter.answer) and by_text.step in ("declared", "labelled"):
        return by_text
    return Extraction(None, "rivals") if _is_contradicted(passage, letters, named) else by_letter


def _decide(passage: Passage, candidates: Sequence[Candidate]) -> Extraction:
    """An option that is only named deep in some working has not been chosen."""
    extraction = decide(passage, candidates)
    is_named_early = any(one.start < _EARLY and one.priority for one in candidates if one.value == extraction.answer)
    return NOTHING if extraction.step == "mentioned" and not is_named_early else extraction


def _weighed(text: str, candidates: Sequence[Candidate]) -> list[Candidate]:
    """A reply that weighs all options puts its own first, as "It must be a horse", or after a "so"."""
    weighed = []
    for one in candidates:
        *earlier, sentence = re.split(SENTENCE_END, text_before(text, one.start))
        if one.priority and concludes(text, one.start) and _IS_THE.search(sentence):
            one = replace(one, priority=Priority.CONCLUDED)
        elif one.priority and not earlier and one.start < _EARLY and _IS_THE.search(sentence):
            one = replace(one, priority=Priority.STATED)
        weighed.append(one)
    return weighed


def _letters(text: str, options: dict[str, str]) -> list[Candidate]:
    found = list(_find(text, options))
    # An entry of a list of the options, or of a walk through them, chooses nothing. The next letter follows it.
    entries = [one for one, is_entry in found if is_entry]
    listed = set()
    for first, second in itertools.pairwise(entries):
        if ord(second.value) == ord(first.value) + 1 or (second.value > first.value and second.start - first.end < 3):
            listed |= {first.start, second.start}
    return [
        replace(one, priority=Priority.INCIDENTAL, can_open=False) if one.start in listed else one for one, _ in found
    ]


def _find(text: str, options: dict[str, str]) -> Iterator[tuple[Candidate, bool]]:
    """Each letter, with its option's text if that follows, and whether it looks like an entry of a list."""
    passed = 0
    for found in _LETTER.finditer(text):
        letter = found[1].upper()
        start, end = found.span()
        if letter not in options or start < passed or _ARTICLE.match(text, start):
            continue
        before = text_before(text, start)
        in_brackets = before.endswith("(") and text.startswith(")", end)
        if found[1].islower() and not (in_brackets or _ENDS_SENTENCE.match(text, end)):
            continue
        if in_brackets and re.search(r"[A-Za-z]\(\Z", before):  # The argument of P(A).
            continue
        text_end = _end_of_option(text, end, options[letter])
        suffix = _AFTER_LETTER.match(text, end)
        passed = text_end or (suffix.end() if suffix else end)
        is_called_option = bool(_CALLED_AN_OPTION.search(before)) or (not text_end and passed > end)
        is_label = _LABEL.match(text, end)
        is_given = (is_called_option or _IS.search(before)) and _ENDS_SENTENCE.match(text, passed)
        is_given = is_given or (_IT_IS.search(before) and STANDS_ALONE.match(text, passed))
        is_marked = in_brackets or text_end or (is_label and _OPENS_LINE.search(before))
        priority = Priority.INCIDENTAL
        if found[1].isupper() and (is_given or is_marked):
            priority = Priority.STATED if is_given else Priority.MENTIONED
        is_entry = text_end or is_label or ((in_brackets or is_called_option) and not is_given)
        yield Candidate(letter, start, passed, priority), bool(is_entry)


def _end_of_option(text: str, after_letter: int, option: str) -> int | None:
    between = _BEFORE_TEXT.match(text, after_letter)
    start = between.end() if between else after_letter
    end = start + len(option)
    is_there = option and text[start:end].casefold() == option.casefold()
    return end if is_there and not re.match(r"[A-Za-z0-9]{2}", text[end - 1 : end + 1]) else None


def _is_contradicted(passage: Passage, letters: Sequence[Candidate], named: Sequence[Candidate]) -> bool:
    """Whether a letter stands with another option, as in "A: No" where A is Yes. It may only have meant "Answer:"."""
    text = passage.text
    first = affirmed(passage, letters)[0][0]
    if first.end - first.start > 1:  # It has its own text.
        return False
    for other in (*letters, *named):
        if other.value != first.value and first.end <= other.start < first.end + _EARLY:
            between = text[first.end : other.start]
            follows = _BEFORE_TEXT.fullmatch(between) or (first.value == "A" and re.fullmatch(r":[^.。\n]*", between))
            if follows and _ENDS_SENTENCE.match(text, other.end):
                return True
    return False


class ListedOption(NamedTuple):
    start: int
    """Of its label."""
    text: slice


def listed_options(question: str) -> list[ListedOption]:
    """Where a question lists options under A, B, C and so on: one on each line, or else all on one."""
    for label in _OPTION_LABELS:
        run: list[re.Match[str]] = []
        longest: list[re.Match[str]] = []
        for found in label.finditer(question):
            if found[1] == "A":
                run = [found]
            elif run and ord(found[1]) == ord(run[-1][1]) + 1:
                run = [*run, found]
            longest = run if len(run) >= len(longest) else longest
        if len(longest) > 1:
            last_line_end = question.find("\n", longest[-1].end())
            ends = [*(found.start() for found in longest[1:]), len(question) if last_line_end < 0 else last_line_end]
            texts = [question[found.end() : end].rstrip(" ,;，；\n") for found, end in zip(longest, ends, strict=True)]
            return [
                ListedOption(found.start(), slice(found.end(), found.end() + len(text)))
                for found, text in zip(longest, texts, strict=True)
            ]
    return []


def letters_in(text: str, count: int) -> str | None:
    """The letters of a text that is only a list of them, sorted: `C, A` and `A和C` are both `AC`."""
    letters = re.sub(r"\band\b|[\s,;、/|&+和与及()\[\]\"']", "", tidy(text)).rstrip(".。")
    known = set(ascii_uppercase[:count])
    return "".join(sorted(letters)) if letters and set(letters) <= known and len(set(letters)) == len(letters) else None


def read_several(reply: str, options: Sequence[str], question: str = "") -> Extraction:
    """The letters that a reply gives where several options may be right, sorted."""
    return read_answer(reply, question, lambda passage: _read_several(passage, options))


def _read_several(passage: Passage, options: Sequence[str]) -> Extraction:
    text = passage.text
    last = ascii_uppercase[min(len(options), 26) - 1]
    group = rf"\(?[A-{last}]{{1,{len(options)}}}\)?(?![A-Za-z0-9])"
    entries = list(_ENTRY.finditer(text))
    written_out = letters_in("".join(entry[1] or entry[2] for entry in entries), len(options))
    candidates = []
    # Options that are written out are the answer, unless more letters follow. Then they were only listed.
    if len(entries) > 1 and written_out and not _CAPITALS.search(text, entries[-1].end()):
        candidates.append(Candidate(written_out, entries[0].start(), entries[-1].end()))
    else:
        for found in re.finditer(rf"(?<![A-Za-z0-9]){group}(?:(?:[ ,;、/|&+和与及]|and){{1,6}}{group}){{0,25}}", text):
            if (listed := letters_in(found[0], len(options))) and _ENDS_LIST.match(text, found.end()):
                can_open = len(entries) < 2 or len(listed) > 1
                candidates.append(Candidate(listed, *found.span(), Priority.INCIDENTAL, can_open=can_open))
    extraction = decide(passage, candidates)
    # In a sentence, one option can be read. With a second letter there, it is unclear which are meant.
    if extraction == NOTHING and len(_CAPITALS.findall(text)) <= 1:
        return _read(passage, dict(zip(ascii_uppercase, options, strict=False)))
    return extraction
