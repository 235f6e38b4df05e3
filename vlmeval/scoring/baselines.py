"""Rules that answer a task without reading its questions. docs/internals/scoring.md explains them.

A rule gives a response to each item, as a model does. So the task's own scorer scores it, whatever its metric.
"""

import functools
import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from scipy.special import bdtrc

from vlmeval.records import Response, Sample
from vlmeval.scoring.count_table import numbered
from vlmeval.scoring.extraction.numerals import as_number
from vlmeval.scoring.extraction.text import bare, is_chinese
from vlmeval.scoring.extraction.yes_no import as_yes_or_no
from vlmeval.scoring.likelihood import likeliest
from vlmeval.scoring.metrics import Score, Scorer, is_right, mean_of
from vlmeval.scoring.question_kinds import kinds_of_question

CHANCE = "chance"
_BY_CATEGORY = "-by-category"
_NEVER = -1e6  # As a log-likelihood. It is finite, so that the scorer's other figures can still be computed.
_A_LITTLE = 1e-6
_FALSE_HABITS = 0.1
"""About how many categories of a task may, by luck alone, seem to have a commonest answer of their own."""

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Rule:
    name: str
    responses: list[Response]
    ties: dict[int, list[Response]] = field(default_factory=dict)
    """For an item on which the rule cannot decide, by its index: all that it might give."""
    is_drawn: bool = False
    """Its responses are dealt at random, so its score on the same items might have been another."""

    def scores(self, scorer: Scorer, samples: Sequence[Sample]) -> list[Score]:
        """A tie earns the mean of its responses. For the counts that depend on other items, the first stands."""
        scores = scorer.score_all(samples, self.responses)
        for index, tied in self.ties.items():
            mean = mean_of([scorer.score(samples[index], response) for response in tied])
            scores[index] = scores[index].adding(mean.counts)
        return scores


def for_choices(samples: Sequence[Sample], ranked: bool) -> Iterator[Rule]:
    """Each rule picks one of an item's choices."""

    @functools.cache
    def preferring(pick: int, count: int) -> Response:
        return Response(loglikelihoods=tuple(0.0 if at == pick else _NEVER for at in range(count)))

    saying = functools.cache(lambda text: Response(text=text))

    def picking(sample: Sample, pick: int) -> Response:
        return preferring(pick, len(sample.choices)) if ranked else saying(sample.choices[pick])

    def rule(name: str, picks: Iterable[Sequence[int]]) -> Rule:
        tied = [[picking(sample, at) for at in of_item] for sample, of_item in zip(samples, picks, strict=True)]
        ties = {index: responses for index, responses in enumerate(tied) if len(responses) > 1}
        return Rule(name, [responses[0] for responses in tied], ties)

    yield from itertools.starmap(rule, _commonest_picks(samples, ranked and is_listed_by_rightness(samples)))

    lengths = [[len(text) for text in _texts_of_choices(sample)] for sample in samples]
    if any(len(set(of_item)) > 1 for of_item in lengths):
        for name, extreme in (("longest-choice", max), ("shortest-choice", min)):
            yield rule(name, ([at for at, one in enumerate(of_item) if one == extreme(of_item)] for of_item in lengths))


def is_listed_by_rightness(samples: Sequence[Sample]) -> bool:
    """The right text is always in one place, as in minimal pairs. A model that ranks the texts never sees that."""
    places = {sample.gold for sample in samples}
    return len(places) == 1 and len({sample.answers for sample in samples}) > 1


def _commonest_picks(samples: Sequence[Sample], place_is_hidden: bool) -> Iterator[tuple[str, list[Sequence[int]]]]:
    """A rule's name, and for each item its choice, or those among which it cannot decide."""
    suffix, places = _commonest(samples, [[sample.gold or 0] for sample in samples], kinds_differ=False)
    positions: list[Sequence[int]] = [
        range(len(sample.choices)) if place_is_hidden else [min(place, len(sample.choices) - 1)]
        for sample, place in zip(samples, places, strict=True)
    ]
    listings = [[sample.choices for sample in samples]]
    if any("options" in sample.extra for sample in samples):  # The commonest answer may stand under any letter.
        listings.append([tuple(_texts_of_choices(sample)) for sample in samples])
    for listing in listings:
        right = [choices[sample.gold or 0] for sample, choices in zip(samples, listing, strict=True)]
        if len(set(right)) <= len(right) / 2:  # The answers recur, as letters, colours, or yes and no do.
            are_letters = all(map(_is_letter, right))
            answer_suffix, answers = _commonest(samples, [[answer] for answer in right], kinds_differ=not are_letters)
            picks = [
                [choices.index(answer)] if answer in choices else position
                for choices, answer, position in zip(listing, answers, positions, strict=True)
            ]
            yield f"commonest-answer{answer_suffix}", picks
    if not place_is_hidden:
        yield f"commonest-position{suffix}", positions


