"""How often a model that knows nothing is said to beat its baseline, or to be worse than it.

python benchmarks/baseline_verdicts.py [TRIALS]
"""

import itertools
import sys

import numpy as np

from vlmeval.analysis.baselines import against_rule
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import Tally

ACCURACY = Metric.mean("acc")
ANSWERS = {"yes or no, balanced": [0.5, 0.5], "yes or no, 70% yes": [0.7, 0.3], "four letters": [0.25] * 4}


def tally(right: np.ndarray) -> Tally:
    return Tally(("n", "acc"), np.column_stack([np.ones(len(right)), right]))


def verdict(random: np.random.Generator, shares: list[float], items: int, model: str) -> str:
    answers = random.choice(len(shares), items, p=shares)
    by_rule = answers == np.bincount(answers).argmax()
    if model == "guesses as the answers fall":
        right = random.choice(len(shares), items, p=shares) == answers
    elif model == "nearly constant":
        right = np.where(random.random(items) < 0.9, 0, random.choice(len(shares), items)) == answers
    else:  # It is no guesser, as it is right by knowing, but on other items it would do just as well as the rule.
        right = random.random(items) < shares[0]
    is_drawn = model == "against a drawn rule"
    if is_drawn:
        by_rule = random.random(items) < shares[0]
    return against_rule(ACCURACY, tally(by_rule), tally(right), 1 / len(shares), is_drawn)


def main(trials: int) -> None:
    random = np.random.default_rng(0)
    models = ("guesses as the answers fall", "nearly constant", "against a drawn rule", "knows as much as the rule")
    for model, (name, shares) in itertools.product(models, ANSWERS.items()):
        cells = []
        for items in (6, 15, 40, 200, 1000):
            found = [verdict(random, shares, items, model) for _ in range(trials)]
            cells.append(f"{items}: {found.count('better') / trials:5.1%} {found.count('worse') / trials:5.1%}")
        print(f"{model:28}{name:20}", *cells, sep="  ")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
