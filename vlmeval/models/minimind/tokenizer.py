"""Find a MiniMind checkpoint's tokenizer, and refuse one of another generation.

All generations have 6,400 tokens, so the wrong one loads without complaint and scores noise.
"""

import copy
import json
import math
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.models.files import locate
from vlmeval.models.loaded import load_tokenizer
from vlmeval.models.minimind.layout import LEGACY, MINIMIND_2, MINIMIND_3, V1, Generation
from vlmeval.options import LoadOptions
from vlmeval.records import content_hash
from vlmeval.remedies import NeedsOptions, Remedy

_KINDS = {
    ("<|im_start|>", "bdf81014fdc8b308"): "T3",
    ("<|im_start|>", "2749169e7de1640c"): "T2",
    ("<s>", "2749169e7de1640c"): "T1",
}
"""By the spelling of token 1, and `_fingerprint`."""
_SIZE = 6400
_MOST_UNUSED = 512
"""Rows of an embedding that are padding. With more, a tokenizer that merely lies nearby is another model's."""
_FIRST_ORDINARY = 40
"""Below it lie special tokens and spare ones, which users rename."""
_ORDINARY_TEXTS = (
    "今天的天气很好，我们可以一起去公园散步。学习是一个不断积累知识的过程，需要时间和耐心。",
    "The weather is very good today, so we can go for a walk in the park. It takes time to learn something new.",
)
_OWNERS = {generation.tokenizer: generation for generation in (MINIMIND_3, MINIMIND_2, LEGACY)}


def kind_of(tokenizer: Any) -> str:
    """A user's own tokenizer is `custom`, though MiniMind's script gives it the same size and special tokens."""
    return _KINDS.get((tokenizer.convert_ids_to_tokens(1), _fingerprint(tokenizer)), "custom")


def _fingerprint(tokenizer: Any) -> str:
    ordinary = range(_FIRST_ORDINARY, min(tokenizer.vocab_size, _SIZE))
    return content_hash(tokenizer.convert_ids_to_tokens(list(ordinary)), 16)


def row_length(tokenizer: Any, generation: Generation | None) -> int:
    """How long a model's pretraining rows were. The tokenizer says first, so a changed model gets its baseline's."""
    return _OWNERS.get(kind_of(tokenizer), generation or MINIMIND_3).row_length


def is_minimind(tokenizer: Any) -> bool:
    """Whether MiniMind's script made it. An export to a stock class is known only by that."""
    opens_alike = tokenizer.convert_ids_to_tokens(1) in ("<|im_start|>", "<s>")
    return len(tokenizer) == _SIZE and opens_alike and tokenizer.convert_tokens_to_ids("@") in (34, 67)


def find(
    generation: Generation | None, vocabulary: int, roots: list[Path], options: LoadOptions, named: list[Path]
) -> tuple[Any, str]:
    """The tokenizer and where it came from: the flag, a folder that trainers have `named`, the clone or the hub.

    `generation` is None for a model that is none of MiniMind's. Then nothing says which tokenizer it needs.
    """
    if options.tokenizer and not isinstance(options.tokenizer, str | Path):
        tokenizer = copy.deepcopy(options.tokenizer)  # The loader may add a token to it.
        origin = "the caller"
    else:
        folder = _folder(generation, roots, options, named)
        tokenizer = load_tokenizer(folder, options.trust_remote_code)
        origin = str(folder)
        _restore_prefix_space(tokenizer, folder, generation)
    if generation:
        _check(tokenizer, generation.name, (generation.tokenizer,), origin, options)
    # A user's own tokenizer may leave rows of the embedding unused. MiniMind's fill it exactly.
    may_be_smaller = generation is None or kind_of(tokenizer) == "custom"
    most_unused = vocabulary if options.tokenizer else _MOST_UNUSED
    if not 0 <= vocabulary - len(tokenizer) <= (most_unused if may_be_smaller else 0):
        raise VlmevalError(
            "The tokenizer from {origin!t} has {count} tokens, but the weights have {vocabulary}. Pass --tokenizer "
            "with the folder of the one that the model was trained with.",
            origin=origin,
            count=len(tokenizer),
            vocabulary=vocabulary,
        )
    return tokenizer, origin


