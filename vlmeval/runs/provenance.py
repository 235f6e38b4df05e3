"""What ran, and where, as it goes on record."""

import functools
import platform
from importlib import metadata
from pathlib import Path

from vlmeval.data.predictions import Predictions
from vlmeval.models.backend import ModelInfo
from vlmeval.records import content_hash
from vlmeval.store.format import Environment, ModelRecord
from vlmeval.version import __version__


def describe_model(info: ModelInfo) -> ModelRecord:
    return ModelRecord(
        name=info.name,
        identity=info.identity,
        source=info.source,
        hashes=dict(info.hashes),
        sees=info.sees,
        chat=info.chat,
        template=info.template,
        context=info.context,
        settings=dict(info.settings),
        detected=dict(info.detected),
        assumed=dict(info.assumed),
    )


def describe_predictions(file: Path, predictions: Predictions) -> ModelRecord:
    """The replies stand in for the model that made them."""
    return ModelRecord(name=file.stem, identity=content_hash(predictions.by_id, 16), source=str(file))


@functools.cache
def describe_environment() -> Environment:
    return Environment(
        vlmeval=__version__,
        python=platform.python_version(),
        torch=_version_of("torch"),
        transformers=_version_of("transformers"),
        datasets=_version_of("datasets"),
        pillow=_version_of("pillow"),
        platform=platform.platform(),
    )


def _version_of(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
