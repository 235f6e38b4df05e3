"""The last steps: drop the candidates that are denied, prefer one that is declared, and give up if rivals remain."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from vlmeval.scoring.extraction.cutting import Passage, asked
from vlmeval.scoring.extraction.result import NOTHING, Extraction
from vlmeval.scoring.extraction.text import content_words
from vlmeval.scoring.extraction.words import ANY, DOUBTS, pattern

_REACH = 90  # Characters looked at on each side of a candidate. It keeps the time linear.


class Priority(IntEnum):
    """How plainly a candidate is given as the answer. The name, in lower case, is stored as the step that decided."""

    INCIDENTAL = 0  # It counts only if something raises it: the C of "vitamin C".
    MENTIONED = 1
    STATED = 2  # "There are 3."
    COUNTED = 3  # "3 cats", where cats were asked for.
    RESTATED = 4  # "There are 3 cats", or "There is no cat."
    APPROVED = 5  # "C is correct."
    CONCLUDED = 6  # "So she has 3 left."
    OPENING = 7  # "C. It is purple."
    DECLARED = 8  # "The answer is C."
    LABELLED = 9  # "Answer: C", or \boxed{C}.


@dataclass(frozen=True)
class Candidate:
    value: str
    start: int
    end: int
    priority: Priority = Priority.MENTIONED
    """What its finder can tell. The words around it may raise that."""
    can_rise: bool = True
    can_open: bool = True


CLAUSE_END = r"[,;:!?。\n]|\.(?!\d)"
SENTENCE_END = r"[!?。\n]|\.(?!\d)"
CLOSERS = r"""[ )\]}"'”」】]{0,6}"""
STANDS_ALONE = pattern(rf"{CLOSERS}(?:\Z|{CLAUSE_END}|[(、…~☀-➿\U0001f300-\U0001faff]|[—–-] |[吧啊呀哦]|{ANY.reason})")

_OPENERS = r"""[\s:(\[{"'“「【]{0,8}"""
_UP_TO_IT = rf"{_OPENERS}(?:(?:{ANY.option}|an?|the){_OPENERS})?\Z"
_LABELLED = pattern(ANY.answer_label + _UP_TO_IT)
_DECLARED = pattern(ANY.declares + _UP_TO_IT)
_DENIED = pattern(ANY.denies + _UP_TO_IT)
_NEGATED = pattern(ANY.negates + _UP_TO_IT)
_OPENING = pattern(rf"\W*(?:{ANY.option}\W*)?")
_APPROVED = pattern(CLOSERS + ANY.approves)
_REJECTED = pattern(rf"{CLOSERS}[:,-]? ?{ANY.rejects}|{CLOSERS}[.,。]? ?{ANY.retracts}")
_IS_NOT = pattern(rf"{CLOSERS}(?:(?:is|are|was|were)(?: not|n't)|并?不是)((?:(?!{CLAUSE_END}).)*)")
_CORRECTS = pattern(ANY.corrects)
_SUPPOSED = pattern(ANY.supposes)
_CONCLUDES = pattern(rf"(?:^|[,;:]|\band)\W{{0,3}}{ANY.concludes}")
_ASKS = pattern(rf"(?:(?!{CLAUSE_END}).)*(?:\?|吗)")
_EITHER = pattern(rf"{CLOSERS},? ?{ANY.either}{_UP_TO_IT}")
_BOTH = pattern(rf"{CLOSERS},? ?{ANY.both}{_UP_TO_IT}")
_LIST_GOES_ON = pattern(rf"{CLOSERS}(?:\Z|{CLAUSE_END}|{ANY.either}|{ANY.both}|{ANY.all_are})")
_ASKS_FOR_THE_WRONG_ONE = pattern(ANY.asks_for_the_wrong_one)


def decide(passage: Passage, candidates: Sequence[Candidate]) -> Extraction:
    """`candidates` are in the order of the text."""
    if not candidates:
        return NOTHING
    kept, failure = affirmed(passage, candidates)
    if not kept:
        return Extraction(None, failure)
    declared = [one.start for one in kept if one.priority >= Priority.DECLARED]
    corrections = list(_CORRECTS.finditer(passage.text, 0, max(declared, default=0)))
    if corrections:
        kept = [one for one in kept if one.start >= corrections[-1].end()]
    highest = max(candidate.priority for candidate in kept)
    first, *others = [candidate for candidate in kept if candidate.priority == highest]
    # What is declared after a label may correct it.
    others += [one for one in kept if one.priority == Priority.DECLARED and one.start > first.start]
    if any(other.value != first.value for other in others):
        return Extraction(None, "rivals")
    return Extraction(first.value, highest.name.lower(), passage.place_in_reply(first.start, first.end))


