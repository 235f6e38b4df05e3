"""Read a yes or a no: said outright, by repeating the question's verb, or by restating the question."""

import functools
import re
from collections.abc import Iterator

from vlmeval.scoring.extraction.cutting import Passage, asked, read_answer
from vlmeval.scoring.extraction.deciding import CLAUSE_END, CLOSERS, Candidate, Priority, decide, is_declaring
from vlmeval.scoring.extraction.result import Extraction
from vlmeval.scoring.extraction.text import CJK, bare, content_words, fold, is_chinese
from vlmeval.scoring.extraction.words import (
    ANY,
    ASKS_YES_OR_NO,
    DOUBTS,
    EMPHASIS,
    MODAL_VERBS,
    NEGATION,
    QUESTION_WORD,
    pattern,
)

_ENDS = rf"(?={CLOSERS}(?:\Z|{CLAUSE_END}|[(、/~…]|[—–-] |{ANY.either}|{ANY.reason})| (?![A-Za-z0-9]))"
_ENDS_HERE = pattern(_ENDS)
_CLAUSE = pattern(rf"(?: ?(?:but|and) |但是?|而且)?((?:(?!{CLAUSE_END}| but | and |但|而且).)+)")
_OPENS_CLAUSE = pattern(rf"(?:^|{CLAUSE_END}|\bso|所以|因此)\W{{0,4}}\Z")
_ADJECTIVE = re.compile(rf"(?<=[个只条辆张有])(?:(?![个只条辆张一])[{CJK}]){{1,4}}的")
_VERB = pattern(ANY.verb)
_NO_CLAIM = pattern(rf"{ANY.doubts}|{ANY.supposes}|^ ?(?:is|are|does|do) (?!not)|吗 ?\Z")
_DESCRIBERS = pattern(f"(?:{ANY.describer} ?){{0,4}}")
_GOES_ON = pattern(ANY.goes_on)
_JUDGES = pattern(rf"{ANY.judges}\Z")
_ASKS_TRUE_OR_FALSE = pattern(ANY.asks_true_or_false)
_CODES = {"t": "yes", "y": "yes", "1": "yes", "f": "no", "n": "no", "0": "no"}
_VERB_OR_NOT = re.compile(rf"([{CJK}]{{1,2}})[不没](?=\1)")  # 有没有 and 会不会 ask, and deny nothing.


def read_yes_no(reply: str, question: str = "") -> Extraction:
    """`yes` or `no`. A caption about something else is neither."""
    if reply in ("yes", "no", "Yes", "No"):  # As most references and guesses are. No question changes their meaning.
        return Extraction(reply.lower(), Priority.OPENING.name.lower(), (0, len(reply)))
    return read_answer(reply, question, _read)


def _read(passage: Passage) -> Extraction:
    outright = decide(passage, list(_said_outright(passage)))
    if outright.step in ("rivals", "declared", "labelled"):
        return outright
    restated = decide(passage, list(_restated(passage)))
    if outright.answer:  # 是的，图中没有猫 says both.
        return outright if restated.answer in (None, outright.answer) else Extraction(None, "rivals")
    if restated.answer is None and DOUBTS.search(passage.text):
        return Extraction(None, "unsure")
    return restated


def as_yes_or_no(answer: str, question: str = "") -> str | None:
    """What a short text says, if it is a yes or a no and nothing else. `No entry` is neither."""
    text = bare(answer)
    found = _words_for(asked(fold(question))).fullmatch(text)
    return _meaning(found) if found else None


def as_coded_yes_or_no(answer: str, question: str) -> str | None:
    """What T, F, Y, N, 1 or 0 says, where the question shows that it is no letter and no count."""
    code, question = bare(answer), fold(question)
    if code not in _CODES:
        return None
    sentence = asked(question)
    is_statement = code.isalpha() and "?" not in question
    is_closed = (is_statement or ASKS_YES_OR_NO.search(sentence)) and not QUESTION_WORD.search(sentence)
    return _CODES[code] if is_closed or _ASKS_TRUE_OR_FALSE.search(question) else None


def _meaning(found: re.Match[str]) -> str:
    return "no" if found["no"] or found["no_alone"] else "yes"


