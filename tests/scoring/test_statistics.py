import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from vlmeval import Metric, scorer
from vlmeval.analysis import estimates
from vlmeval.analysis.comparison import with_verdicts
from vlmeval.scoring.ratings import bradley_terry, ratings
from vlmeval.scoring.statistics import Tally, difference, estimate, holm
from vlmeval.store.outputs import SAME, ComparedRow
from vlmeval.store.results import Clusters, Estimate

ACC = Metric.mean("acc")


def tally(right):
    """A row of items for each cluster."""
    right = np.asarray(right, float).reshape(len(right), -1)
    return Tally(("n", "acc"), np.stack([np.full(len(right), right.shape[1]), right.sum(1)], 1))


@pytest.mark.parametrize(("right", "total"), [(335, 1346), (1, 4), (0, 3), (40, 40), (1, 1)])
def test_independent_items_get_wilsons_interval(right, total):
    found, wilson = (
        estimate(ACC, tally(np.arange(total) < right)),
        stats.binomtest(right, total).proportion_ci(method="wilson"),
    )
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=1e-4) and found.high > found.low


def test_copies_of_an_item_add_no_certainty():
    right = np.arange(200) % 3 == 0
    alone, copied = estimate(ACC, tally(right)), estimate(ACC, tally(np.repeat(right[:, None], 18, 1)))
    assert (copied.low, copied.high) == pytest.approx((alone.low, alone.high), abs=0.002)


def clustered(random, clusters, size, rate):
    return random.random((clusters, size)) < random.beta(3 * rate, 3 * (1 - rate), (clusters, 1))


@pytest.mark.parametrize(
    ("clusters", "size", "rate"), [(200, 1, 0.25), (60, 1, 0.9), (40, 4, 0.7), (18, 18, 0.8), (500, 18, 0.5)]
)
def test_intervals_cover(clusters, size, rate):
    random = np.random.default_rng(0)
    found = [estimate(ACC, tally(clustered(random, clusters, size, rate))) for _ in range(2000)]
    assert 0.93 <= np.mean([one.low <= rate <= one.high for one in found]) <= 0.97


def test_intervals_cover_for_f1_and_bits_per_byte():
    random, covered = np.random.default_rng(1), []
    f1, bits = scorer("yes_no").metrics[3], scorer("perplexity").metrics[0]
    for _ in range(2000):
        hits, alarms = clustered(random, 60, 3, 0.8).sum(1), clustered(random, 60, 3, 0.2).sum(1)
        counts = np.stack([np.full(60, 6), hits, hits + alarms, np.full(60, 3)], 1)
        first = estimate(f1, Tally(("n", "true_yes", "said_yes", "gold_yes"), counts))
        size = random.integers(100, 5000, 62)
        counts = np.stack([np.ones(62), -size * np.log(2) * random.normal(1.2, 0.2, 62), size], 1)
        second = estimate(bits, Tally(("n", "loglikelihood", "bytes"), counts))
        covered.append([first.low <= 0.8 <= first.high, second.low <= 1.2 <= second.high])
    assert all(0.93 <= share <= 0.97 for share in np.mean(covered, 0))


@pytest.mark.parametrize(("fixed", "broken"), [(10, 1), (0, 0), (3, 3), (40, 22)])
def test_the_paired_test_is_mcnemars_on_independent_items(fixed, broken):
    before, after = [0] * fixed + [1] * broken + [1, 0] * 30, [1] * fixed + [0] * broken + [1, 0] * 30
    found = difference(ACC, tally(before), tally(after))
    assert found.p == pytest.approx(stats.binomtest(fixed, fixed + broken).pvalue if fixed else 1)
    assert found.low < found.value == pytest.approx((fixed - broken) / len(before)) and found.detectable > 0


YES_NO = {metric.name: metric for metric in scorer("yes_no").metrics}
BY_HAND = {
    "accuracy": lambda pairs: (sum(gold == said for gold, said in pairs), len(pairs)),
    "precision": lambda pairs: (pairs.count((1, 1)), sum(said for _, said in pairs)),
    "recall": lambda pairs: (pairs.count((1, 1)), sum(gold for gold, _ in pairs)),
    "f1": lambda pairs: (2 * pairs.count((1, 1)), sum(map(sum, pairs))),
}


def yes_no_tally(clusters):
    """Each cluster is a list of (gold, said)."""
    rows = [[[1, gold == said, gold and said, said, gold] for gold, said in cluster] for cluster in clusters]
    counts = np.array([np.sum(cluster, 0) for cluster in rows], float)
    return Tally(("n", "accuracy", "true_yes", "said_yes", "gold_yes"), counts)


def p_by_enumeration(name, first, second):
    def gap(swapped):
        sides = [[], []]
        for one, other, swap in zip(first, second, swapped, strict=True):
            sides[swap] += one
            sides[1 - swap] += other
        shares = [BY_HAND[name](side) for side in sides]
        return abs(Fraction(*shares[0]) - Fraction(*shares[1])) if all(total for _, total in shares) else None

    observed, *others = map(gap, itertools.product((0, 1), repeat=len(first)))
    if observed is None:
        return np.nan
    return (1 + sum(other is None or other >= observed for other in others)) / (1 + len(others))


