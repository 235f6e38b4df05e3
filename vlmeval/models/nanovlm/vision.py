"""nanoVLM's vision tower: cut a picture into squares, encode each, and put the token that names it before it."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from PIL import Image

from vlmeval.errors import ItemError
from vlmeval.models.nanovlm.config import Config, Generation
from vlmeval.models.nanovlm.networks import Networks


@dataclass(frozen=True)
class Square:
    """What the encoder reads at once: a tile, or the whole picture squeezed to the size of one."""

    label: str
    """The key in `vlm_extra_tokens` of the token that goes before it; empty if none does."""
    pixels: torch.Tensor


@dataclass(frozen=True)
class NanoVisionTower:
    config: Config
    networks: Networks
    marker: str
    label_ids: Mapping[str, int]

    def __call__(self, image: Image.Image) -> torch.Tensor:
        rows = []
        for square in cut(image, self.config):
            if square.label:
                rows.append(self._label(square.label))
            rows.append(self.encode(square))
        return torch.cat(rows)

    def encode(self, square: Square) -> torch.Tensor:
        """Its input embeddings. Each is made of a block of neighbouring patches, joined row by row."""
        encoder = self.networks.encoder
        pixels = square.pixels[None].to(encoder.device, encoder.dtype)
        patches = encoder(pixel_values=pixels).last_hidden_state[0]
        block = self.config.mp_pixel_shuffle_factor
        side = math.isqrt(self.config.tile_tokens)
        blocks = patches.reshape(side, block, side, block, -1).transpose(1, 2)
        features: torch.Tensor = self.networks.projector(blocks.reshape(side * side, -1))
        return features

    def _label(self, label: str) -> torch.Tensor:
        if label not in self.label_ids:
            raise ItemError("The picture needs the tile {label}, for which vlm_extra_tokens has no token.", label=label)
        table: torch.Tensor = self.networks.language.get_input_embeddings().weight
        return table[self.label_ids[label]][None]


def cut(image: Image.Image, config: Config) -> list[Square]:
    """The squares that the model is shown, in their order."""
    side = config.vit_img_size
    if config.max_img_size is None:
        return [Square("", _pixels(image.resize((side, side), Image.Resampling.BILINEAR)))]

    columns, rows = _grid(image.size, side, config.max_img_size, config.resize_to_max_side_len)
    whole = _pixels(image.resize((columns * side, rows * side), Image.Resampling.BICUBIC))
    tiles = []
    for row, column in itertools.product(range(rows), range(columns)):
        top = row * side
        left = column * side
        tiles.append(Square(f"r{row + 1}c{column + 1}", whole[:, top : top + side, left : left + side]))
    if config.generation is not Generation.OVERVIEW:
        return tiles
    if len(tiles) == 1:
        return [Square("global_image_token", whole)]
    # nanoVLM shrinks the tensor. Pillow would round the result to bytes.
    overview = torch.nn.functional.interpolate(whole[None], (side, side), mode="bilinear", antialias=True)[0]
    return [Square("global_image_token", overview), *tiles]


def _grid(size: tuple[int, int], side: int, limit: int, enlarge: bool) -> tuple[int, int]:
    """How many tiles across and down. The longer edge is scaled to whole tiles, and the shorter is rounded up."""
    along = limit // side
    if not enlarge:
        along = min(along, math.ceil(max(size) / side))
    # In floats and in this order, as in training: a rounding error there can add a row of tiles.
    scale = along * side / max(size)
    across = math.ceil(min(size) * scale / side)
    width, height = size
    return (along, across) if width >= height else (across, along)


def _pixels(image: Image.Image) -> torch.Tensor:
    """From 0 to 1. nanoVLM does not centre them, as SigLIP's own processor would."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1).float() / 255
