"""Read whether a reply gives a certain short answer, and not one of its rivals."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from vlmeval.scoring.extraction.cutting import Passage, asked, read_answer, whole
from vlmeval.scoring.extraction.deciding import (
    CLAUSE_END,
    CLOSERS,
    SENTENCE_END,
    STANDS_ALONE,
    Candidate,
    Priority,
    affirmed,
    decide,
    last_clause,
    text_before,
)
from vlmeval.scoring.extraction.phrases import as_sought, outermost, whole_word_spans
from vlmeval.scoring.extraction.result import Extraction
from vlmeval.scoring.extraction.text import (
    CJK,
    chinese_words,
    content_words,
    is_chinese,
    is_whole_word,
    names,
    repeated,
    stem,
    topic_words,
    without_echo,
    word_spans,
)
from vlmeval.scoring.extraction.variants import COLOURS, OTHER_THINGS, as_colour, loosely, spellings, traces
from vlmeval.scoring.extraction.words import ANY, ASKS_COLOUR, COPULA, pattern
from vlmeval.scoring.extraction.yes_no import as_yes_or_no

_SHORT_OPENING = re.compile(rf"([A-Za-z]{{3,20}}|[{CJK}]{{1,3}})(?:[.。]|\n)")
_GREETING = pattern(ANY.greeting)
_CONCEDES = pattern(ANY.concedes)
ASKS_FOR_ORDER = pattern(f"{ANY.asks_for_order}|{ANY.asks_for_wording}")
_PAIR = pattern(r"(\w+),? and (?:wh\w+ |the )?(\w+)|谁(\w).*谁(\w)|(前).*(后)|(\w)和(\w)")
"""The two things that a question asks about: won and lost."""
_ASKS_WHAT_IT_IS = pattern(r"\bis (?:it|this|that)$|^(?:这|那|它|图[中里])是什么")
_DECLARATION = pattern(
    rf"(?:{ANY.answer_label}|\banswer is|答案[是为])\W*((?:[DM][rs]s?\.|(?!{SENTENCE_END}).){{1,200}})"
)
_ARTICLE = r"""(?:(?:an?|the) |一[个只辆张条把位])?["“']?"""
_IS = pattern(rf"(?:\b(?:is|are|was|were|be|as)|'s|[是为:]|属于) ?{_ARTICLE}\Z")
_NAMED = pattern(
    rf"(?:^|{CLAUSE_END}|\(|\b(?:call(?:ed)?|named|namely|specifically|probably|likely)|[叫即]做?) ?{_ARTICLE}"
    rf"(?:{ANY.describer} ?)*\Z"
)
_NOUN = pattern(
    rf"(?: (?!{ANY.goes_on}|{ANY.copula}|(?:and|or|but|in|of|to|an?|the)\b)[a-z-]+){{1,3}}"
    rf"|色?的?(?:(?![在和与旁边的是])[{CJK}]){{1,4}}"
)
"""What an adjective describes: the `double-decker bus` of "a red double-decker bus on a road"."""
_ENDS = rf"(?={CLOSERS}(?:\Z|{CLAUSE_END}))"
_ITEM = rf"{_ARTICLE}(?:[^\W{CJK}]+(?: [^\W{CJK}]+)?|[{CJK}]{{1,4}})"
_AND = r"(?:,? (?:and|&) |以及|还有|[和与及、])"
_OR_BEFORE = pattern(rf"(?:\bor|或者?|还是|、|[^\W\d]/|(?:^|, )\w+, \w+,) ?{_ARTICLE}\Z")
_OR_AFTER = pattern(rf"{CLOSERS}(?:or\b|,? ?(?:或|还是|or (?:maybe|perhaps|possibly))|、|/[^\W\d])")
_LIST = pattern(rf"\w(?:, \w+)+(?:,? and |, )\w+{_ENDS}")
_JOINED = pattern(rf"的?{CLOSERS}(?:{_AND}|, ?|/| ){_ARTICLE}|,? and an? \w+ ")
_ITEM_BEFORE = pattern(rf"(?:\w{_AND}|(?:^|\b(?:is|are) |[是有:] ?){_ITEM}, ?){_ARTICLE}\Z")
_ITEM_AFTER = pattern(rf"{CLOSERS}(?:{_AND}{_ITEM}{_ENDS}|, ?{_ITEM}{_AND})")
_OFFERS = r"(?:,? or (?:(?:an?|the|to|on|in|at) ){0,2}|,?还是|或者?|[和与、]| ?[/|] ?)"
_OPTION = rf"""["“']?([^\W{CJK}]+(?:[ -](?!or\b)[^\W{CJK}]+){{0,2}}?|[{CJK}]{{1,8}}?)["”']?"""
_OFFERED_LIST = pattern(rf"(?:(?<=[:(\[])|\bas |\bfrom ) ?{_OPTION}(?:, ?{_OPTION})+(?=,? or |,? ?[.。?)\]\n]|\Z)")


def read_phrase(reply: str, answer: str, question: str = "", rivals: Sequence[str] = ()) -> Extraction:
    """Its answer is this one if the reply gives it. `rivals` are the wrong answers that are known."""
    if _GREETING.fullmatch(answer):  # It would be cut.
        return _read(whole(reply), answer, rivals)
    return read_answer(reply, question, lambda passage: _read(passage, answer, rivals))


def parts_of(answer: str) -> list[str]:
    """`red and white` has two, and so has 猫和狗, but not 共和国."""
    words = set(word_spans(answer))
    parts, start = [], 0
    for found in re.finditer(rf"{_AND}|[,;](?! ?\d) ?", answer):
        if not re.match(f"[{CJK}]", found[0]) or found.span() in words:
            parts.append(answer[start : found.start()].strip())
            start = found.end()
    parts.append(answer[start:].strip())
    return parts if all(parts) else [answer]


def _read(passage: Passage, answer: str, known: Sequence[str]) -> Extraction:
    text = passage.text
    sought = as_sought(answer)
    parts = parts_of(sought)
    offered = _offered_beside(sought, passage.question)
    own = [Candidate(answer, *span) for span in places_of(text, sought)]
    if len(parts) > 1:
        own += [Candidate(answer, *span) for span in _places_of_parts(passage, parts)]
    put_forward = list(_own_answers(passage))
    # "It is a fruit, an apple" goes on to name it, and "It is a pear that looks like an apple" does not.
    if own and not any(_is_given(text, one) for one in own):
        put_forward += _first_claim(passage)
    put_forward = [one for one in put_forward if not any(places_of(one, sought))]
    rivals = [*known, *offered, *_other_colours(parts, passage.question), *put_forward]
    rivals += [thing for thing in OTHER_THINGS if thing.endswith(f" {sought.casefold()}")]
    lowered = text.casefold()
    rivals = [rival for rival in rivals if any(trace in lowered for trace in traces(as_sought(rival)))]
    # What is the answer, or a part of it, in other words is no rival.
    rivals = [rival for rival in dict.fromkeys(rivals) if not any(_is_spelling(rival, one) for one in (sought, *parts))]
    others = [Candidate(rival, *span) for rival in rivals for span in places_of(text, as_sought(rival))]
    own_spans = {(one.start, one.end) for one in own}
    candidates = outermost([*own, *(one for one in others if (one.start, one.end) not in own_spans)])

    candidates = _weighed(passage, candidates, [answer, *offered] if offered else [])
    if declared := [found.span(1) for found in _DECLARATION.finditer(text)]:
        start, end = declared[-1]
        candidates = [
            one if one.start < end and one.end > start else replace(one, priority=Priority.INCIDENTAL, can_rise=False)
            for one in candidates
        ]
    extraction = decide(passage, candidates)
    chosen = next((one for one in candidates if passage.place_in_reply(one.start, one.end) == extraction.span), None)
    if chosen and _is_one_of_several(passage, chosen, candidates, has_parts=len(parts) > 1):
        return Extraction(None, "rivals")
    return extraction


def places_of(text: str, answer: str) -> Iterator[tuple[int, int]]:
    """Where it stands as a word of its own, in any of its spellings."""
    for at, spelling in enumerate(spellings(answer)):
        for start, end in whole_word_spans(text, spelling, loosely(spelling)) if spelling else ():
            if at and re.match(f"[{CJK}]", text[start]) and not as_colour(spelling):
                # A 雨伞 is a 伞, but so is a 降落伞: a variant counts only as a word of its own.
                words = chinese_words(text)
                if words[start][0] == start and words[end - 1][1] == end:
                    yield start, end
            elif is_whole_word(text, start, end):
                yield start, end


def _is_spelling(word: str, answer: str) -> bool:
    return any(re.fullmatch(loosely(spelling), word, re.IGNORECASE) for spelling in spellings(answer))


def _places_of_parts(passage: Passage, parts: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Where all of them stand together, with no other item between two. Only the question can set their order."""
    text = passage.text
    order = _order_of(parts, passage)
    found = outermost([Candidate(part, *span) for part in parts for span in places_of(text, part)])
    kept = affirmed(passage, found)[0]
    for at in range(len(kept)):
        run = kept[at : at + len(parts)]
        gaps = [text[first.end : second.start] for first, second in itertools.pairwise(run)]
        said = [one.value for one in run]
        if (said == order if order else set(said) == set(parts)) and all(map(_joins_parts, gaps)):
            yield run[0].start, run[-1].end


def _order_of(parts: Sequence[str], passage: Passage) -> list[str]:
    """Empty if any will do. "Bob lost and Ann won" turns "Who won and who lost?" round, and so the parts too."""
    question = asked(passage.question)
    if not ASKS_FOR_ORDER.search(question):
        return []
    pair = _PAIR.search(question) if len(parts) == 2 else None
    first, second = (passage.text.lower().find(word.lower()) for word in pair.groups() if word) if pair else (0, 0)
    return list(reversed(parts) if first > second >= 0 else parts)


def _joins_parts(gap: str) -> bool:
    gap = re.sub(r"\([^()]*\)|\n(?:\d[.、)]|-)", "", gap)
    is_broken = re.search(r"\bor\b|或|还是|[.。!?]", gap)
    return len(gap) < 30 and not is_broken and len(re.findall(f"{_AND}|,", gap)) < 2


def _other_colours(parts: Sequence[str], question: str) -> Sequence[str]:
    """Any other colour is a rival of a colour. An orange may be a fruit."""
    may_be_a_thing = {part.casefold() for part in parts} & {"orange", "gold", "silver", "violet"}
    if all(map(as_colour, parts)) and (ASKS_COLOUR.search(question) or not may_be_a_thing):
        return [group[0] for group in COLOURS.values()]
    return ()


def _own_answers(passage: Passage) -> Iterator[str]:
    """What the reply itself puts forward: the first word of "Blue. The sign is red.", and "The capital is Lyon"."""
    text = passage.text
    opening = _SHORT_OPENING.match(text)
    if opening and not as_yes_or_no(opening[1]):
        yield opening[1]
    first = re.split(CLAUSE_END, text)[0]
    question = asked(passage.question)
    for start, end in names(first):
        rest = f"{first[:start]} {first[end:]}"
        is_given = _IS.search(first[:start]) if end == len(first) else not start and COPULA.match(rest.lstrip())
        if is_given and first[start:end] not in question and _only_repeats(rest, question) and topic_words(rest):
            yield first[start:end]


def _is_given(text: str, one: Candidate) -> bool:
    """Whether it is what something is or is called, or is a clause of its own."""
    before = text_before(text, one.start)
    return bool(_IS.search(before) or (_NAMED.search(before) and STANDS_ALONE.match(text, one.end)))


def _first_claim(passage: Passage) -> list[str]:
    """What the first clause gives as the answer, if that is one thing: 土星是最大的行星, "It is a pear"."""
    question = asked(passage.question)
    first = re.split(f"{CLAUSE_END}| that | which ", passage.text)[0]
    new = without_echo(first, question)
    if not new:
        return []
    if agent := re.search(r"(?:(?<=是)由?(\w{2,8}?)(?:写|画|[创发]\w)的|(?:ed|en) by ([A-Z][\w ]+))$", first):
        asks_who = re.search(r"\bwho\b|谁|作者", question, re.IGNORECASE)
        return [agent[1] or agent[2]] if asks_who and repeated(question, first) else []
    if len(topic_words(new)) > 1 or not content_words(new):
        return []
    before, _, after = first.partition(new)
    restates = 2 * len(repeated(question, first)) > len(set(topic_words(question)))
    if is_chinese(new):
        import rjieba

        if not all(kind.startswith("n") for _, kind in rjieba.tag(new)):
            return []
        is_subject = (restates and not after.startswith("的")) or (not after and bool(names(new)))
    else:
        is_subject = restates and COPULA.match(after.lstrip()) is not None
    is_noun = is_chinese(new) or re.search(r"\ban? $", before)
    is_predicate = is_noun and not after and _IS.search(before) and (restates or _ASKS_WHAT_IT_IS.search(question))
    return [new] if is_predicate or (is_subject and not topic_words(before)) else []


def _only_repeats(text: str, question: str) -> bool:
    return set(map(stem, topic_words(text))) <= set(map(stem, topic_words(question)))


def _offered_beside(answer: str, question: str) -> list[str]:
    """What the question offers instead: the moon, of "the sun or the moon", and the rest of `Labels: a, b, c`."""
    question = re.sub(r"(?i)\b((?:who|which|what)\b(?! of)[^,:?(]*), ", r"\1; ", question)  # "taller" is no option.
    for found in _OFFERED_LIST.finditer(question):  # Elsewhere, a comma lists no options.
        question = question.replace(found[0], re.sub(", ?", "/", found[0]))
    question = re.sub(r"(?<=\w), (?=(?:\w+, )*\w+,? or )", "/", re.sub("""["“”']""", "", question))
    if not re.search(_OFFERS, question):
        return []
    spans = [span for span in word_spans(question) if topic_words(question[slice(*span)])]
    offered = []
    for start, end in places_of(question, answer):
        # Outwards, word by word, for as long as the list goes on.
        for following in (span for span in spans if span[0] >= end):
            if re.fullmatch(_OFFERS, question[end : following[0]]):
                offered.append(question[slice(*following)])
                end = following[1]
        for preceding in (span for span in reversed(spans) if span[1] <= start):
            if re.fullmatch(_OFFERS, question[preceding[1] : start]):
                offered.append(question[slice(*preceding)])
                start = preceding[0]
    return [word for word in offered if word.casefold() not in answer.casefold()]


def _weighed(passage: Passage, candidates: list[Candidate], offered: Sequence[str]) -> list[Candidate]:
    """To "What colour is the car?", "The car is blue" and "a blue car" say more than "a red bus"."""
    if len({one.value for one in candidates}) < 2:
        return candidates
    text = passage.text
    question = asked(passage.question)
    weighed = []
    for one in candidates:
        before, said = text_before(text, one.start), text[one.start : one.end]
        clause = last_clause(before.rstrip(": "))
        noun = _NOUN.match(text, one.end)
        is_stated = _IS.search(before)
        in_question = one.value not in offered and said.casefold() in question.casefold()
        is_echo = in_question and (not is_stated or bool(noun and said + noun[0][:3] in question))
        if is_echo or _CONCEDES.search(clause):
            priority = Priority.INCIDENTAL
        elif (noun and _is_asked_about(noun[0], question)) or (
            _only_repeats(clause, question) and (is_stated or topic_words(clause))
        ):
            priority = Priority.RESTATED
        else:
            priority = Priority.STATED if is_stated else Priority.MENTIONED
        weighed.append(replace(one, priority=priority))
    return weighed


def _is_asked_about(noun: str, question: str) -> bool:
    """A 汽车 is the 车 that was asked about."""
    return bool(repeated(question, noun)) or any(
        is_chinese(word) and noun.endswith(word) for word in topic_words(question)
    )


def _is_one_of_several(passage: Passage, chosen: Candidate, candidates: Sequence[Candidate], has_parts: bool) -> bool:
    """Whether it is hedged with "or", or is only an item of a longer list."""
    text = passage.text
    before = text_before(text, chosen.start)
    if _OR_BEFORE.search(before) or _OR_AFTER.match(text, chosen.end):
        return True
    if has_parts and (_ITEM_BEFORE.search(before) or _ITEM_AFTER.match(text, chosen.end)):
        return True
    if any(found.start() < chosen.end <= found.end() for found in _LIST.finditer(text)) and not has_parts:
        return True
    for other in affirmed(passage, candidates)[0]:
        first, second = sorted((chosen, other), key=lambda one: one.start)
        if other.value != chosen.value and _JOINED.fullmatch(text[first.end : second.start]):
            return True
    return False