def _texts_of_choices(sample: Sample) -> Sequence[str]:
    options = sample.extra.get("options")
    return options if options and len(options) == len(sample.choices) else sample.choices


@dataclass(frozen=True)
class Guesses:
    """The commonest answers to open questions. They depend on no model, so runs of the same items share them."""

    name: str
    of_items: list[str]
    sole_answers: list[str | None]
    """Each item's answer, if its references all agree."""


def guesses_for(samples: Sequence[Sample], scorer: Scorer) -> Guesses | None:
    if not all(sample.answers for sample in samples):
        return None
    spelt: dict[str, str] = {}
    respelt = functools.cache(lambda answer: spelt.setdefault(bare(answer), answer))
    answers = [tuple(map(respelt, sample.answers)) for sample in samples]
    if len(spelt) == len(samples):  # No two are alike, so they may be worked solutions, each with its answer.
        answers = [(scorer.score(one, Response(text=one.answers[0])).answer or "",) for one in samples]
    suffix, guesses = _commonest(samples, answers, kinds_differ=True)
    sole = [of_item[0] if of_item.count(of_item[0]) == len(of_item) else None for of_item in answers]
    return Guesses(f"commonest-answer{suffix}", guesses, sole)


def for_open_answers(
    samples: Sequence[Sample],
    scorer: Scorer,
    guesses: Guesses | None,
    responses: Sequence[Response],
    scores: Sequence[Score],
) -> Iterator[Rule]:
    """`responses` and `scores` are the model's."""
    if guesses:

        @functools.cache
        def worded(guess: str) -> Response:
            """A task may take `The answer is yes` and not `yes`. The rule then borrows the model's words."""
            plain = Response(text=guess)
            for sample, answer, response, score in zip(samples, guesses.sole_answers, responses, scores, strict=True):
                if answer == guess and is_right(scorer, score):
                    return plain if is_right(scorer, scorer.score(sample, plain)) else Response(text=response.text)
            return plain

        yield Rule(guesses.name, list(map(worded, guesses.of_items)))
    if scorer.metrics[0].higher_is_better is False:  # Saying nothing makes few errors.
        yield Rule("empty-reply", [Response()] * len(samples))


def commonest_reply(responses: Sequence[Response]) -> Iterator[Rule]:
    """One reply can hold several answers, or many items' keywords. So a model that never varies is its own rule."""
    [(text, count)] = Counter(response.text for response in responses).most_common(1)
    if count > 1:
        yield Rule("commonest-reply", [Response(text=text)] * len(responses))


def other_replies(samples: Sequence[Sample], responses: Sequence[Response]) -> Iterator[Rule]:
    """Each item gets the model's reply to the same question on another picture, or else its own.

    That says as much as the model does, and has not seen the item. The order is drawn, as neighbours may be alike.
    """
    by_question = defaultdict(list)
    for index, response in enumerate(responses):
        if not response.error:
            by_question[samples[index].prompt].append(index)
    other: dict[int, int] = {}
    for order in by_question.values():
        random.Random(0).shuffle(order)
        other.update(zip(order, [*order[1:], order[0]], strict=True))
    if any(index != theirs for index, theirs in other.items()):
        yield Rule(
            "other-reply", [responses[other.get(index, index)] for index in range(len(responses))], is_drawn=True
        )


def uniform_model(samples: Sequence[Sample], responses: Sequence[Response], vocabulary: int | None) -> Iterator[Rule]:
    """Every token is as likely as any other, so a text's likelihood depends only on its count of tokens."""
    answered = [response for response in responses if not response.error]
    is_ranking = all(len(response.loglikelihoods) > 1 for response in answered)
    has_token_counts = all(response.token_counts or response.tokens for response in answered)
    if not has_token_counts or not (vocabulary or is_ranking):
        return
    per_token = -math.log(vocabulary or 2)  # The order of choices is the same for any size.

    def uniform(response: Response) -> Response:
        counts = response.token_counts or (response.tokens,)
        return replace(
            response,
            loglikelihoods=tuple(count * per_token for count in counts),
            greedy=(False,) * len(counts),
            greedy_counts=(0,) * len(counts),
            end_loglikelihood=response.end_loglikelihood and per_token,
        )

    guesses = [response if response.error else uniform(response) for response in responses]
    ties = {}
    if is_ranking and is_listed_by_rightness(samples):
        # A tie goes to the first choice, which would win or lose them all. So the rule tosses a coin, except where
        # the model has tied too, and has had the same luck.
        for index, response in enumerate(responses):
            if not response.error and len(_ways_to_break_tie(response)) == 1:
                ties[index] = _ways_to_break_tie(guesses[index])
    yield Rule("uniform-model", guesses, {index: ways for index, ways in ties.items() if len(ways) > 1})