def affirmed(
    passage: Passage, candidates: Sequence[Candidate], claims_only: bool = True
) -> tuple[list[Candidate], str]:
    """Those that the reply stands by, each with its priority. If there are none, the text says why.

    Without `claims_only`, all stand that are not denied outright.
    """
    text = passage.text
    # To "Which is wrong?", "C is wrong" chooses C, and "A is correct" does not choose A.
    inverted = bool(_ASKS_FOR_THE_WRONG_ONE.search(asked(passage.question)))
    kept: list[Candidate] = []
    last_denial: dict[str, int] = {}
    failure = "nothing"
    for listed in _lists(text, candidates):
        start, end = listed[0].start, listed[-1].end
        before, after = text_before(text, start), text[end : end + _REACH]
        priority = _priority(listed, before, after, inverted)
        if _DENIED.search(before) or (not inverted and _is_rejected(after, passage.question)):
            last_denial |= dict.fromkeys((candidate.value for candidate in listed), start)
            failure = "denied"
        elif priority == Priority.INCIDENTAL:
            continue
        elif claims_only and priority < Priority.OPENING and _NEGATED.search(before):
            failure = "denied"
        elif claims_only and _is_no_claim(before, after, priority):
            failure = "unsure"
        else:
            kept += [replace(candidate, priority=priority) for candidate in listed]

    def outlasts_denials(candidate: Candidate) -> bool:
        """A reply may think again and declare what it had denied, but a mere mention does not undo a denial."""
        denied_at = last_denial.get(candidate.value)
        return denied_at is None or (denied_at < candidate.start and candidate.priority >= Priority.APPROVED)

    return list(filter(outlasts_denials, kept)), failure


def text_before(text: str, start: int) -> str:
    """Within reach. If more precedes it, it opens with a mark, so that its start is not taken for the text's."""
    return text[:start] if start <= _REACH else f"…{text[start - _REACH : start]}"


def first_clause(text: str) -> str:
    return re.split(CLAUSE_END, text)[0]


def last_clause(text: str) -> str:
    return re.split(CLAUSE_END, text)[-1]


def concludes(text: str, start: int) -> bool:
    """Whether a clause of this sentence has opened with "so" or the like."""
    return _CONCLUDES.search(re.split(SENTENCE_END, text_before(text, start))[-1]) is not None


def is_declaring(text: str, start: int) -> bool:
    """Whether what begins here is declared to be the answer."""
    before = text_before(text, start)
    return bool(_LABELLED.search(before) or _DECLARED.search(before))


def _lists(text: str, candidates: Sequence[Candidate]) -> Iterator[list[Candidate]]:
    """Those that stand together, as in "A or B". What is said before the first or after the last is said of all."""
    listed: list[Candidate] = []
    for candidate in candidates:
        if listed and not _are_joined(text, listed[-1], candidate):
            yield listed
            listed = []
        listed.append(candidate)
    if listed:
        yield listed


def _are_joined(text: str, first: Candidate, second: Candidate) -> bool:
    between = text[first.end : min(second.start, first.end + _REACH)]
    opens_line = text[first.start - 1 : first.start] in ("", "\n")
    are_lines = between == "\n" and opens_line and text[second.end : second.end + 1] in ("", "\n")
    if _EITHER.match(between) or (are_lines and first.can_open):
        return True
    # In "It is C, A is wrong" the comma ends a clause.
    return bool(_BOTH.match(between) and _LIST_GOES_ON.match(text, second.end))


def _priority(listed: Sequence[Candidate], before: str, after: str, inverted: bool) -> Priority:
    own = max(candidate.priority for candidate in listed)
    if not listed[0].can_rise:
        return own
    if _LABELLED.search(before):
        return Priority.LABELLED
    if _DECLARED.search(before):
        return Priority.DECLARED
    is_first = not before.startswith("…") and _OPENING.fullmatch(before)
    if is_first and listed[0].can_open and STANDS_ALONE.match(after):
        return Priority.OPENING
    if inverted:
        return max(own, Priority.STATED) if _REJECTED.match(after) else own
    return max(own, Priority.APPROVED) if _APPROVED.match(after) else own


def _is_rejected(after: str, question: str) -> bool:
    """As in "is wrong", or in "is not the capital" where the capital was asked for."""
    if _REJECTED.match(after):
        return True
    is_not = _IS_NOT.match(after)
    said = set(content_words(is_not[1])) if is_not else set()
    return bool(said) and said <= set(content_words(asked(question)))


def _is_no_claim(before: str, after: str, priority: Priority) -> bool:
    """It is asked, supposed or doubted. "The answer is probably C" is still an answer."""
    clause = last_clause(before.rstrip(": "))
    is_asked = after.startswith(("?", "吗")) if priority >= Priority.OPENING else _ASKS.match(after)
    if _SUPPOSED.search(clause) or is_asked:
        return True
    return priority < Priority.OPENING and bool(DOUBTS.search(re.split(SENTENCE_END, before)[-1]))
