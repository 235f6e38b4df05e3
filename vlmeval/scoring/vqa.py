"""VQA accuracy: agreement with ten people's answers, after the VQA authors' normalisation."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from vlmeval.records import OFFICIAL, Response, Sample
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.numerals import as_number
from vlmeval.scoring.extraction.text import short_answer, tidy
from vlmeval.scoring.extraction.words import ASKS_HOW_MANY, ENGLISH_NUMBERS
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.metrics import Score, Scorer
from vlmeval.scoring.open_ended import Rule, by_rule
from vlmeval.scoring.writing_systems import is_foreign

_METRIC = "vqa_accuracy"
_PUNCTUATION = ';/[]"{}()=+\\_-><@`,?!'
_DIGITS = {word: str(value) for word, value in ENGLISH_NUMBERS.items() if value <= 10} | {"none": "0"}
_PLAIN = re.compile(r"([Yy]es|[Nn]o|0|[1-9][0-9]{0,2})\.?")
"""Replies in which no reader would find anything else, whatever was asked."""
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


_official_reference = functools.cache(normalise.__wrapped__)  # Unlike replies, the references have an end.


@_remembered
def _normalise_evalai(answer: str) -> str:
    return normalise(answer.lower().replace(",", "").replace("?", "").replace("'s", " 's"))


def _agreement(answer: str, references: Sequence[str]) -> float:
    return _credit(references.count(answer), len(references))


@functools.cache
def _credit(matches: int, count: int) -> float:
    """The mean, over leaving out each reference in turn, of min(1, matches / 3)."""
    if not matches:
        return 0.0
    if count < 4:  # Too few to leave one out and find three, so that a right answer could never score 1.
        return 1.0
    without_a_match = min(1, (matches - 1) / 3)
    without_another = min(1, matches / 3)
    return (matches * without_a_match + (count - matches) * without_another) / count


def official(sample: Sample, reply: str) -> float:
    """VQAv2's rule as lmms-eval applies it: both sides are always normalised."""
    return _agreement(normalise(reply), list(map(_official_reference, sample.answers)))


def official_evalai(sample: Sample, reply: str) -> float:
    """The variant of OK-VQA, TextVQA and VizWiz, which first drops commas and splits off `'s`."""
    return _agreement(_normalise_evalai(reply), [_normalise_evalai(answer) for answer in sample.answers])


def careful(sample: Sample, reply: str) -> float:
    """As the published rule, but it keeps a minus sign, and reads Chinese and a yes, no or count put in a sentence."""
    references = list(map(_careful_reference, sample.answers))
    answer = _careful_reply(reply)
    if answer not in references and not _PLAIN.fullmatch(reply):
        usual = max(dict.fromkeys(references), key=references.count)
        if usual in ("yes", "no"):
            answer = read_yes_no(reply, sample.prompt).answer or answer
        elif usual.isdigit() and ASKS_HOW_MANY.search(sample.prompt):
            answer = read_number(reply, sample.prompt).answer or answer
    return _agreement(answer, references)


@functools.cache
def _careful_reference(answer: str) -> str:
    return _carefully(tidy(answer).replace("。", "."))


@_remembered
def _careful_reply(reply: str) -> str:
    return _carefully(short_answer(reply))


def _carefully(answer: str) -> str:
    signed = re.sub(r"(?<![\w-])-(?=\.?\d)", "minus ", answer)
    number = None if re.search(r"[./]\d", answer) else as_number(answer)  # 9/11 and 3.10 need be no amounts.
    return number or normalise(signed)


def _beside(published: Rule) -> Scorer:
    ours = by_rule(_METRIC, careful, "Agreement with people's answers. Three who agree give full credit.")
    both = ours.in_one_language().with_official(by_rule(_METRIC, published, published=True))

    def score(sample: Sample, response: Response) -> Score:
        """What `both` gives, in one step for the usual reply. VQAv2 and its baselines have 640,000 to score."""
        reply = response.reply
        if response.error or not reply.strip() or is_foreign(reply, sample):
            return both.score(sample, response)
        return Score({_METRIC: careful(sample, reply), OFFICIAL + _METRIC: published(sample, reply)}, reply.strip())

    return replace(both, score=score)


VQA_ACCURACY = _beside(official)
VQA_ACCURACY_EVALAI = _beside(official_evalai)
