"""All that is asked of a user's class: `model(input_ids)` gives logits. A cache and pictures are used if they work."""

import functools
import inspect
import itertools
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from PIL import Image

from vlmeval.errors import ItemError, first_line
from vlmeval.languages import tr
from vlmeval.models.custom_code.state import state_restored
from vlmeval.models.devices import is_out_of_memory
from vlmeval.records import content_hash

Inputs = dict[str, Any]
_Stacking = Callable[[list[torch.Tensor]], torch.Tensor]

TOLERANCE = 1e-3
"""For a token's log-probability in float32. Rounding moves one by about 1e-5, and a wrong norm epsilon by 5e-3."""
_SHORTEST_CHECK = 64
_CHECKED_STEPS = 4
_STACKINGS: tuple[_Stacking, ...] = (
    torch.cat,
    lambda parts: torch.cat(parts)[None],
    lambda parts: torch.stack(parts)[None],
)
"""Ways to join the processor's outputs for several pictures. MiniMind-V's releases each take another."""
_PROCESSORS = ("processor", "vision_processor", "image_processor")
_PICTURE_ARGUMENTS = ("pixel_values", "images", "image", "pixel_tensors", "imgs", "img")


class CustomForward:
    """Stands where a stock network does in a `LoadedModel`."""

    def __init__(self, network: Any, context: int, placeholders: Sequence[int] | None = None) -> None:
        """`placeholders` stand for one picture, if it sees. There are none if it puts pictures in front of the text."""
        self.sees = placeholders is not None
        self.network = network
        self.placeholders = list(placeholders or ())
        self._context = context
        parameter = next(network.parameters())
        self.device = parameter.device
        self.dtype = parameter.dtype
        self._cache_checks: dict[int, bool] = {}
        self._stackings: dict[int, tuple[_Stacking, bool]] = {}

    def logits(self, ids: Sequence[int], inputs: Inputs) -> torch.Tensor:
        """A row for each token."""
        logits = _logits_in(self._call([ids], inputs))
        if inputs:  # Any further rows are those of the pictures in front. `_find_stacking` has checked that.
            logits = logits[:, -len(ids) :]
        return _for_each_token(logits, 1, len(ids))[0]

    def padded_logits(self, rows: Sequence[Sequence[int]]) -> torch.Tensor:
        """As [rows, tokens, vocabulary]. Short rows are padded on the right, with no mask."""
        width = max(map(len, rows))
        padded = [[*row, *[self.padding] * (width - len(row))] for row in rows]
        return _for_each_token(_logits_in(self._call(padded, {})), len(rows), width)

    def step(self, ids: Sequence[int], inputs: Inputs, cache: Any) -> tuple[torch.Tensor, Any]:
        """The next token's logits after `ids`, which follow what the cache holds, and the cache with them added."""
        output = self._call([ids], {**inputs, "past_key_values": cache, "use_cache": True})
        return _logits_in(output)[0, -1], _part(output, "past_key_values")

    def step_rows(self, tokens: Sequence[int], cache: Any) -> tuple[torch.Tensor, Any]:
        """As `step`, with one token for each row of the cache."""
        output = self._call([[token] for token in tokens], {"past_key_values": cache, "use_cache": True})
        return _for_each_token(_logits_in(output), len(tokens), 1)[:, 0], _part(output, "past_key_values")

    def checked_length(self, length: int) -> int:
        """The length of the self-check that stands for this one. They double, so that a run needs few."""
        checked = _SHORTEST_CHECK
        while checked < length:
            checked *= 2
        return min(checked, self._context)

    def cache_holds(self, length: int) -> bool:
        """Whether its cache gives what a whole pass gives, in a self-check at least this long.

        Changed code often forgets its cache: a window is then applied to the prompt alone, or positions start again.
        """
        checked = self.checked_length(length)
        if checked not in self._cache_checks:
            with state_restored(self.network):
                self._cache_checks[checked] = self._cache_agrees(checked)
        return self._cache_checks[checked]

    @property
    def lacks_cache(self) -> bool:
        """Whether a check has found that, at some length."""
        return not all(self._cache_checks.values())

    @functools.cached_property
    def vocabulary(self) -> int:
        return int(self.logits([1, 2, 3], {}).shape[1])

    @functools.cached_property
    def padding(self) -> int:
        """An ordinary token, since a class may treat its special ones apart."""
        return next(token for token in range(self.vocabulary // 2, self.vocabulary) if token not in self.placeholders)

    def output_hash(self) -> str:
        """A live model's hooks and switches, such as a disabled adapter, show in neither its weights nor its code."""
        logprobs = self.logits(range(1, 9), {})[-1].float().log_softmax(0)
        return content_hash([round(value, 3) for value in logprobs[:8].tolist()], 16)

    def random_tokens(self, length: int) -> list[int]:
        """The special ones come early, since a model may mask padding or start afresh after an end token."""
        draws = random.Random(length)
        ordinary = [token for token in range(3, self.vocabulary) if token not in self.placeholders]
        tokens = draws.choices(ordinary, k=length)
        tokens[1:7:2] = [1, 2, 0][: len(tokens[1:7:2])]
        return tokens

    def picture_inputs(self, images: Sequence[Image.Image]) -> Inputs:
        count = min(len(images), 2)
        if count not in self._stackings:
            self._stackings[count] = self._find_stacking(count)
        return self._pixel_values(images, *self._stackings[count])

    def puts_pictures_in_front(self) -> bool:
        """Whether a picture moves what comes before its placeholders."""
        ids = [1, *self.placeholders, 1]
        one, other = (self.logits(ids, self.picture_inputs([random_picture(seed)])) for seed in (1, 2))
        moved = (one - other).abs().amax(1)
        return bool(moved[0] > moved[-1] / 10)

    def _call(self, rows: Sequence[Sequence[int]], arguments: Inputs) -> Any:
        # Not in inference mode: a table that a live model builds on first use could then not be trained with.
        with torch.inference_mode(False), torch.no_grad():
            return self.network(torch.tensor([list(row) for row in rows], device=self.device), **arguments)

    def _cache_agrees(self, length: int) -> bool:
        tokens = self.random_tokens(length)
        prompt = max(length - _CHECKED_STEPS, 1)
        tolerance = TOLERANCE if self.dtype.itemsize >= 4 else 100 * TOLERANCE
        try:
            inputs: Inputs = {}
            if self.sees and len(self.placeholders) < prompt:
                tokens[: len(self.placeholders)] = self.placeholders
                inputs = self.picture_inputs([random_picture(0)])
            expected = self.logits(tokens, inputs)[prompt - 1 :]
            logits, cache = self.step(tokens[:prompt], inputs, None)
            found = [logits]
            for token in tokens[prompt:]:
                if cache is None:
                    return False
                logits, cache = self.step([token], {}, cache)
                found.append(logits)
        except Exception as error:  # It has no cache, or another way to pass one.
            if is_out_of_memory(error):
                raise
            return False
        return logits_agree(torch.stack(found), expected, tolerance)

    def _pixel_values(self, images: Sequence[Image.Image], stack: _Stacking, whole: bool) -> Inputs:
        """With `whole`, all of the processor's output is passed, and else its pixels alone."""
        processor = processor_of(self.network)
        if hasattr(self.network, "image2tensor"):
            each = [self.network.image2tensor(image, processor) for image in images]
        else:
            each = [processor(images=image, return_tensors="pt") for image in images]

        def joined(parts: list[torch.Tensor]) -> torch.Tensor:
            tensor = stack(parts).to(self.device)
            return tensor.to(self.dtype) if tensor.is_floating_point() else tensor

        parameters = inspect.signature(self.network.forward).parameters
        name = next((name for name in _PICTURE_ARGUMENTS if name in parameters), _PICTURE_ARGUMENTS[0])
        if isinstance(each[0], torch.Tensor):
            return {name: joined(each)}
        if not whole:
            return {name: joined([one["pixel_values"] for one in each])}
        return {name: {key: joined([one[key] for one in each]) for key in each[0]}}

    def _find_stacking(self, count: int) -> tuple[_Stacking, bool]:
        """The first way with which the last of `count` pictures changes the output.

        Given pictures in another way than it expects, MiniMind-V uses only the first, and says nothing.
        """
        ids = [*(token for _ in range(count) for token in (*self.placeholders, 1)), 3, 4]
        before_last = [random_picture(0)] * (count - 1)
        faults = []
        for whole, stack in itertools.product((True, False), _STACKINGS):
            try:
                inputs = self._pixel_values([*before_last, random_picture(1)], stack, whole)
                one = self.logits(ids, inputs)
                other = self.logits(ids, self._pixel_values([*before_last, random_picture(2)], stack, whole))
                # A last token may move its own row alone, or the last rows are not the text's.
                moved = (self.logits([*ids[:-1], 5], inputs) - one).abs().amax(1)
            except Exception as error:
                faults.append(first_line(error))
                continue
            if one.equal(other):
                faults.insert(
                    0, tr("it changes nothing") if count == 1 else tr("only the first of them changes its output")
                )
            elif moved[:-1].max() > moved[-1] / 10:
                faults.insert(0, tr("its last logits are not those of the text, token by token"))
            else:
                return stack, whole
        raise ItemError(
            "The model cannot be given a picture: {fault}."
            if count == 1
            else "The model cannot be given several pictures: {fault}.",
            fault=faults[0],
        )


def logits_agree(one: torch.Tensor, other: torch.Tensor, tolerance: float = TOLERANCE) -> bool:
    """In each log-probability. A NaN agrees with nothing."""
    if one.shape != other.shape:
        return False
    return bool((one.float().log_softmax(1) - other.float().log_softmax(1)).abs().max() <= tolerance)


def processor_of(network: Any) -> Any:
    return next(filter(None, (getattr(network, name, None) for name in _PROCESSORS)), None)


def random_picture(seed: int, size: tuple[int, int] = (48, 32)) -> Image.Image:
    """Noise, and not square, so that a changed crop or order of patches shows."""
    return Image.frombytes("RGB", size, random.Random(seed).randbytes(size[0] * size[1] * 3))


def _for_each_token(logits: torch.Tensor, rows: int, tokens: int) -> torch.Tensor:
    if logits.shape[:2] != (rows, tokens):
        raise ItemError(
            "For {rows} tokens the model gives logits of shape {shape}, and not a row for each. It must return them "
            "for every position.",
            rows=rows * tokens,
            shape=tuple(logits.shape),
        )
    return logits


def _part(output: Any, name: str) -> Any:
    found = getattr(output, name, None)
    return output.get(name) if found is None and isinstance(output, Mapping) else found


def _logits_in(output: Any) -> torch.Tensor:
    logits = _part(output, "logits")
    if logits is None:  # A tensor, or a tuple such as (loss, logits).
        parts = output if isinstance(output, tuple | list) else [output]
        logits = next((part for part in parts if isinstance(part, torch.Tensor) and part.ndim == 3), None)
    if not isinstance(logits, torch.Tensor):
        raise ItemError(
            'The model returns {kind}, with no .logits, ["logits"] or tensor of them.', kind=type(output).__name__
        )
    return logits
