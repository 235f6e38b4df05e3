"""A small model with minimind-3's tensors and arithmetic. Tests copy it into a clone, and change a line or two."""

import torch
from torch import nn
from transformers import PretrainedConfig


class TinyConfig(PretrainedConfig):
    model_type = "minimind"

    def __init__(self, hidden_size=64, num_hidden_layers=8, vocab_size=6400, rope_theta=1e6, **more):
        super().__init__(**more)
        self.hidden_size = hidden_size
        self.num_hidden_layers = num_hidden_layers
        self.vocab_size = vocab_size
        self.rope_theta = rope_theta
        self.max_position_embeddings = more.get("max_position_embeddings", 4096)


class Norm(nn.Module):
    def __init__(self, size):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(size))

    def forward(self, x):
        return self.weight * x * (x.pow(2).mean(-1, keepdim=True) + 1e-6).rsqrt()


def rotate(x, positions, base):
    half = x.shape[-1] // 2
    angles = positions[:, None] * base ** (-torch.arange(half, device=x.device) / half)
    first, second = x[..., :half], x[..., half:]
    return torch.cat([first * angles.cos() - second * angles.sin(), second * angles.cos() + first * angles.sin()], -1)


class Attention(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config.hidden_size
        self.size = width // 8
        self.base = config.rope_theta
        self.q_proj, self.o_proj = nn.Linear(width, width, False), nn.Linear(width, width, False)
        self.k_proj, self.v_proj = nn.Linear(width, width // 2, False), nn.Linear(width, width // 2, False)
        self.q_norm, self.k_norm = Norm(self.size), Norm(self.size)

    def forward(self, x, past):
        q, k, v = (p(x).unflatten(-1, (-1, self.size)).transpose(1, 2) for p in (self.q_proj, self.k_proj, self.v_proj))
        start = past[0].shape[2] if past else 0
        positions = torch.arange(start, start + x.shape[1], device=x.device)
        q, k = (rotate(part, positions, self.base) for part in (self.q_norm(q), self.k_norm(k)))
        if past:
            k, v = torch.cat([past[0], k], 2), torch.cat([past[1], v], 2)
        distance = positions[:, None] - torch.arange(k.shape[2], device=x.device)
        seen = distance >= 0
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)
        return self.o_proj(mixed.transpose(1, 2).flatten(2)), (k, v)


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        width = config.hidden_size
        self.input_layernorm, self.post_attention_layernorm = Norm(width), Norm(width)
        self.self_attn = Attention(config)
        shapes = {"gate_proj": (width, 48), "up_proj": (width, 48), "down_proj": (48, width)}
        self.mlp = nn.ModuleDict({name: nn.Linear(*shape, False) for name, shape in shapes.items()})

    def forward(self, x, past):
        mixed, present = self.self_attn(self.input_layernorm(x), past)
        x = x + mixed
        normed = self.post_attention_layernorm(x)
        return x + self.mlp.down_proj(
            nn.functional.silu(self.mlp.gate_proj(normed)) * self.mlp.up_proj(normed)
        ), present


class TinyForCausalLM(nn.Module):
    def __init__(self, config: TinyConfig):
        super().__init__()
        self.config = config
        self.model = nn.Module()
        self.model.embed_tokens = nn.Embedding(config.vocab_size, config.hidden_size)
        self.model.layers = nn.ModuleList(Block(config) for _ in range(config.num_hidden_layers))
        self.model.norm = Norm(config.hidden_size)
        self.lm_head = nn.Linear(config.hidden_size, config.vocab_size, False)

    def embed(self, input_ids):
        return self.model.embed_tokens(input_ids)

    def forward(self, input_ids, past_key_values=None, use_cache=False, **pictures):
        x = self.embed(input_ids, **pictures)
        presents = []
        for at, layer in enumerate(self.model.layers):
            x, present = layer(x, past_key_values[at] if past_key_values else None)
            presents.append(present)
        logits = self.lm_head(self.model.norm(x))
        return {"logits": logits, "past_key_values": presents}

    def generate(self, *arguments, **options):
        raise AssertionError("A model's own generate must not be called")
