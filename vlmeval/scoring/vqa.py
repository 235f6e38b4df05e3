"""VQA accuracy: agreement with ten people's answers, after the VQA authors' normalisation."""

import functools
import re
from collections import Counter
from collections.abc import Sequence

from vlmeval.records import Sample
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.numerals import as_number
from vlmeval.scoring.extraction.text import short_answer, tidy
from vlmeval.scoring.extraction.words import ASKS_HOW_MANY, ENGLISH_NUMBERS
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.open_ended import by_rule

_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_DIGITS = {word: str(value) for word, value in ENGLISH_NUMBERS.items() if value <= 10} | {"none": "0"}
_ARTICLES = ("a", "an", "the")
_CONTRACTED = {
    "n't": "ai are ca could did does do had has have is might must need ought sha should was were wo would",
    "n't've": "could had might should would",
    "'ve": "could might must not should they we what where who would you",
    "'d": "he how it someone something there they where who you",
    "'d've": "he it she somebody someone something there they we who you",
    "'ll": "how it somebody someone something they what who why you",
    "'re": "there they what why you",
    "'s": "he how somebody someone that there what when where who why",
}
_CONTRACTIONS = [stem + ending for ending, stems in _CONTRACTED.items() for stem in stems.split()]
_CONTRACTIONS += ["ma'am", "o'clock", "'twas", "y'all", "y'all'll", "y'all'd've", "'ow's'at"]


def _restorations() -> dict[str, str]:
    """Each contraction by its spellings with one apostrophe missing: `couldnt've` and `couldn'tve`."""
    restored = {}
    for word in _CONTRACTIONS:
        for at, character in enumerate(word):
            if character == "'":
                restored[word[:at] + word[at + 1 :]] = word
    restored["somebody'd"] = "somebodyd"  # The published table has this one backwards, which comes to the same.
    return restored


_RESTORED = _restorations()
_remembered = functools.lru_cache(maxsize=1 << 16)  # Ten people give each answer, and mostly the same few.


@_remembered
def normalise(answer: str) -> str:
    """The published normalisation, quirks included: `The two T-shirts.` gives `2 t shirts`."""
    text = answer.replace("\n", " ").replace("\t", " ").strip()
    # A mark becomes a space, unless it touches one somewhere. A number such as 1,000 has all marks deleted.
    in_number = re.search(r"\d,\d", text)
    deleted = {mark for mark in _PUNCTUATION if in_number or f"{mark} " in text or f" {mark}" in text}
    text = text.translate({ord(mark): "" if mark in deleted else " " for mark in _PUNCTUATION})
    text = re.sub(r"\.(?!\d)", "", text)  # A decimal point stays.
    words = [_DIGITS.get(word, word) for word in text.lower().split()]
    return " ".join(_RESTORED.get(word, word) for word in words if word not in _ARTICLES)


@_remembered
def _normalise_evalai(answer: str) -> str:
    return normalise(answer.lower().replace(",", "").replace("?", "").replace("'s", " 's"))


def _agreement(answer: str, references: Sequence[str]) -> float:
    """The mean, over leaving out each reference in turn, of min(1, matches / 3)."""
    matches = references.count(answer)
    count = len(references)
    if count < 4:  # Too few to leave one out and find three, so that a right answer could never score 1.
        return float(matches > 0)
    without_a_match = min(1, (matches - 1) / 3)
    without_another = min(1, matches / 3)
    return (matches * without_a_match + (count - matches) * without_another) / count


def official(sample: Sample, reply: str) -> float:
    """VQAv2's rule as lmms-eval applies it: both sides are always normalised."""
    return _agreement(normalise(reply), list(map(normalise, sample.answers)))


def official_evalai(sample: Sample, reply: str) -> float:
    """The variant of OK-VQA, TextVQA and VizWiz, which first drops commas and splits off `'s`."""
    return _agreement(_normalise_evalai(reply), [_normalise_evalai(answer) for answer in sample.answers])


def careful(sample: Sample, reply: str) -> float:
    """As the published rule, but it keeps a minus sign, and reads Chinese and a yes, no or count put in a sentence."""
    references = list(map(_careful_reference, sample.answers))
    answer = _careful_reply(reply)
    if answer not in references:
        usual = Counter(references).most_common(1)[0][0]
        if usual in ("yes", "no"):
            answer = read_yes_no(reply, sample.prompt).answer or answer
        elif usual.isdigit() and ASKS_HOW_MANY.search(sample.prompt):
            answer = read_number(reply, sample.prompt).answer or answer
    return _agreement(answer, references)


@_remembered
def _careful_reference(answer: str) -> str:
    return _carefully(tidy(answer).replace("。", "."))


@_remembered
def _careful_reply(reply: str) -> str:
    return _carefully(short_answer(reply))


def _carefully(answer: str) -> str:
    signed = re.sub(r"(?<![\w-])-(?=\.?\d)", "minus ", answer)
    number = None if re.search(r"[./]\d", answer) else as_number(answer)  # 9/11 and 3.10 need be no amounts.
    return number or normalise(signed)


_CAREFUL = by_rule(
    "vqa_accuracy", careful, "Agreement with people's answers. Three who agree give full credit."
).in_one_language()
VQA_ACCURACY = _CAREFUL.with_official(by_rule("vqa_accuracy", official, published=True))
VQA_ACCURACY_EVALAI = _CAREFUL.with_official(by_rule("vqa_accuracy", official_evalai, published=True))
