"""Clones whose code has been changed, and what their own forward pass gives."""

import importlib
import shutil
import sys
from pathlib import Path

import pytest
import torch

from vlmeval.models import code
from vlmeval.models.minimind import upstream

import harness
import making

FORKS = Path(__file__).with_name("forks")
TEXT_CLASS = "model/model_minimind.py:TinyForCausalLM"
VISION_CLASS = "model/model_vlm.py:TinyVLM"
PROMPT = "the 中国 pine is the tree that we were told of"
ENDINGS = (" then", " 中国 too")


@pytest.fixture(autouse=True)
def unchanged_files_count_as_upstream(monkeypatch):
    monkeypatch.setattr(
        upstream, "_known", lambda: {code.fingerprint(file.read_bytes()) for file in FORKS.glob("*.py")}
    )


def fork(folder, *changes, sees=False):
    """A clone's checkpoint. Each change is a piece of the code, and what takes its place."""
    folder.mkdir(exist_ok=True)
    checkpoint = making.vision_clone(folder) if sees else making.clone(folder)
    files = [shutil.copy(file, folder / "model") for file in FORKS.glob("*.py")]
    for old, new in changes:
        [file] = [Path(file) for file in files if old in Path(file).read_text(encoding="utf-8")]
        file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    return checkpoint


def live(checkpoint, sees=False, **settings):
    """As the user's own script would make it."""
    root = checkpoint.parents[1]
    sys.path.insert(0, str(root))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module("model.model_vlm" if sees else "model.model_minimind")
    finally:
        sys.path.remove(str(root))
        for name in [name for name in sys.modules if name.partition(".")[0] == "model"]:
            del sys.modules[name]
    sizes = {"hidden_size": making.WIDTH, "num_hidden_layers": making.LAYERS, "vocab_size": making.VOCABULARY}
    if sees:
        config = module.TinyVLMConfig(image_hidden_size=16, **sizes | settings)
        network = module.TinyVLM(config, str(root / "model/siglip2-base-p32-256-ve"))
    else:
        network = module.TinyForCausalLM(module.TinyConfig(**sizes | settings))
    assert not network.load_state_dict(torch.load(checkpoint), strict=False).unexpected_keys
    return network.eval()


@torch.no_grad()
def by_forward(network, prompt=PROMPT, before=(), **pictures):
    """Each ending's log-probability and the greedy text, from whole passes alone."""
    words = making.tokenizer()

    def logits(ids):
        output = network(torch.tensor([ids]), **pictures)
        return (output if torch.is_tensor(output) else output["logits"])[0]

    ids = [*before, *words.encode(prompt)]
    likelihoods = []
    for ending in ENDINGS:
        tail = words.encode(ending)
        rows = logits(ids + tail)[len(ids) - 1 : -1].log_softmax(1)
        likelihoods.append(rows[range(len(tail)), tail].sum().item())
    reply = []
    while len(reply) < 8 and (token := int(logits(ids + reply)[-1].argmax())) != 2:
        reply.append(token)
    return pytest.approx(likelihoods, abs=1e-3), words.decode(reply, skip_special_tokens=True)


def by_us(model, prompt=PROMPT, pictures=(), **options):
    requests = harness.rank(prompt, *ENDINGS, pictures=pictures), harness.generate(prompt, 8, pictures)
    ranked, generated = harness.ask(model, *requests, **options)
    assert not ranked.error and not generated.error
    return list(ranked.loglikelihoods), generated.text


def warnings(model, **options):
    return {notice.code: str(notice) for notice in harness.info(model, **options).notices}
