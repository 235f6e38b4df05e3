"""Bradley-Terry ratings from pairwise results, with intervals from resampling the questions."""

import numpy as np

from vlmeval.scoring.statistics import ConfidenceInterval

_RESAMPLES = 1000
_MOST_STEPS = 2000
_MEAN_RATING = 1000
_TENFOLD = 400  # The lead in points at which a run wins ten games for each that it loses.


def bradley_terry(wins: np.ndarray) -> np.ndarray:
    """Ratings on Elo's scale, with mean 1000. `wins[..., i, j]` counts i beating j, a tie being half for each."""
    # One imagined tie between each pair keeps the rating of a run that never wins finite.
    wins = wins + 0.5 * (1 - np.eye(wins.shape[-1]))
    games = wins + wins.swapaxes(-1, -2)
    strength = np.ones(wins.shape[:-1])
    # Run i beats j with the chance strength[i] / (strength[i] + strength[j]). Each step of Hunter's minorise-maximise
    # iteration scales a strength by the run's actual wins over its expected ones.
    for _ in range(_MOST_STEPS):
        pair_strength = strength[..., None] + strength[..., None, :]
        updated = wins.sum(-1) / (games / pair_strength).sum(-1)
        updated /= np.exp(np.log(updated).mean(-1, keepdims=True))  # Only ratios matter, so fix the geometric mean.
        converged = np.allclose(updated, strength, rtol=1e-9, atol=0)
        strength = updated
        if converged:
            break
    ratings: np.ndarray = _MEAN_RATING + _TENFOLD * np.log10(strength)
    return ratings


def ratings(wins_by_cluster: np.ndarray) -> list[ConfidenceInterval]:
    """Each run's rating with its 95% interval, from a table of wins for each cluster."""
    clusters = len(wins_by_cluster)
    random = np.random.default_rng(0)
    times_drawn = random.multinomial(clusters, np.full(clusters, 1 / clusters), _RESAMPLES)
    resampled_wins = np.tensordot(times_drawn, wins_by_cluster, 1)
    lows, highs = np.percentile(bradley_terry(resampled_wins), [2.5, 97.5], axis=0)
    values = bradley_terry(wins_by_cluster.sum(0))
    return [
        ConfidenceInterval(float(value), float(low), float(high))
        for value, low, high in zip(values, lows, highs, strict=True)
    ]
