"""Tell a sheet's kinds of question apart by their wording, though no column names them.

`What colour` is answered by red or blue and never by circle, so `colour` marks a kind. `great` in a review marks none,
as it gives the answer itself away, and knowing that is what a model is tested for. Where the answer is to be seen
in a picture, it is not: a word that gives it away is then only a way to guess.
"""

import array
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from vlmeval.scoring.extraction.text import CJK

_WORD = re.compile(rf"[{CJK}]|[^\W\d{CJK}]+")
_ONLY_WORDS = bytes(code if _WORD.match(chr(code)) else ord(" ") for code in range(256))
_MOST_ANSWERS = 200  # The rarer ones count as one, which bounds the work.
_SMALLEST_KIND = 0.02
"""As a share of the questions. A rarer word is more likely what a question is about."""
_SHARE_OF_AN_ANSWER = 0.2
"""A kind may be worded in several ways, so a word that marks it need not be in all the questions of an answer."""


def kinds_of_question(questions: Sequence[str], answers: Sequence[Hashable], of_pictures: bool) -> list[int]:
    """A number for each question's kind. The questions are split by the most telling word, and each part again."""
    smallest = max(3, _SMALLEST_KIND * len(questions))
    has_word = _table(sorted(set(_words(question))) for question in questions)
    has_word = has_word[:, has_word.sum(0) >= smallest]
    common = dict(Counter(answers).most_common(_MOST_ANSWERS))
    has_answer = _table([answer if answer in common else None] for answer in answers)
    kinds = np.zeros(len(questions), dtype=int)
    parts = [np.arange(len(questions))]
    while parts:
        part = parts.pop()
        kinds[part] = part[0]
        word = _telling_word(has_word[part], has_answer[part], smallest, fewest_answers=1 if of_pictures else 2)
        if word is not None:
            inside = has_word[part][:, [word]].toarray().ravel() > 0
            parts += [part[inside], part[~inside]]
    return list(kinds.tolist())


def _words(question: str) -> list[str]:
    if question.isascii():  # The same, three times as quickly.
        return question.lower().encode().translate(_ONLY_WORDS).decode().split()
    return _WORD.findall(question.casefold())


def _table(rows: Iterable[Sequence[Hashable]]) -> sparse.csr_array:
    """A column for each member of the rows, with 1 where a row has it."""
    column_of: dict[Hashable, int] = defaultdict(itertools.count().__next__)
    columns = array.array("i")
    starts = [0]
    for row in rows:
        columns.extend(map(column_of.__getitem__, row))
        starts.append(len(columns))
    return sparse.csr_array((np.ones(len(columns)), columns, starts), shape=(len(starts) - 1, len(column_of)))


def _telling_word(
    has_word: sparse.csr_array, has_answer: sparse.csr_array, smallest: float, fewest_answers: int
) -> int | None:
    """The word whose questions have the most plainly other answers than the rest, if that is more than luck."""
    has_answer = has_answer[:, has_answer.sum(0) > 0]
    whole = has_answer.sum(0)
    inside = (has_word.T @ has_answer).toarray()  # For each word, how often each answer is right.
    outside = whole - inside
    is_large = np.minimum(inside.sum(1), outside.sum(1)) >= smallest
    leaves_a_choice = (inside >= _SHARE_OF_AN_ANSWER * whole).sum(1) >= fewest_answers
    rules_some_out = (inside == 0).any(1)
    [fitting] = np.nonzero(is_large & leaves_a_choice & rules_some_out)
    if not len(fitting):
        return None
    gains = _evidence(inside[fitting]) + _evidence(outside[fitting]) - _evidence(whole)
    return int(fitting[gains.argmax()]) if gains.max() > np.log(len(fitting)) else None


def _evidence(counts: np.ndarray) -> np.ndarray:
    """The log-probability of answers with these counts, if they are drawn from one unknown distribution.

    It is the Dirichlet-multinomial's. A split must pay for learning two distributions, so luck seldom gains by one.
    """
    prior = 0.5
    total = prior * counts.shape[-1]
    each = (gammaln(counts + prior) - gammaln(prior)).sum(-1)
    log_probability: np.ndarray = each + gammaln(total) - gammaln(counts.sum(-1) + total)
    return log_probability
