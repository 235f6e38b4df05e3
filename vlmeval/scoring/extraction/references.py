"""Read a reference for the part that answers: the end of a worked solution, or what a sentence adds to its question."""

import functools
import re
from collections.abc import Iterator

from vlmeval.scoring.extraction import numerals
from vlmeval.scoring.extraction.cutting import END_OF_TURN, asked, whole
from vlmeval.scoring.extraction.formulas import as_formula, as_values
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.short_answers import parts_of
from vlmeval.scoring.extraction.text import (
    content_words,
    is_chinese,
    names,
    repeated,
    topic_words,
    without_echo,
    word_spans,
)
from vlmeval.scoring.extraction.variants import MONTH, as_colour, dates, spellings
from vlmeval.scoring.extraction.words import ANY, ASKS_COLOUR, ASKS_HOW_MANY, ASKS_YES_OR_NO, COPULA, NEGATION, pattern
from vlmeval.scoring.extraction.yes_no import read_yes_no

_MOST_WORDS = 4
_LONGEST_NAME = 80  # Characters.

_BOX = re.compile(r"\\boxed ?\{")
_FINAL = pattern(r"(?s:.*)(?:(?<!#)####(?!#)|\banswer(?: is:?|:)|答案(?:[是为]:?|:)|【答案】|(?<![\w])答:)\s*(\S.*)")
_BREAK = re.compile(r"[,;:](?!\d)|[!?。\n]|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)\.(?= |\Z)")
_IS = pattern(r"(?<![但还于总可])[是叫]做?|(?<![因作认成行])为| (?:is|are|was|were) ")
_ADDRESS = re.compile(r"\w*[市区县]\w*[路街道巷]\w*\d号\w{0,12}")
_OR = re.compile(r" / | or |或者?|(?<=[^\x00-\x7f])/|(?<=[a-z]{3})/(?=[A-Za-z][a-z]{2})")
_ASKS_FOR_AN_AMOUNT = pattern(rf"{ANY.asks_how_many}|{ANY.asks_how_much}|{ANY.asks_when}|\d ?{ANY.operator} ?\d")
_ASKS_FOR_PART_OF_A_DATE = pattern(r"(?:what|which) year|how many|哪一?年|多少|几(?!月几)")
_DATE = re.compile(rf"\d[月日]|(?:{MONTH}),? (?:of )?\d|\d(?:st|nd|rd|th)? (?:of )?(?:{MONTH})|\d, \d{{4}}")
_BESIDE = pattern(
    rf"[\d.]+(?:(?: ?\w+)?,? ?(?:and|or|to|[和与或到至、])| ?(?:{ANY.measure}|{ANY.unit})) ?(?:\w ?= ?)?\Z"
)
_ASKS_FOR_A_NAME = pattern(ANY.asks_for_a_name)
_ASKS_FOR_PROSE = pattern(ANY.asks_for_prose)
_ASKS_FOR_TRANSLATION = pattern(ANY.asks_for_translation)
_ASKS_WHAT_IS_THERE = pattern(r"有(?:什么|哪)|what(?:'s| is| are) (?:in|on|under|behind|near|next)\b")
_ASKS_FOR_WORDING = pattern(ANY.asks_for_wording)


@functools.lru_cache(maxsize=4096)
def answering_part(reference: str, question: str) -> str | None:
    """A short answer as it is. None for a sentence or a description that no few words can safely stand for."""
    text, is_settled = _final_answer(reference)
    if is_settled:
        return text
    question = whole(question).text
    sentence = asked(question)
    if ASKS_YES_OR_NO.search(sentence) and (said := read_yes_no(text, question).answer):
        return said
    if _ASKS_FOR_PROSE.search(sentence):
        return text if len(topic_words(text)) < 2 or _is_name(text) else None
    if _is_name(text) or _ADDRESS.fullmatch(text):
        return text
    is_sentence = _is_sentence(text)
    is_short = not is_sentence and _is_short(text)
    if _ASKS_FOR_TRANSLATION.search(sentence):  # A sentence has many right translations.
        return text if is_short or len(topic_words(text)) < 2 else None
    # "red label" repeats its question too, but "Cows eat grass" has one word of its own.
    if (is_sentence or len(repeated(sentence, text)) > 1) and (said := _said_in(text, question)):
        return said
    return text if is_short or _ASKS_FOR_WORDING.search(sentence) else _amount_in(text, question)


