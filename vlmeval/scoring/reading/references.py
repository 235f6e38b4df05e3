"""Read a reference for the part that answers: the end of a worked solution, or what a sentence adds to its question."""

import functools
import re

from vlmeval.scoring.reading import numerals
from vlmeval.scoring.reading.cutting import END_OF_TURN, asked, whole
from vlmeval.scoring.reading.formulas import as_formula
from vlmeval.scoring.reading.numbers import read_number
from vlmeval.scoring.reading.short_answers import parts_of
from vlmeval.scoring.reading.text import is_chinese, names, repeated, stem, topic_words, word_spans
from vlmeval.scoring.reading.variants import as_colour, dates, spellings
from vlmeval.scoring.reading.words import ANY, pattern
from vlmeval.scoring.reading.yes_no import read_yes_no

_MOST_WORDS = 4
_LONGEST_NAME = 80  # Characters.

_BOX = re.compile(r"\\boxed ?\{")
_FINAL = pattern(r"(?s:.*)(?:(?<!#)####(?!#)|\banswer(?: is:?|:)|答案(?:[是为]:?|:)|【答案】|(?<![\w])答:)\s*(\S.*)")
_BREAK = re.compile(r"[,;:](?!\d)|[!?。\n]|(?<!\b[A-Z])(?<!\b[A-Z][a-z])(?<!\bMrs)\.(?= |\Z)")
_COPULA = pattern(ANY.copula)
_NEGATION = pattern(ANY.negation)
_ASKS_COLOUR = pattern(ANY.asks_colour)
_ASKS_FOR_AN_AMOUNT = pattern(rf"{ANY.asks_how_many}|{ANY.asks_how_much}|{ANY.asks_when}|\d ?{ANY.operator} ?\d")
_ASKS_FOR_A_NAME = pattern(ANY.asks_for_a_name)
_ASKS_FOR_PROSE = pattern(ANY.asks_for_prose)
_ASKS_FOR_WORDING = pattern(ANY.asks_for_wording)
_ASKS_YES_OR_NO = pattern(ANY.asks_yes_or_no)


@functools.lru_cache(maxsize=4096)
def answering_part(reference: str, question: str) -> str | None:
    """A short answer as it is. None for a sentence or a description that no few words can safely stand for."""
    text, is_settled = _final_answer(reference)
    if is_settled:
        return text
    question = whole(question).text
    sentence = asked(question)
    if _ASKS_YES_OR_NO.search(sentence) and (said := read_yes_no(text, question).answer):
        return said
    if _ASKS_FOR_PROSE.search(sentence):
        return text if len(topic_words(text)) < 2 or _is_name(text) else None
    if _is_name(text):
        return text
    is_sentence = _is_sentence(text)
    is_short = not is_sentence and _is_short(text)
    # "red label" repeats its question too, but "Cows eat grass" has one word of its own.
    if (is_sentence or len(repeated(sentence, text)) > 1) and (said := _said_in(text, question)):
        return said
    return text if is_short or _ASKS_FOR_WORDING.search(sentence) else _amount_in(text, question)


@functools.lru_cache(maxsize=4096)
def _final_answer(reference: str) -> tuple[str, bool]:
    """Without any working, and whether that is an answer whatever was asked: a box, a value, or one word."""
    text = whole(END_OF_TURN.sub("", reference.rpartition("</think>")[2])).text.strip() or reference.strip()
    if boxed := _boxed(text):
        return _value_of(boxed), True
    final = _FINAL.match(text)
    if final and ("####" not in text or final.end() == len(text)):  # With more lines after it, #### is a heading.
        text = re.split(r"。|(?<=\w\w)\. |(?<=\d)\. ", final[1])[0]
    text = _value_of(text.rstrip(".。") or text)
    return text, len(word_spans(text)) < 2 or _is_value(text)


def _boxed(text: str) -> str | None:
    """What the last box holds."""
    for box in list(_BOX.finditer(text))[-1:]:
        depth = 1
        for brace in re.finditer(r"[{}]", text[box.end() :]):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                return re.sub(r"^\{([^{}]*)\}$", r"\1", text[box.end() :][: brace.start()].strip())
    return None


def _value_of(text: str) -> str:
    """`x = 5` answers with 5, and `(B)` with B."""
    return re.sub(r"^[A-Za-z] ?= ?(?=[^=]+$)|^\(([A-Z])\)$", r"\1", text)


def _is_value(text: str) -> bool:
    return bool(dates(text) or numerals.as_quantity(text) or as_formula(text))


