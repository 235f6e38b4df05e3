"""How often `compare` calls two recipes different, in seeded simulations: python benchmarks/seeds.py [TRIALS]"""

import sys

import numpy as np

from vlmeval.scoring import seeds
from vlmeval.scoring.metrics import Metric
from vlmeval.scoring.statistics import Tally

ACCURACY = Metric.mean("acc")
LOSS = Metric.mean("loss", per="tokens", kind="number", higher_is_better=False)
SCENARIOS = {
    "Item noise": (False, False),
    "Runs": (True, False),
    "Recipes suit different items": (False, True),
    "Both": (True, True),
}
"""Whether each run has its own luck, and whether each recipe has its own for each item."""


def accuracies(random, counts, runs_vary, suit_items, gain):
    """1,000 items, each right with a chance of 25% to 75%. A run's luck has an SD of 2 points."""
    ease = random.uniform(0.25, 0.75, 1000)
    for count, lead in zip(counts, (-gain / 2, gain / 2), strict=True):
        of_recipe = ease + lead + suit_items * random.uniform(-0.2, 0.2, 1000)
        chances = of_recipe + runs_vary * random.normal(0, 0.02, (count, 1))
        right = random.random(chances.shape) < chances
        yield [Tally(("n", "acc"), np.column_stack([np.ones(1000), run])) for run in right]


def losses(random, counts, runs_vary, suit_items, gain):
    """100 texts of about 100 tokens. A run's luck has an SD of 0.05, and so has its noise on a text."""
    tokens = np.ceil(random.lognormal(4.4, 0.7, 100))
    hardness = random.normal(6.4, 0.5, 100)
    for count, lead in zip(counts, (0, gain), strict=True):
        of_recipe = hardness - lead + suit_items * random.normal(0, 0.1, 100)
        each = of_recipe + runs_vary * random.normal(0, 0.05, (count, 1)) + random.normal(0, 0.05, (count, 100))
        yield [Tally(("n", "loss", "tokens"), np.column_stack([np.ones(100), run * tokens, tokens])) for run in each]


def called_different(metric, counts, scenario, trials, gain=0.0):
    """The share of trials. `counts` is each side's number of seeds."""
    random = np.random.default_rng(0)
    draw = losses if metric is LOSS else accuracies
    found = (seeds.difference(metric, *draw(random, counts, *SCENARIOS[scenario], gain))[0] for _ in range(trials))
    return sum(difference.p < 0.05 for difference in found) / trials


def main(trials):
    cases = [(metric, counts, 0.0) for counts in ((3, 3), (2, 2), (5, 5), (3, 1)) for metric in (ACCURACY, LOSS)]
    print("| Metric | Seeds | True gain |", " | ".join(SCENARIOS), "|\n|---|---|--:|" + "--:|" * len(SCENARIOS))
    for metric, counts, gain in (*cases, (ACCURACY, (3, 3), 0.053)):
        shares = [f"{100 * called_different(metric, counts, name, trials, gain):.1f}" for name in SCENARIOS]
        print(f"| {metric.name} | {counts[0]} and {counts[1]} | {100 * gain:g} |", " | ".join(shares), "|", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 2000)