@functools.lru_cache(maxsize=4096)
def alternatives(answer: str) -> list[str]:
    """The words of `couch / sofa` or 马铃薯或洋芋, of which any will do. `km/h` and `2 or 3` have none."""
    words = [word.strip() for word in _OR.split(answer)]
    is_value = re.search(r"[\d=,.:]", answer) or any(numerals.is_unit(one) or numerals.as_number(one) for one in words)
    are_words = all(0 < len(word_spans(one)) <= 3 and not re.search(r"^[A-Za-z]$|^not\b", one) for one in words)
    return words if len(words) > 1 and are_words and not is_value else []


@functools.lru_cache(maxsize=4096)
def _final_answer(reference: str) -> tuple[str, bool]:
    """Without any working, and whether that is an answer whatever was asked: a box, a value, or one word."""
    text = whole(END_OF_TURN.sub("", reference.rpartition("</think>")[2])).text.strip() or reference.strip()
    if boxed := ", ".join(dict.fromkeys(filter(None, _boxed(text)))):
        return _value_of(boxed), True
    final = _FINAL.match(text)
    if final and ("####" not in text or final.end() == len(text)):  # With more lines after it, #### is a heading.
        text = re.split(r"。|(?<=\w\w)\. |(?<=\d)\. ", final[1])[0]
    text = _value_of(text.rstrip(".。") or text)
    return text, len(word_spans(text)) < 2 or _is_value(text)


def _boxed(text: str) -> Iterator[str]:
    """What each box holds."""
    for box in _BOX.finditer(text):
        depth = 1
        for brace in re.finditer(r"[{}]", text[box.end() :]):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                yield re.sub(r"^\{([^{}]*)\}$", r"\1", text[box.end() :][: brace.start()].strip())
                break


def _value_of(text: str) -> str:
    """`x = 5` answers with 5, and `(B)` with B."""
    return re.sub(r"^[A-Za-z] ?= ?(?=[^=]+$)|^\(([A-Z])\)$", r"\1", text)


def _is_value(text: str) -> bool:
    return bool(dates(text) or numerals.as_quantity(text) or as_formula(text) or as_values(text))


def _is_name(text: str) -> bool:
    """Or a title, as `Gone with the Wind`. Capitals throughout show nothing."""
    is_shouted = text.isupper() and len(word_spans(text)) > _MOST_WORDS
    text = text.replace(": ", " ")
    return len(text) <= _LONGEST_NAME and not is_shouted and names(text) == [(0, len(text))]


def _is_short(text: str) -> bool:
    """A few words, or a list of a word or two each."""
    parts = parts_of(spellings(text)[0])
    most = _MOST_WORDS if len(parts) == 1 else _MOST_WORDS / 2
    return all(_size(part) <= most or _is_name(part) for part in parts)


def _size(text: str) -> int:
    """In words, of which a name is one. Chinese words count twice, unless they only make one long noun."""
    if is_chinese(text):
        import rjieba

        tagged = rjieba.tag(text)
        is_one_noun = not any(kind[0] in "vpuf" and kind != "vn" for _, kind in tagged)
        return sum(bool(topic_words(word)) for word, _ in tagged) * (1 if is_one_noun else 2)
    return len(word_spans(text if text.isupper() else re.sub(r"(?:[A-Z]\S* )+(?=[A-Z])", "", text)))


def _is_sentence(text: str) -> bool:
    words = [text[start:end] for start, end in word_spans(text)]
    has_pronoun = re.search(r"\b(?:[Ii]t|[Ss]?[Hh]e|[Tt]hey|[Ww]e|[Tt]here)\b|^I |^[这那它他她我]", text)
    return bool(has_pronoun or any(map(COPULA.fullmatch, words)) or re.search(r"[。!\n]", text))


