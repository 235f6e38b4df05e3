"""Clones whose code has been changed, and what their own forward pass gives."""

import importlib
import re
import shlex
import shutil
import sys
from pathlib import Path, PurePosixPath

import pytest
import torch

from vlmeval.models.clone import networks
from vlmeval.models.clone.source import Clone
from vlmeval.remedies import NeedsOptions

import harness
import making

FORKS = Path(__file__).with_name("forks")
TEXT_CLASS = "model/model_minimind.py:TinyForCausalLM"
VISION_CLASS = "model/model_vlm.py:TinyVLM"
PROMPT = "the 中国 pine is the tree that we were told of"
ENDINGS = (" then", " 中国 too")


@pytest.fixture(autouse=True)
def unchanged_files_count_as_upstream(monkeypatch):
    clone = Clone(FORKS, {PurePosixPath("model", file.name): file.read_bytes() for file in FORKS.glob("*.py")})
    known = networks.published() | {networks.fingerprint(clone, model) for model in networks.whole_models(clone)}
    monkeypatch.setattr(networks, "published", lambda: known)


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
def by_forward(network, prompt=PROMPT, before=(), kind="T3", **pictures):
    """Each ending's log-probability and the greedy text, from whole passes alone."""
    words = making.tokenizer(kind)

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


def refusal(model, **options):
    with pytest.raises(NeedsOptions) as refused:
        harness.info(model, **options)
    return refused.value


def remedies(model, **options):
    """The options that each remedy of the refusal adds."""
    offered = refusal(model, **options).remedies
    return [{name: value for name, value in remedy.options.items() if value} for remedy in offered]


def commands(outcome):
    """Those that a refusal prints, as arguments."""
    assert outcome.status == 2
    return [shlex.split(line) for line in re.findall(r"(?m)^  vlmeval (.*)$", outcome.err)]


def trainer(folder, *lines, name="train_full_sft.py", imports="from model.model_minimind import *"):
    """A script that would fail if it were run."""
    (folder / "trainer").mkdir(exist_ok=True)
    opening = [imports, "raise SystemExit('A trainer was run')", "parser = argparse.ArgumentParser()"]
    (folder / "trainer" / name).write_text("\n".join([*opening, *lines]), encoding="utf-8")