def _said_outright(passage: Passage) -> Iterator[Candidate]:
    text = passage.text
    first_word = re.search(r"\w", text)
    for found in _words_for(asked(passage.question)).finditer(text):
        is_plain = found["yes"] or found["no"]
        is_clear = is_plain or (is_chinese(found[0]) and len(found[0]) > 1)  # Unlike "correct" or 对, in mid-reply.
        is_first = first_word and found.start() == first_word.start()
        if is_plain and (is_first or is_declaring(text, found.start())):
            priority = Priority.OPENING  # Also with no comma after it: "Yes there is".
        elif not _ENDS_HERE.match(text, found.end()):
            continue
        elif is_clear and _OPENS_CLAUSE.search(text, max(found.start() - 8, 0), found.start()):
            priority = Priority.MENTIONED
        elif _is_verdict(passage, found):
            priority = Priority.STATED
        else:
            priority = Priority.INCIDENTAL
        yield Candidate(_meaning(found), *found.span(), priority)


def _is_verdict(passage: Passage, found: re.Match[str]) -> bool:
    """As "That is false" is, but not to "Is it false?"."""
    is_echo = found[0].casefold() in passage.question.casefold() and not _ASKS_TRUE_OR_FALSE.search(passage.question)
    return not is_echo and _JUDGES.search(passage.text, max(found.start() - 15, 0), found.start()) is not None


@functools.lru_cache(maxsize=256)
def _words_for(question: str) -> re.Pattern[str]:
    """Matches a yes or a no to this question. Most questions have the same verbs, or none, and so share a pattern."""
    return _words_with(_verbs_of(question))


@functools.lru_cache(maxsize=256)
def _words_with(verbs: str) -> re.Pattern[str]:
    yes, no = ANY.yes_alone, ANY.no_alone
    if verbs:
        yes += f"|(?:{verbs})的?"
        no += f"|[不没]太?(?:{verbs})的?"
    alone = rf"(?:{EMPHASIS})?(?:(?P<no_alone>{no})|(?P<yes_alone>{yes}))[啊呀哦了]?{_ENDS}"
    return pattern(rf"(?<![A-Za-z])(?:(?P<no>{ANY.no})|(?P<yes>{ANY.yes})|{alone})")


def _verbs_of(question: str) -> str:
    """Those that answer a Chinese question if they are said alone: 会 or 不会 to 鸟会飞吗. Its nouns do not."""
    if not is_chinese(question):
        return ""
    import rjieba

    words = rjieba.tag(re.sub(f"[^{CJK}]", ",", question[-200:]), hmm=False)
    verbs = {word for word, part_of_speech in words if part_of_speech in ("v", "a", "ad", "an")}
    for entry in MODAL_VERBS:
        if any(verb in question for verb in entry.split()):
            verbs |= set(entry.split())
    verbs = {verb for verb in verbs if not NEGATION.match(verb)} - {"知道", "确定", "清楚", "可能"}
    return "|".join(sorted(verbs, key=lambda verb: (-len(verb), verb)))


def _restated(passage: Passage) -> Iterator[Candidate]:
    question = _VERB_OR_NOT.sub("", asked(passage.question))
    if is_chinese(question):
        question = question.rpartition(",")[2]
    subject = _content(question)
    if not subject or NEGATION.search(question):
        return
    for clause in _CLAUSE.finditer(passage.text):
        words = clause[1]
        before, found, after = f" {_content(words)} ".partition(f" {subject} ")
        if before.strip():  # 一只可爱的猫 is a 猫.
            before = _content(_ADJECTIVE.sub("小", words)).rpartition(subject)[0] or before
        # A bare "Dog." is no statement.
        if not found or not _VERB.search(words) or _NO_CLAIM.search(words):
            continue
        negations = len(NEGATION.findall(words))
        if not (before + after).strip():
            value = {0: "yes", 1: "no"}.get(negations)
        else:
            # "A black dog on a sofa" is a dog, and "a hot dog" is not. But "no black dog" leaves it open.
            is_that_thing = _DESCRIBERS.fullmatch(_joined(before)) and (not after or _GOES_ON.match(_joined(after)))
            value = "yes" if is_that_thing and not negations else None
        if value:
            start = clause.end() - len(words.lstrip())
            yield Candidate(value, start, clause.end(), Priority.RESTATED, can_rise=False)


def _content(text: str) -> str:
    return " ".join(content_words(text))


def _joined(content: str) -> str:
    return re.sub(rf"(?<=[{CJK}\d]) (?=[{CJK}])", "", content.strip())
