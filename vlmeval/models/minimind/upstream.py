"""Look, without running it, whether a clone's model code is still MiniMind's own.

A changed RoPE or norm has the same tensors as the stock one, so nothing else would show that the numbers are wrong.
"""

import ast
import functools
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from vlmeval import notices
from vlmeval.errors import some
from vlmeval.models import code
from vlmeval.models.adapters import Adapter
from vlmeval.notices import Notice
from vlmeval.options import LoadOptions

FINGERPRINTS = Path(__file__).with_name("upstream.txt")
"""Of every version of the model files of MiniMind, MiniMind-V and MiniMind-O. scripts/upstream.py writes it."""
_MODEL_FILE = re.compile(r"(?i)(model\w*|\w*config\w*)\.py")
_SHAPES_THE_MODEL = re.compile(r"rope|rotary|window|alibi|softcap|zero_cent|pool|norm|attn_scale|pos_emb")
_ABOUT_TRAINING = re.compile(r"grad|clip|max_norm|normali[sz]e|adv|reward|log(?!it)")
_UPSTREAM_SETTINGS = (
    *("rope_theta", "rope_scaling", "rope_parameters", "inference_rope_scaling"),
    *("norm_eps", "rms_norm_eps", "norm_topk_prob"),
)


@functools.cache
def _known() -> set[str]:
    return {line.split()[0] for line in FINGERPRINTS.read_text(encoding="utf-8").splitlines()}


def is_model_file(name: str, source: bytes) -> bool:
    return name.endswith(".py") and bool(_MODEL_FILE.fullmatch(name) or b"def forward(" in source)


def about_model(homes: Sequence[Path], config: Mapping[str, Any], sees: bool, options: LoadOptions) -> Iterator[Notice]:
    named_tokenizer = [Path(options.tokenizer).parent] if isinstance(options.tokenizer, str | Path) else []
    files = _architecture_files([*homes, *named_tokenizer], sees)
    if changed := [file for file in files if _is_changed(file)]:
        yield notices.CHANGED_MODEL(files=some(map(str, changed)), model_class=_named_class(changed, files, sees))
    elif unknown := [key for key, value in config.items() if value and _is_foreign_setting(key)]:
        yield notices.UNKNOWN_SETTINGS(settings=some(unknown), model_class=_named_class([], files, sees))


def _is_foreign_setting(key: str) -> bool:
    return bool(_SHAPES_THE_MODEL.search(key)) and not _ABOUT_TRAINING.search(key) and key not in _UPSTREAM_SETTINGS


def about_lora(homes: Sequence[Path], adapter: Adapter, options: LoadOptions) -> Iterator[Notice]:
    if adapter.peft_folder or options.lora_scale:
        return
    around_lora = _files_of_clone([Path(options.lora).parent]) if options.lora else []
    for file in around_lora or _files_of_clone(homes):
        if "lora" in file.name.lower() and _is_changed(file):
            yield notices.CHANGED_LORA(file=str(file))


def class_to_name(homes: Sequence[Path], sees: bool) -> str:
    """The likeliest value for `--model-class`."""
    files = _architecture_files(homes, sees)
    return _named_class([file for file in files if _is_changed(file)], files, sees)


def _model_files(homes: Sequence[Path]) -> list[Path]:
    """An export's own files, or else those of the nearest clone."""
    if (homes[0] / "config.json").is_file() and (exported := sorted(homes[0].glob("*.py"))):
        return exported
    return _files_of_clone(homes)


def _files_of_clone(homes: Sequence[Path]) -> list[Path]:
    """Nothing is loaded from there, so we can look further up than for a tokenizer: out/sweep/run1/ is usual."""
    above = [Path(os.path.normpath(homes[0] / ("../" * steps))) for steps in range(1, 5)]
    for home in (*homes, *above):
        candidates = sorted([*home.glob("model/*.py"), *home.glob("models/*.py")])
        if files := [file for file in candidates if file.is_file() and is_model_file(file.name, file.read_bytes())]:
            return files
    return []


def _architecture_files(homes: Sequence[Path], sees: bool) -> list[Path]:
    irrelevant = "lora" if sees else "lora|vlm|omni"
    return [file for file in _model_files(homes) if not re.search(irrelevant, file.name.lower())]


def _is_changed(file: Path) -> bool:
    try:
        return code.fingerprint(file.read_bytes()) not in _known()
    except OSError:
        return False


def _named_class(changed: Sequence[Path], files: Sequence[Path], sees: bool) -> str:
    """The last whole model in a changed file, or else in any."""
    wanted = r"(VLM|Omni)\w*$" if sees else r"(CausalLM|LM|Transformer|GPT)$"
    for pattern in (wanted, r"Model$|MiniMind"):
        for file in (*changed, *files):
            tree = code.parse(file.read_bytes())
            classes = [node.name for node in (tree.body if tree else ()) if isinstance(node, ast.ClassDef)]
            if found := [name for name in classes if re.search(pattern, name) and "Config" not in name]:
                return f"{file}:{found[-1]}"
    return "model/model_vlm.py:MiniMindVLM" if sees else "model/model_minimind.py:MiniMindForCausalLM"
