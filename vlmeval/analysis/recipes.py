"""The rows of a comparison. Runs that were given one label are the training seeds of one recipe."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from vlmeval import notices
from vlmeval.analysis.alignment import Run, aligned
from vlmeval.analysis.scored import Scored
from vlmeval.analysis.training_steps import training_steps
from vlmeval.errors import VlmevalError
from vlmeval.notices import Notice
from vlmeval.store.format import ModelRecord


@dataclass(frozen=True)
class Recipe:
    """A lone run is a recipe with one seed."""

    label: str
    seeds: list[list[Run]]
    """Each seed's runs. It has several if its tasks were run into several folders."""

    @classmethod
    def of(cls, run: Run) -> "Recipe":
        return cls(run.label, [[run]])

    @property
    def runs(self) -> list[Run]:
        return [run for seed in self.seeds for run in seed]

    def scored(self, task: str) -> list[Scored]:
        """One for each seed that has the task."""
        return [run.tasks[task] for run in self.runs if task in run.tasks]


def grouped(runs: Sequence[Run]) -> tuple[list[Recipe], list[Notice]]:
    """In the order in which each first appears."""
    by_label: dict[Hashable, list[Run]] = {}
    for at, run in enumerate(runs):
        by_label.setdefault(run.given_label or at, []).append(run)
    first, *others = runs
    if others and len(by_label) == 1 and all(_what_is_identical(first, other) for other in others):
        # One model against itself, as after an upgrade.
        return list(map(Recipe.of, runs)), [notices.OF_MODELS(name=first.given_label, text=notices.NOT_SEEDS())]
    recipes = [_recipe(members) if len(members) > 1 else Recipe.of(members[0]) for members in by_label.values()]
    return recipes, [notice for recipe in recipes if len(recipe.seeds) > 1 for notice in _doubts(recipe)]


def _recipe(runs: Sequence[Run]) -> Recipe:
    label = runs[0].given_label
    for one, other in itertools.combinations(runs, 2):
        if twins := _what_is_identical(one, other):
            raise VlmevalError(
                "{path} and {other} are both labelled {label} and have identical {twins!t}, so they are not two "
                "seeds. Leave one out, or give each run a --label of its own. {advice}",
                path=one.folder.path,
                other=other.folder.path,
                label=label,
                twins=twins,
                advice=notices.MORE_SEEDS(),
            )
    by_weights: dict[Hashable, list[Run]] = {}
    for run in runs:
        by_weights.setdefault(_weights(run.model), []).append(run)
    recipe = Recipe(label, list(by_weights.values()))
    for task in _tasks(recipe):
        if not aligned(*recipe.scored(task))[0].samples:
            raise VlmevalError(
                "The runs labelled {label} have answered no item of {task} in common. Run them alike.",
                label=label,
                task=task,
            )
    return recipe


def _weights(model: ModelRecord) -> Hashable:
    """What training decides. Another config or tokenizer file gives a model another identity, but no other seed."""
    return (model.hashes["weights"], model.hashes.get("adapter")) if "weights" in model.hashes else model.identity


def _what_is_identical(one: Run, other: Run) -> str:
    shared = [(one.tasks[task], other.tasks[task]) for task in one.tasks if task in other.tasks]
    are_copies = all(ours.responses == theirs.responses for ours, theirs in shared)
    if shared and "weights" in one.model.hashes:
        # Weights that are saved in another way hash differently, and still give the very same log-likelihoods.
        score_alike = are_copies and not all(ours.header.protocol.has_replies for ours, _ in shared)
        return "weights" if score_alike or _weights(one.model) == _weights(other.model) else ""
    # Replies from elsewhere are all that is known of their model, and a copy may list them in another order.
    return "replies" if shared and (are_copies or one.model.identity == other.model.identity) else ""


def _tasks(recipe: Recipe) -> list[str]:
    return list(dict.fromkeys(task for run in recipe.runs for task in run.tasks))


def _doubts(recipe: Recipe) -> Iterator[Notice]:
    for task in _tasks(recipe):
        if (count := len(recipe.scored(task))) < len(recipe.seeds):
            yield notices.SEEDS_MISSING(task=task, recipe=recipe.label, count=count, total=len(recipe.seeds))
    models = [seed[0].model for seed in recipe.seeds]
    steps, _ = training_steps(models, is_sweep=False)
    differ_in = {
        "training step": bool(steps),
        "number of parameters": len({model.fact("parameters") for model in models} - {None}) > 1,
        "tokenizer": len({model.hashes.get("tokenizer") for model in models} - {None}) > 1,
    }
    for what, differs in differ_in.items():
        if differs:
            yield notices.OF_MODELS(name=recipe.label, text=notices.SEEDS_UNLIKE(what=what))