def _ways_to_break_tie(response: Response) -> list[Response]:
    """For each of its likeliest choices, the response with that one a little ahead."""
    scores = response.loglikelihoods
    return [
        replace(response, loglikelihoods=(*scores[:at], scores[at] + _A_LITTLE, *scores[at + 1 :]))
        for at in likeliest(scores)
    ]


def _commonest(samples: Sequence[Sample], answers: Sequence[Sequence[T]], kinds_differ: bool) -> tuple[str, list[T]]:
    """A guess for each item, from each item's right answers. The text is for the rule's name.

    Each category's own commonest answer would flatter the rule: among 20 random letters, one is right 35% of the time.
    So a category gets its own only where that is clearly better than the whole task's, or, if `kinds_differ`, where
    the whole task's is never right and the questions are plainly of another kind.
    """
    overall = Counter(itertools.chain.from_iterable(answers)).most_common(1)[0][0]
    distinct = [tuple(dict.fromkeys(of_item)) for of_item in answers]
    best, most_gained = [overall] * len(samples), 0
    for categories in _ways_to_divide(samples, answers, kinds_differ):
        given: dict[Hashable, list[tuple[T, ...]]] = defaultdict(list)
        for category, of_item in zip(categories, distinct, strict=True):
            given[category].append(of_item)
        counted = {category: Counter(itertools.chain.from_iterable(items)) for category, items in given.items()}
        own: dict[Hashable, T] = {}
        for category, counts in counted.items():
            answer, hits = counts.most_common(1)[0]
            by_luck = bdtrc(hits - 1, hits + counts[overall], 0.5)  # The chance of so many heads, or more.
            if by_luck < _FALSE_HABITS / len(counted) or (kinds_differ and hits > 1 and not counts[overall]):
                own[category] = answer
        gained = sum(counted[category][answer] - counted[category][overall] for category, answer in own.items())
        if gained > most_gained:
            best, most_gained = [own.get(category, overall) for category in categories], gained
    return _BY_CATEGORY if most_gained else "", best


def _ways_to_divide(
    samples: Sequence[Sample], answers: Sequence[Sequence[T]], kinds_differ: bool
) -> Iterator[Sequence[Hashable]]:
    """Each item's category, on each axis. Any model answers 是 where another question's answer is yes."""
    languages = [kinds_differ and is_chinese(sample.prompt) for sample in samples]
    for axis in dict.fromkeys(["", *itertools.chain.from_iterable(sample.categories for sample in samples)]):
        categories = [sample.categories_on(axis) for sample in samples]
        if not axis or not tell_the_answer(categories, samples):
            yield list(zip(categories, languages, strict=True))
    if kinds_differ:
        by_answer = _kinds_of_answer(samples)
        yield list(zip(by_answer, languages, strict=True))
        yield list(zip(by_answer, languages, _kinds_by_wording(samples, answers), strict=True))


def tell_the_answer(categories: Sequence[Hashable], samples: Iterable[Sample]) -> bool:
    """Whether each sample's category has only one answer, as a picture's class has. To know it is to know that."""
    first: dict[Hashable, tuple[str, ...]] = {}
    return all(
        sample.answers and first.setdefault(category, sample.answers) == sample.answers
        for category, sample in zip(categories, samples, strict=True)
    )


def _kinds_by_wording(samples: Sequence[Sample], answers: Sequence[Sequence[T]]) -> list[int]:
    """A copy of a row is no more evidence of a kind."""
    rows = ((sample.prompt, of_item[0], sample.cluster) for sample, of_item in zip(samples, answers, strict=True))
    numbers = numbered(rows)
    firsts = np.unique(numbers, return_index=True)[1].tolist()
    of_pictures = all(sample.pictures for sample in samples)
    kinds = kinds_of_question([samples[at].prompt for at in firsts], [answers[at][0] for at in firsts], of_pictures)
    return [kinds[number] for number in numbers.tolist()]


def _kinds_of_answer(samples: Sequence[Sample]) -> list[str]:
    """A question shows whether it wants yes or no, a number, a letter or words, though its sheet has no category.

    A kind with one answer, as the `maybe` beside yes and no, would give that answer away. It joins the largest kind.
    """
    answers = [sample.answers[0] for sample in samples]
    kind_of = {answer: _kind(answer) for answer in set(answers)}
    variety = Counter(kind for kind, _ in {(kind, bare(answer)) for answer, kind in kind_of.items()})
    kinds = [kind_of[answer] for answer in answers]
    largest = Counter(kinds).most_common(1)[0][0]
    return [kind if variety[kind] > 1 else largest for kind in kinds]


def _kind(answer: str) -> str:
    if as_yes_or_no(answer):
        return "yes or no"
    if as_number(answer):
        return "number"
    return "letter" if _is_letter(answer) else "words"


def _is_letter(answer: str) -> bool:
    return len(answer) == 1 and answer.isupper()
