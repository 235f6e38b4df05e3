"""A model in memory, whichever loader made it, and what loaders have in common."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from PIL import Image

from vlmeval.errors import VlmevalError
from vlmeval.languages import tr
from vlmeval.models.backend import ModelInfo
from vlmeval.models.failures import explain
from vlmeval.options import LoadOptions
from vlmeval.records import content_hash


class VisionTower(Protocol):
    """Turns a picture into the input embeddings that take the place of one marker token."""

    @property
    def marker(self) -> str: ...

    def __call__(self, image: Image.Image) -> torch.Tensor: ...


@dataclass(frozen=True)
class LoadedModel:
    network: Any
    tokenizer: Any
    info: ModelInfo
    stop_ids: frozenset[int]
    """The tokens that end a reply."""
    processor: Any = None
    """A transformers VLM has one."""
    vision_tower: VisionTower | None = None
    """MiniMind-V and nanoVLM have this instead."""
    encoders: tuple[torch.nn.Module, ...] = ()
    """The networks behind that vision tower."""
    borrowed: bool = False
    """The network is the caller's, and must be left as it was."""
    minimind: bool = False
    """It was trained by MiniMind's scripts, whose habits its loss and its prompts then follow."""
    picture_opening: Callable[[int], str] | None = None
    """What opens a message with so many pictures, if not a marker and a line break for each."""
    picture_last: bool = False
    """It was trained with a message's pictures after the text."""
    custom_marker: str = ""
    """Of a model that places pictures in its own forward pass, or whose processor names another token."""
    find_equivalent: "Callable[[], LoadedModel | None] | None" = None
    """For custom code: gives a stock model, if a self-check shows that it computes the same."""

    @property
    def marker(self) -> str:
        """What stands for a picture in a prompt."""
        if self.vision_tower:
            return self.vision_tower.marker
        return self.custom_marker or str(self.processor.image_token)

    @property
    def framed_marker(self) -> str:
        """For a prompt that no template writes. Qwen's models find a picture by the tokens around it."""
        config = getattr(self.network, "config", None)
        frame = [getattr(config, f"vision_{side}_token_id", None) for side in ("start", "end")]
        if None in frame:
            return self.marker
        return self.marker.join(self.tokenizer.convert_ids_to_tokens(frame))


def empty_causal_lm(family: str, **settings: Any) -> Any:
    """A stock model such as "Llama", whose weights are yet to be loaded with `assign=True`."""
    import transformers

    config = getattr(transformers, f"{family}Config")(**settings)
    with torch.device("meta"):  # Spares the time of drawing random weights, and leaves none behind.
        network = getattr(transformers, f"{family}ForCausalLM")(config)
    # The rotary buffers are in no state dict, so loading would leave them on the meta device.
    owners = [module for module in network.modules() if hasattr(module, "rotary_emb")]
    for module in owners:
        module.rotary_emb = type(module.rotary_emb)(config=config)
    return network


def stop_ids(tokenizer: Any, named: int | list[int] | None) -> frozenset[int]:
    """`named` is a generation config's end token or tokens. MiniMind's Qwen3 export has only the tokenizer's."""
    ends = [tokenizer.eos_token_id, *(named if isinstance(named, list) else [named])]
    return frozenset(end for end in ends if end is not None)


def load_tokenizer(folder: Path, trust_remote_code: bool = False) -> Any:
    from transformers import AutoTokenizer

    if not any((folder / name).is_file() for name in ("tokenizer.json", "tokenizer.model", "tokenizer_config.json")):
        # Without this, transformers builds an empty tokenizer from the model's type, and the scores are noise.
        raise VlmevalError(
            "{folder} holds no tokenizer (tokenizer.json). Name its folder with --tokenizer.", folder=folder
        )
    # A model's config can stand in for the tokenizer's, as GPT-2's does. Nothing else names the special tokens.
    has_config = (folder / "tokenizer_config.json").is_file()
    no_config = tr(
        "{folder} has no tokenizer_config.json, which names the end token and holds the chat template. Copy it "
        "from beside the tokenizer that the model was trained with.",
        folder=folder,
    )
    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=trust_remote_code)
    except Exception as error:
        cause = tr("The tokenizer in {folder} cannot be loaded: {cause}", folder=folder, cause=explain(error))
        raise VlmevalError(cause if has_config else no_config) from error
    if tokenizer.eos_token is None and tokenizer.bos_token is None:
        raise VlmevalError(
            tr("{file} names no eos_token. Add it.", file=folder / "tokenizer_config.json") if has_config else no_config
        )
    return tokenizer


def hash_tokenizer(tokenizer: Any) -> str:
    """By content, since saving a tokenizer again changes its files."""
    merges = []
    if hasattr(tokenizer, "backend_tokenizer"):
        merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"].get("merges", [])
    example = tokenizer("An example, 例子.")["input_ids"]  # Shows an added BOS or prefix space.
    return content_hash([sorted(tokenizer.get_vocab().items()), merges, example], 16)


def hash_special_tokens(tokenizer: Any, stops: frozenset[int]) -> dict[str, str]:
    """Configs say which tokens open and end a text, and people mend them. MiniMind's own add no hash."""
    ids = [tokenizer.bos_token_id, tokenizer.eos_token_id, sorted(stops)]
    return {} if ids == [1, 2, [2]] else {"special tokens": content_hash(ids, 16)}


def hash_template(holder: Any) -> str:
    """Of a tokenizer's or a processor's chat template; empty if it has none."""
    template = getattr(holder, "chat_template", None)
    return content_hash(template) if template else ""


def context_length(own: int, options: LoadOptions) -> int:
    if options.max_length and options.max_length > own:
        raise VlmevalError(
            "--max-length {max_length} is more than the model's context of {own} tokens.",
            max_length=options.max_length,
            own=own,
        )
    return options.max_length or own


def answer_settings(network: Any, options: LoadOptions) -> dict[str, Any]:
    """The options that change answers. One that is not used is left out, so it changes no stored run's record."""
    chosen = {"max_length": options.max_length, "processor": dict(options.processor), "assume": dict(options.assume)}
    used = {key: value for key, value in chosen.items() if value}
    return {"dtype": str(network.dtype).removeprefix("torch."), **used}
