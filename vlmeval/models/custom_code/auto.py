"""`--model-class auto`: the one class that the clone's trainers construct, and that fits every tensor."""

import contextlib
from pathlib import Path

from vlmeval.errors import VlmevalError, refuse_all
from vlmeval.languages import tr
from vlmeval.models.checkpoints import UnfitTensors
from vlmeval.models.clone.source import Definition
from vlmeval.models.custom_code import candidates
from vlmeval.models.custom_code.loader import load_class, make
from vlmeval.models.loaded import LoadedModel
from vlmeval.models.minimind.loader import Checkpoint
from vlmeval.options import AUTO, STOCK, LoadOptions
from vlmeval.remedies import NeedsOptions, Remedy


def load_auto(checkpoint: Checkpoint, options: LoadOptions, lifetime: contextlib.ExitStack) -> LoadedModel:
    checkpoint = candidates.as_trained(checkpoint)
    clone = checkpoint.clone
    if clone is None:
        raise NeedsOptions(
            "--model-class {auto} finds no model code around {source}. Name your class with --model-class "
            "FILE.py:CLASS.",
            [Remedy("If it is of the stock architecture", {"model_class": STOCK})],
            auto=AUTO,
            source=checkpoint.source,
        )

    def refusal(cause: str, models: list[Definition]) -> NeedsOptions:
        named = [candidates.option_for(clone, model) for model in models]
        return NeedsOptions(
            cause, [Remedy(tr("If nothing but {config} made it", config=one), {"model_class": one}) for one in named]
        )

    models = candidates.constructed(checkpoint, clone)
    if patches := candidates.patches(checkpoint):
        named = [{"model_class": candidates.option_for(clone, model)} for model in models]
        raise NeedsOptions(candidates.patched(patches), [Remedy(candidates.UNPATCHED, one) for one in named])
    if len(models) != 1:
        faults = {model: _fault(checkpoint, clone.root / model.file, model.name, options) for model in models}
        models = [model for model in models if not faults[model]]
        if not models:
            refuse_all(
                [tr("No class of the clone fits {source}.", source=checkpoint.source), *map(str, faults.values())]
            )
        if untried := [fault for fault in faults.values() if fault and not isinstance(fault, UnfitTensors)]:
            raise refusal(
                tr(
                    "A class that may have trained {source} could not be tried. {untried}",
                    source=checkpoint.source,
                    untried=untried[0],
                ),
                models,
            )
        if len(models) > 1:
            raise refusal(
                tr("The trainers construct several classes that fit {source}.", source=checkpoint.source), models
            )
    return load_class(checkpoint, clone.root / models[0].file, models[0].name, options, lifetime)


def _fault(checkpoint: Checkpoint, file: Path, name: str, options: LoadOptions) -> VlmevalError | None:
    try:
        with contextlib.ExitStack() as lifetime:
            make(checkpoint, file, name, options, lifetime)
    except NeedsOptions:  # It fits, once the user has said more.
        return None
    except VlmevalError as error:
        return error
    return None