def _is_name(text: str) -> bool:
    """Or a title, as `Gone with the Wind`. Capitals throughout show nothing."""
    is_shouted = text.isupper() and len(word_spans(text)) > _MOST_WORDS
    text = text.replace(": ", " ")
    return len(text) <= _LONGEST_NAME and not is_shouted and names(text) == [(0, len(text))]


def _is_short(text: str) -> bool:
    """A few words, or a list of a word or two each."""
    parts = parts_of(spellings(text)[0])
    return all(_size(part) <= (_MOST_WORDS if len(parts) == 1 else _MOST_WORDS / 2) for part in parts)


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
    return bool(has_pronoun or any(map(_COPULA.fullmatch, words)) or re.search(r"[。!\n]", text))


def _said_in(text: str, question: str) -> str | None:
    """What a sentence adds to its question, if that is one thing."""
    sentence = asked(question)
    if (amount := _amount_in(text, question)) or "=" in text:
        return amount
    first, *later = _BREAK.split(text) if not _is_one_clause(text) else [text]
    new = _without_echo(first, sentence)
    is_restated = 0 < len(word_spans(new)) < len(word_spans(first))
    list_goes_on = later and text[len(first)] in ",;" and len(word_spans(later[0])) <= _MOST_WORDS and names(later[0])
    if not is_restated or list_goes_on:
        return None
    if _NEGATION.search(" ".join(word for word in topic_words(new) if len(word) < 3 or word.isascii())):
        return None
    words = topic_words(new)
    colours = [word for word in words if as_colour(word)]
    if _ASKS_COLOUR.search(sentence) and colours:
        return new if all(map(as_colour, parts_of(new))) else colours[0] if len(colours) == 1 else None
    # A sentence's first word has a capital, whatever it is.
    named = [new[start:end] for start, end in names(new) if new[start:end] != first.partition(" ")[0]]
    if _is_name(new) or (len(named) == 1 and len(words) <= 6 and _ASKS_FOR_A_NAME.search(sentence)):
        return new if _is_name(new) else named[0]
    if _is_value(value := re.sub(r"^(?:in|on|at) ", "", new)):
        return value
    if any(later):  # The rest may be as much of the answer.
        return None
    # Two words may be a verb and its object, which a reply would put in other ways.
    follows_is = re.search(rf"{ANY.copula} ?(?:an? |the |一.)?{re.escape(new)}$", first)
    most = 2 if follows_is else 1
    return new if _is_short(new) and all(len(topic_words(part)) <= most for part in parts_of(new)) else None


def _is_one_clause(text: str) -> bool:
    """The commas of a list or of a date end none."""
    return not _BREAK.search(re.sub(r", (?=\d{4}|(?:\w+, )*\w+,? and \w+$|and \w+$)", " ", text))


def _amount_in(text: str, question: str) -> str | None:
    """The number that a sentence or some working gives, where it is the last one and a number was asked for."""
    if not _ASKS_FOR_AN_AMOUNT.search(asked(question)):
        return None
    reading = read_number(text, question)
    if reading.span is None or (len(re.findall(r"\d+", text)) > 1 and re.search(r"[月日]|, \d{4}", text)):
        return None
    rest = text[reading.span[1] :]
    given = {one.value for one in numerals.find(question)} | {reading.answer}
    if any(one.standing and one.value not in given for one in numerals.find(rest)) or len(rest) > 60:
        return None
    result = next(numerals.find(text.rpartition("=")[2]), None) if "=" in text else None
    if result and result.value != reading.answer:
        return None
    number = text[slice(*reading.span)]
    with_unit = (text[reading.span[0] : reading.span[1] + end] for _, end in reversed(word_spans(rest)[:2]))
    return next((one for one in with_unit if numerals.as_quantity(one)), number)


def _without_echo(text: str, question: str) -> str:
    """Less the words at both ends that the question has. Each goes once: "Mexico City is the capital of Mexico"."""
    question = re.sub(r"(\w+) or (?:an? |the )?(\w+)|(?<=是)(\w{1,4})还是(\w{1,4})", " ", question)
    spans = word_spans(text)

    def echoed(order: list[tuple[int, int]], unused: list[str]) -> int:
        for count, (start, end) in enumerate(order):
            for word in map(stem, topic_words(text[start:end])):
                if word not in unused:
                    return count
                unused.remove(word)
        return len(order)

    unused = list(map(stem, topic_words(question)))
    if echoed(spans, unused.copy()) >= echoed(spans[::-1], unused.copy()):
        leading = echoed(spans, unused)
        trailing = echoed(spans[::-1], unused)
    else:
        trailing = echoed(spans[::-1], unused)
        leading = echoed(spans, unused)
    kept = spans[leading : len(spans) - trailing]
    return text[kept[0][0] : kept[-1][1]] if kept else ""
