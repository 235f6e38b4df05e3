"""Bradley-Terry ratings from pairwise results, with intervals from resampling the questions."""

import numpy as np

from vlmeval.scoring.statistics import Estimate

_RESAMPLES = 1000


def bradley_terry(wins: np.ndarray) -> np.ndarray:
    """Ratings on Elo's scale, with mean 1000. `wins[..., i, j]` counts i beating j, a tie being half for each."""
    # One imagined tie between each pair keeps the rating of a run that never wins finite.
    wins = wins + 0.5 * (1 - np.eye(wins.shape[-1]))
    games, strength = wins + wins.swapaxes(-1, -2), np.ones(wins.shape[:-1])
    for _ in range(2000):  # Hunter's minorise-maximise iteration.
        updated = wins.sum(-1) / (games / (strength[..., None] + strength[..., None, :])).sum(-1)
        updated /= np.exp(np.log(updated).mean(-1, keepdims=True))
        converged, strength = np.allclose(updated, strength, rtol=1e-9, atol=0), updated
        if converged:
            break
    ratings: np.ndarray = 1000 + 400 * np.log10(strength)
    return ratings


def ratings(wins_by_cluster: np.ndarray, seed: int = 0) -> list[Estimate]:
    clusters = len(wins_by_cluster)
    weights = np.random.default_rng(seed).multinomial(clusters, np.full(clusters, 1 / clusters), _RESAMPLES)
    low, high = np.percentile(bradley_terry(np.tensordot(weights, wins_by_cluster, 1)), [2.5, 97.5], axis=0)
    return [Estimate(*map(float, row)) for row in zip(bradley_terry(wins_by_cluster.sum(0)), low, high, strict=True)]