def confirm_custom(tokenizer: Any, origin: str, network: Any, generation: Generation, options: LoadOptions) -> None:
    """A tokenizer that was trained anew has the size of MiniMind's, and may lie beside older weights.

    With its own tokenizer, a model that has learnt anything finds ordinary text far likelier than chance does.
    """
    if options.tokenizer or len(tokenizer) != _SIZE or kind_of(tokenizer) != "custom":
        return
    for text in _ORDINARY_TEXTS:
        ids = torch.tensor([[1, *tokenizer.encode(text, add_special_tokens=False)]], device=network.device)
        with torch.inference_mode():
            if network(ids, labels=ids).loss < math.log(_SIZE) - 1:
                return
    remedies = [Remedy("If it was trained with that one", {"tokenizer": origin})]
    if generation.hub_tokenizer:
        remedies.append(Remedy("If it was trained with MiniMind's", {"tokenizer": generation.hub_tokenizer}))
    cause = tr(
        "The tokenizer in {origin} is none of MiniMind's, and the weights show no sign of knowing it.", origin=origin
    )
    raise NeedsOptions(cause, remedies)


def check_export(tokenizer: Any, config: Any, folder: Path, options: LoadOptions) -> None:
    """The export script copies whichever tokenizer the clone holds, so a stock export can have the wrong one."""
    if len(tokenizer) != _SIZE:
        return
    if config.model_type in ("qwen3", "qwen3_moe"):
        _check(tokenizer, MINIMIND_3.name, ("T3",), str(folder), options)
    elif config.model_type == "llama":
        _check(tokenizer, MINIMIND_2.name, ("T2", "T1"), str(folder), options)


def _check(tokenizer: Any, model: str, fitting: tuple[str, ...], origin: str, options: LoadOptions) -> None:
    """Refuse a MiniMind tokenizer whose kind is not among `fitting`, unless `--assume` vouches for it."""
    kind = kind_of(tokenizer)
    if kind not in (*fitting, "custom", options.assume.get("tokenizer")):
        raise VlmevalError(
            "The tokenizer from {origin!t} is {name}'s ({kind}), but the weights are {model}'s, which need {fitting}. "
            "Pass --tokenizer with the right folder. If you did train with this one, pass --assume tokenizer={kind}.",
            origin=origin,
            name=_OWNERS[kind].name,
            kind=kind,
            model=model,
            fitting=fitting[0],
        )


def _folder(generation: Generation | None, roots: list[Path], options: LoadOptions, named: list[Path]) -> Path:
    if options.tokenizer:
        given = locate(options.tokenizer, "tokenizer", weights=False)
        return given.parent if given.is_file() else given
    if named and not (roots[0] / "tokenizer.json").is_file():
        return _only_one(named)
    if generation and generation.legacy:
        places = (".", "model/minimind_tokenizer", "model", "tokenizer")
    else:
        places = (".", "model", "model/minimind_tokenizer", "tokenizer")
    for root in roots:
        for place in places:
            if (root / place / "tokenizer.json").is_file():
                return root / place
    if generation is None:
        raise VlmevalError("No tokenizer.json was found near the checkpoint. Name its folder with --tokenizer.")
    missing = tr("No tokenizer.json was found in a model/ folder near this {name} checkpoint", name=generation.name)
    if not generation.hub_tokenizer:
        raise VlmevalError(
            "{missing}, and the hub no longer has it. Name its folder with --tokenizer.", missing=missing
        )
    try:
        return locate(generation.hub_tokenizer, "tokenizer", weights=False)
    except VlmevalError as error:
        raise VlmevalError(
            "{missing}, so name its folder with --tokenizer. {error}", missing=missing, error=error
        ) from error


def _only_one(folders: list[Path]) -> Path:
    distinct = list({(folder / "tokenizer.json").read_bytes(): folder for folder in reversed(folders)}.values())
    if len(distinct) > 1:
        raise NeedsOptions(
            "The clone's trainers name several tokenizers, and the checkpoint does not say which is its own.",
            [
                Remedy(tr("If it was trained with {folder}", folder=folder), {"tokenizer": str(folder)})
                for folder in distinct
            ],
        )
    return distinct[0]


def _restore_prefix_space(tokenizer: Any, folder: Path, generation: Generation | None) -> None:
    """minimind-v1 was trained with a space before the text. transformers 5 ignores that setting."""
    config = folder / "tokenizer_config.json"
    if generation is V1 and config.is_file() and json.loads(config.read_bytes()).get("add_prefix_space"):
        tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space = True
