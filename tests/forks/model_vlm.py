"""The same with minimind-3v's eyes."""

import numpy
import torch
from torch import nn
from transformers import SiglipVisionModel

from .model_minimind import TinyConfig, TinyForCausalLM


class TinyVLMConfig(TinyConfig):
    model_type = "minimind-v"

    def __init__(self, image_hidden_size=768, **more):
        super().__init__(**more)
        self.image_hidden_size = image_hidden_size
        self.image_ids = [12]
        self.image_token_len = 64


def pixels(images, return_tensors):
    resized = numpy.array(images.resize((256, 256), 2))
    return {"pixel_values": torch.tensor(resized).permute(2, 0, 1)[None] / 127.5 - 1}


class TinyVLM(TinyForCausalLM):
    def __init__(self, config: TinyVLMConfig, vision_model_path="./model/siglip2-base-p32-256-ve"):
        super().__init__(config)
        self.vision_encoder = SiglipVisionModel.from_pretrained(vision_model_path)
        self.processor = pixels
        inputs, width = config.image_hidden_size, config.hidden_size
        layers = nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width))
        self.vision_proj = nn.Sequential()
        self.vision_proj.add_module("mlp", layers)

    def embed(self, input_ids, pixel_values=None):
        x = super().embed(input_ids)
        if pixel_values is not None:
            patches = self.vision_encoder(**pixel_values).last_hidden_state
            features = self.vision_proj(patches).flatten(0, 1)
            places = (input_ids[0] == 12).nonzero()[: len(features), 0]  # A reply may hold that token too.
            x[0, places] = features
        return x