BIT = st.integers(0, 1)


@settings(max_examples=400)
@given(
    st.sampled_from(list(BY_HAND)),
    st.lists(st.lists(st.tuples(BIT, BIT, BIT), min_size=1, max_size=3), min_size=1, max_size=8),
)
def test_the_paired_test_is_that_of_enumeration_whichever_run_comes_first(name, clusters):
    first = [[(gold, said) for gold, said, _ in cluster] for cluster in clusters]
    second = [[(gold, said) for gold, _, said in cluster] for cluster in clusters]
    expected = pytest.approx(p_by_enumeration(name, first, second), nan_ok=True)
    assert difference(YES_NO[name], yes_no_tally(first), yes_no_tally(second)).p == expected
    assert difference(YES_NO[name], yes_no_tally(second), yes_no_tally(first)).p == expected


def test_sampled_swaps_agree_with_scipy_whichever_run_comes_first():
    before, after = np.random.default_rng(3).random((2, 18))
    exact = stats.permutation_test([after - before], np.mean, permutation_type="samples", n_resamples=np.inf).pvalue
    found = difference(ACC, tally(before), tally(after)).p
    assert found == difference(ACC, tally(after), tally(before)).p == pytest.approx(exact, abs=0.01)


def test_many_clusters_of_different_sizes_agree_with_scipy():
    before, after = np.random.default_rng(5).lognormal(0, 1.5, (2, 900))
    drawn = stats.permutation_test([after - before], np.mean, permutation_type="samples", random_state=0).pvalue
    assert (
        0.02
        < difference(Metric.mean("acc", kind="number"), tally(before), tally(after)).p
        == pytest.approx(drawn, abs=0.02)
    )


def test_f1_is_as_unsure_as_its_few_positives():
    negatives = [[(0, 0)]] * 199
    found = estimate(YES_NO["f1"], yes_no_tally([[(1, 1)], *negatives]))
    assert (found.low, found.high) == pytest.approx(
        tuple(stats.binomtest(1, 1).proportion_ci(method="wilson")), abs=1e-4
    )
    one_picture = estimate(YES_NO["f1"], yes_no_tally([[(1, 1), (1, 1), (1, 0)], *negatives]))
    assert one_picture.value == 0.8 and one_picture.low < 0.2
    same = difference(YES_NO["f1"], *[yes_no_tally([[(1, 1)], *negatives])] * 2)
    assert same.high > 0.9 and same.detectable == 1


@pytest.mark.parametrize("positives", [2, 5, 20])
def test_f1_intervals_cover_where_positives_are_rare(positives):
    random, covered = np.random.default_rng(4), []
    for _ in range(1000):
        # Four in five are found, and there is one false alarm for each five. So F1 is 0.8.
        gold = np.arange(200) < positives
        said = random.random(200) < np.where(gold, 0.8, 0.2 * positives / (200 - positives))
        counts = np.stack([np.ones(200), gold & said, said, gold], 1)
        found = estimate(YES_NO["f1"], Tally(("n", "true_yes", "said_yes", "gold_yes"), counts))
        covered.append(found.low <= 0.8 <= found.high)
    assert np.mean(covered) >= 0.93


def row(axis, before, after):
    figure = Estimate(value=None, low=None, high=None, percent=True, higher_is_better=True)
    place = {"axis": axis, "category": "", "metric": "acc", "n": 0, "before": figure, "after": figure}
    place["clusters"] = Clusters(count=len(before.rows), kind="groups")
    return ComparedRow(**place, difference=estimates.difference(ACC, before, after), corrected_p=None, verdict=SAME)


@pytest.mark.parametrize("size", [1, 6])
def test_equal_models_are_rarely_called_different_anywhere(size):
    random, alarms = np.random.default_rng(2), 0
    for _ in range(300):
        before, after = clustered(random, 80, size, 0.6), clustered(random, 80, size, 0.6)
        parts = {"": slice(None)} | {f"part {start}": slice(start, start + 20) for start in range(0, 80, 20)}
        rows = [row(name, tally(before[part]), tally(after[part])) for name, part in parts.items()]
        alarms += any(one.verdict != SAME for one in with_verdicts(rows))
    assert alarms / 300 <= 0.055


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def test_bradley_terry_recovers_known_ratings():
    true = np.array([1200, 1000, 800])
    chances = (1 - np.eye(3)) / (1 + 10 ** ((true[None] - true[:, None]) / 400))
    assert bradley_terry(chances * 1e6) == pytest.approx(true, abs=0.1)
    won = np.triu(np.random.default_rng(0).random((300, 3, 3)) < chances, 1)
    found = ratings(won + np.triu(~won, 1).swapaxes(1, 2) * 1.0)
    assert all(one.low < value < one.high < one.low + 120 for one, value in zip(found, true, strict=True))
