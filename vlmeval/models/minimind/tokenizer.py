"""Find a MiniMind checkpoint's tokenizer, and refuse one of another generation.

All generations have 6,400 tokens, so the wrong one loads without complaint and scores noise.
"""

import copy
import json
from pathlib import Path
from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.models.files import locate
from vlmeval.models.loaded import load_tokenizer
from vlmeval.models.minimind.layout import LEGACY, MINIMIND_2, MINIMIND_3, V1, Generation
from vlmeval.options import LoadOptions

_KINDS = {("<|im_start|>", 67): "T3", ("<|im_start|>", 34): "T2", ("<s>", 34): "T1"}
_OWNERS = {generation.tokenizer: generation.name for generation in (MINIMIND_3, MINIMIND_2, LEGACY)}


def kind_of(tokenizer: Any) -> str:
    """By content: the spelling of token 1 and the id of `@`. A user's own tokenizer is `custom`."""
    return _KINDS.get((tokenizer.convert_ids_to_tokens(1), tokenizer.convert_tokens_to_ids("@")), "custom")


def is_minimind(tokenizer: Any) -> bool:
    """An export to a stock class is known only by its tokenizer."""
    return len(tokenizer) == 6400 and kind_of(tokenizer) != "custom"


def find(generation: Generation, vocabulary: int, homes: list[Path], options: LoadOptions) -> tuple[Any, str]:
    """The tokenizer and where it came from: the flag, else the clone, else the hub."""
    if options.tokenizer and not isinstance(options.tokenizer, str | Path):
        tokenizer = copy.deepcopy(options.tokenizer)  # The loader may add a token to it.
        origin = "the caller"
    else:
        folder = _folder(generation, homes, options)
        tokenizer = load_tokenizer(folder)
        origin = str(folder)
        _restore_prefix_space(tokenizer, folder, generation)
    _check(tokenizer, generation.name, (generation.tokenizer,), origin, options)
    # A user's own tokenizer may leave rows of the embedding unused. MiniMind's fill it exactly.
    fits = len(tokenizer) <= vocabulary if kind_of(tokenizer) == "custom" else len(tokenizer) == vocabulary
    if not fits:
        raise VlmevalError(
            f"The tokenizer from {origin} has {len(tokenizer)} tokens, but the weights have {vocabulary}. "
            "Pass --tokenizer with the folder of the one that the model was trained with."
        )
    return tokenizer, origin


def check_export(tokenizer: Any, config: Any, folder: Path, options: LoadOptions) -> None:
    """The export script copies whichever tokenizer the clone holds, so a stock export can have the wrong one."""
    if len(tokenizer) == 6400 and config.model_type in ("qwen3", "qwen3_moe"):
        _check(tokenizer, MINIMIND_3.name, ("T3",), str(folder), options)
    if len(tokenizer) == 6400 and config.model_type == "llama":
        _check(tokenizer, MINIMIND_2.name, ("T2", "T1"), str(folder), options)


def _check(tokenizer: Any, model: str, fitting: tuple[str, ...], origin: str, options: LoadOptions) -> None:
    """Refuse a MiniMind tokenizer whose kind is not among `fitting`, unless `--assume` vouches for it."""
    kind = kind_of(tokenizer)
    if kind not in (*fitting, "custom", options.assume.get("tokenizer")):
        raise VlmevalError(
            f"The tokenizer from {origin} is {_OWNERS[kind]}'s ({kind}), but the weights are {model}'s, which need "
            f"{fitting[0]}. Pass --tokenizer with the right folder. If you did train with this one, "
            f"pass --assume tokenizer={kind}."
        )


def _folder(generation: Generation, homes: list[Path], options: LoadOptions) -> Path:
    if options.tokenizer:
        given = locate(options.tokenizer, "tokenizer", weights=False)
        return given.parent if given.is_file() else given
    places = ["model/minimind_tokenizer", "model"] if generation.legacy else ["model", "model/minimind_tokenizer"]
    for home in homes:
        for place in (".", *places):
            if (home / place / "tokenizer.json").is_file():
                return home / place
    missing = f"No tokenizer.json was found in a model/ folder near this {generation.name} checkpoint"
    if not generation.hub_tokenizer:
        raise VlmevalError(f"{missing}, and the hub no longer has it. Name its folder with --tokenizer.")
    try:
        return locate(generation.hub_tokenizer, "tokenizer", weights=False)
    except VlmevalError as error:
        raise VlmevalError(f"{missing}, so name its folder with --tokenizer. {error}") from error


def _restore_prefix_space(tokenizer: Any, folder: Path, generation: Generation) -> None:
    """minimind-v1 was trained with a space before the text. transformers 5 ignores that setting."""
    config = folder / "tokenizer_config.json"
    if generation is V1 and config.is_file() and json.loads(config.read_bytes()).get("add_prefix_space"):
        tokenizer.backend_tokenizer.pre_tokenizer.add_prefix_space = True
