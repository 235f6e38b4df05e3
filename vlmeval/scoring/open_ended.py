"""Scorers of short free-form replies. A rule takes a sample and its reply, and gives a score from 0 to 1."""

import re
from collections.abc import Callable

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.phrases import contained, verbatim
from vlmeval.scoring.extraction.result import Extraction
from vlmeval.scoring.extraction.text import bare, short_answer
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.metrics import Score, Scorer, share

Rule = Callable[[Sample, str], float]


def by_rule(metric: str, rule: Rule, description: str = "", published: bool = False) -> Scorer:
    """An empty reply is unparsed and scores 0, except under a published rule, which decides for itself."""

    def score(sample: Sample, response: Response) -> Score:
        reply = response.reply
        answer = reply.strip() or None
        judged = not response.error and (published or answer is not None)
        return Score({metric: float(rule(sample, reply)) if judged else 0.0}, answer)

    return Scorer(score, (share(metric, description),))


def _beside_official(metric: str, careful: Rule, official: Rule, description: str) -> Scorer:
    return by_rule(metric, careful, description).with_official(by_rule(metric, official, published=True))


def _exact_match(sample: Sample, reply: str) -> float:
    return any(bare(reply) == bare(answer) for answer in sample.answers)


EXACT_MATCH = by_rule("exact_match", _exact_match, "The share of replies that are just the answer.")


def _containing(find: Callable[[Sample, str], tuple[int, int] | None]) -> Scorer:
    def score(sample: Sample, response: Response) -> Score:
        span = find(sample, response.reply)
        answer = response.reply.strip() or None
        return Score({"contains": float(span is not None)}, answer, span and Extraction(answer, "mentioned", span))

    return Scorer(score, (share("contains", "The share of replies that hold the answer."),))


CONTAINS = _containing(lambda sample, reply: contained(reply, sample.answers, sample.prompt))
VERBATIM = _containing(lambda sample, reply: verbatim(reply, sample.answers))


def official_anls(sample: Sample, reply: str) -> float:
    """As both peers compute it: the lengths are taken before trimming, and exactly 0.5 is kept."""
    from rapidfuzz.distance import Levenshtein

    def similarity(answer: str) -> float:
        distance = Levenshtein.distance(" ".join(answer.lower().split()), " ".join(reply.lower().split()))
        return 1 - distance / max(len(answer), len(reply), 1)

    closest = max(map(similarity, sample.answers))
    return closest if closest >= 0.5 else 0.0


def anls(sample: Sample, reply: str) -> float:
    """Padding earns nothing, and a final full stop costs nothing."""
    return official_anls(Sample("", "", tuple(map(short_answer, sample.answers))), short_answer(reply))


def _number(text: str) -> float | None:
    try:
        return float(text.rstrip("%")) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None


def official_relaxed_accuracy(sample: Sample, reply: str) -> float:
    def matches(answer: str) -> bool:
        said = _number(reply)
        gold = _number(answer)
        if said is not None and gold:
            return abs(said - gold) / abs(gold) <= 0.05
        return reply.lower() == answer.lower()

    return any(map(matches, sample.answers))


def relaxed_accuracy(sample: Sample, reply: str) -> float:
    """Within 5% for a number, however it is dressed (`$1,200.`, `42%`, `three`). A year must be exact."""
    said = read_number(reply, sample.prompt).answer

    def matches(answer: str) -> bool:
        gold = short_answer(answer)
        if short_answer(reply).removeprefix("the ") == gold.removeprefix("the "):
            return True
        if gold in ("yes", "no"):
            return read_yes_no(reply, sample.prompt).answer == gold
        if gold.startswith("[") and gold.endswith("]"):
            return _listed(short_answer(reply)) == _listed(gold)
        wanted = read_number(gold).answer if re.fullmatch(r"[$€£¥]?-?[\d,.]+ ?%?", gold) else None
        if said is None or wanted is None:
            return False
        asks_for_year = re.search(r"\b(?:years?|when)\b|年", sample.prompt.lower())
        if asks_for_year and re.fullmatch(r"(?:19|20)\d\d", wanted):
            return said == wanted
        pairs = ((_number(said), _number(wanted)), (_number(said.rstrip("%")), _number(wanted.rstrip("%"))))
        return any(a is not None and b is not None and abs(a - b) <= 0.05 * abs(b) + 1e-12 for a, b in pairs)

    return any(map(matches, sample.answers))


def _listed(text: str) -> list[str]:
    return [part.strip(" '\"") for part in re.split(r",? and |,", text.strip("[]"))]


ANLS = _beside_official(
    "anls", anls, official_anls, "Similarity to the answer by edit distance. Under one half counts as zero."
)
RELAXED_ACCURACY = _beside_official(
    "relaxed_accuracy", relaxed_accuracy, official_relaxed_accuracy, "The share right, where a number may be 5% off."
)