def _said_in(text: str, question: str) -> str | None:
    """What a sentence adds to its question, if that is one thing."""
    sentence = asked(question)
    if (amount := _amount_in(text, question)) or "=" in text:
        return amount
    first, *later = _BREAK.split(text) if not _is_one_clause(text) else [text]
    new = without_echo(first, sentence)
    if _IS.search(new):
        new = without_echo(_side_that_answers(first, sentence), sentence) or new
    is_restated = 0 < len(word_spans(new)) < len(word_spans(first))
    list_goes_on = later and text[len(first)] in ",;" and len(word_spans(later[0])) <= _MOST_WORDS and names(later[0])
    if not is_restated or list_goes_on:
        return None
    if NEGATION.search(" ".join(word for word in topic_words(new) if len(word) < 3 or word.isascii())):
        return None
    words = topic_words(new)
    colours = [word for word in words if as_colour(word)]
    if ASKS_COLOUR.search(sentence) and colours:
        return new if all(map(as_colour, parts_of(new))) else colours[0] if len(colours) == 1 else None
    # A sentence's first word has a capital, whatever it is.
    named = [new[start:end] for start, end in names(new) if new[start:end] != first.partition(" ")[0]]
    if _is_name(new) or (len(named) == 1 and len(words) <= 6 and _ASKS_FOR_A_NAME.search(sentence)):
        return new if _is_name(new) else named[0]
    if _is_value(value := re.sub(r"^(?:in|on|at) ", "", new)) or _ADDRESS.fullmatch(value):
        return value
    # The rest may be as much of the answer, and 2只猫和3 has lost what it counts.
    if any(later) or len(list(numerals.find(new))) > 1:
        return None
    # Two words may be a verb and its object, which a reply would put in other ways.
    follows_is = re.search(rf"{ANY.copula} ?(?:an? |the |一.)?{re.escape(new)}$", first)
    # "Plants absorb carbon dioxide from the air", to "Which gas do plants absorb?".
    verb = re.search(r"^(?:what|which)\b.*\b(?:do|does|did) .* (?!do$)(\w+)$", sentence, re.IGNORECASE)
    if is_object := verb and re.search(rf"\b{verb[1]}(?:e?[sd])? (?:an? |the )?{re.escape(new)}", first):
        new = re.split(" (?:from|in|at|on|during) ", new)[0]
    most = 2 if follows_is or is_object else 1
    return new if _is_short(new) and all(len(topic_words(part)) <= most for part in parts_of(new)) else None


def _side_that_answers(clause: str, question: str) -> str:
    """Of "X is Y", where the other side is the question in more words: "The capital city of France"."""
    sides = _IS.split(clause)
    if len(sides) != 2 or _ASKS_WHAT_IS_THERE.search(question):  # Not black, of "The cat on the table is black".
        return ""
    asked_for = set(content_words(" ".join(topic_words(question))))
    answer, echo = sorted(sides, key=lambda side: len(asked_for & set(content_words(side))))
    share = len(asked_for & set(content_words(echo))) / max(len(asked_for), 1)
    is_plain = share > 0.5 or (share == 0.5 and _is_name(answer))
    return answer if is_plain and not NEGATION.search(echo[-1:]) else ""


def _is_one_clause(text: str) -> bool:
    """The commas of a list or of a date end none."""
    return not _BREAK.search(re.sub(r", (?=\d{4}|(?:\w+, )*\w+,? and \w+$|and \w+$)", " ", text))


def _amount_in(text: str, question: str) -> str | None:
    """The number that a sentence or some working gives, where it is the last one and one number was asked for."""
    sentence = asked(question)
    if not _ASKS_FOR_AN_AMOUNT.search(sentence) or len(ASKS_HOW_MANY.findall(sentence)) > 1:
        return None
    extraction = read_number(text, question)
    if extraction.span is None or (_DATE.search(text) and not _ASKS_FOR_PART_OF_A_DATE.search(sentence)):
        return None
    rest = text[extraction.span[1] :]
    given = {one.value for one in numerals.find(question)} | {extraction.answer}
    # Other numbers may lead up to it, but not stand beside it, as in "2 hours and 30 minutes".
    beside = _BESIDE.search(text[: extraction.span[0]][-60:])
    others = numerals.find(f"{beside[0] if beside else ''}; {rest}")
    if any(one.priority and one.value not in given for one in others) or len(rest) > 60:
        return None
    result = next(numerals.find(text.rpartition("=")[2]), None) if "=" in text else None
    if result and result.value != extraction.answer:
        return None
    number = text[slice(*extraction.span)]
    with_unit = (text[extraction.span[0] : extraction.span[1] + end] for _, end in reversed(word_spans(rest)[:2]))
    return next((one for one in with_unit if numerals.as_quantity(one)), number)
