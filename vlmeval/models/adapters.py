"""Merge an adapter into a model: MiniMind's LoRA file, or a PEFT folder."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from vlmeval.errors import VlmevalError, first_line, some
from vlmeval.languages import tr
from vlmeval.models.checkpoints import Saved, Weights, hash_tensors, read_checkpoint
from vlmeval.models.clone.finding import clone_around
from vlmeval.models.clone.source import Clone
from vlmeval.models.files import locate, read_config
from vlmeval.models.lora_scale import scale_of
from vlmeval.options import LoadOptions, refuse_idle
from vlmeval.options.scopes import Case
from vlmeval.records import content_hash

PEFT_CONFIG = "adapter_config.json"
_PEFT_PREFIX = "base_model.model."
_ABOUT_SAVING = ("base_model_name_or_path", "peft_version", "inference_mode", "revision", "auto_mapping")


@dataclass(frozen=True)
class Adapter:
    weights: Weights
    scale: float = 1.0
    peft_folder: Path | None = None
    """None for MiniMind's own format."""

    @property
    def hashes(self) -> dict[str, str]:
        hashes = {"adapter": hash_tensors(self.weights)}
        if self.scale != 1:
            hashes["adapter scale"] = repr(float(self.scale))
        if self.peft_folder:
            described = {
                key: sorted(map(str, value)) if isinstance(value, list) else value  # peft writes its sets in any order.
                for key, value in sorted(peft_config(self.peft_folder).items())
                if key not in _ABOUT_SAVING
            }
            hashes["adapter config"] = content_hash(described, 16)
        return hashes

    @property
    def description(self) -> str:
        if self.peft_folder:
            config = peft_config(self.peft_folder)
            return f"PEFT {config.get('peft_type')}, rank {config.get('r')}, alpha {config.get('lora_alpha')}"
        rank = next(len(tensor) for name, tensor in self.weights.items() if name.endswith(".A.weight"))
        targets = sorted({name.partition(".lora.")[0].rpartition(".")[2] for name in self.weights})
        scaled = f", scaled by {self.scale:g}" if self.scale != 1 else ""
        return f"rank {rank} on {', '.join(targets)}{scaled}"

    def merged(self, weights: Mapping[str, torch.Tensor]) -> Weights:
        """The tensors that MiniMind's LoRA changes: W + scale·B·A in float32. MiniMind itself scales by no alpha."""
        layers = sorted({name.partition(".lora.")[0] for name in self.weights})
        expected = {f"{layer}.lora.{half}.weight" for layer in layers for half in "AB"}
        if odd := expected ^ self.weights.keys():
            raise VlmevalError("The LoRA is incomplete or of another kind; see {odd}.", odd=some(sorted(odd)))
        merged = {}
        for layer in layers:
            down = self.weights[f"{layer}.lora.A.weight"].float()
            up = self.weights[f"{layer}.lora.B.weight"].float()
            base = weights.get(f"{layer}.weight")
            if base is None or base.shape != (len(up), down.shape[1]):
                raise VlmevalError(
                    "The LoRA was trained for another model: {layer}.weight is absent or of another size.", layer=layer
                )
            merged[f"{layer}.weight"] = base.float() + (self.scale * up @ down).to(base.device)
        return merged

    def apply(self, network: torch.nn.Module) -> None:
        """Change the network's weights in place."""
        _untie(network, self.weights)
        if self.peft_folder:
            _merge_peft(network, self.peft_folder, self.weights)
        else:
            network.load_state_dict(self.merged(network.state_dict()), strict=False)


def lora_in(weights: Weights) -> Weights:
    """The tensors of a LoRA in MiniMind's format."""
    return {name: tensor for name, tensor in weights.items() if ".lora." in name}


def base_of(weights: Weights) -> Weights:
    return {name: tensor for name, tensor in _from_peft(weights).items() if ".lora." not in name}


def take_adapter(
    saved: Saved, source: str, clone: Clone | None, options: LoadOptions
) -> tuple[Weights, Adapter | None]:
    """A checkpoint's weights without a LoRA, and its adapter: one that it holds itself, or `--lora`."""
    own = lora_in(_from_peft(saved.weights))
    base = base_of(saved.weights)
    if not base:
        raise VlmevalError("{source} is a LoRA alone. Name its base as the model, and this with --lora.", source=source)
    if own and options.lora:
        raise VlmevalError("{source} already holds a LoRA. Leave out --lora, or name the base model.", source=source)
    return base, _adapter(own, saved, source, clone, options) if own else named_adapter(options, clone)


def named_adapter(options: LoadOptions, clone: Clone | None = None) -> Adapter | None:
    if not options.lora:
        refuse_idle(options, Case.NO_LORA)
        return None
    path = locate(options.lora, "LoRA file")
    if folder := peft_folder(path):
        refuse_idle(options, Case.PEFT)
        files = [folder / name for name in ("adapter_model.safetensors", "adapter_model.bin")]
        file = next((file for file in files if file.is_file()), None)
        if file is None:
            raise VlmevalError("{folder} holds no adapter_model.safetensors. Save the adapter again.", folder=folder)
        return Adapter(read_checkpoint(file).weights, peft_folder=folder)
    saved = read_checkpoint(path) if path.is_file() else Saved({})
    lora = lora_in(_from_peft(saved.weights))
    if not lora:
        raise VlmevalError(
            "{path} is not a MiniMind LoRA file, with tensors named *.lora.A.weight, nor a folder with {peft_config}.",
            path=path,
            peft_config=PEFT_CONFIG,
        )
    return _adapter(lora, saved, str(path), clone_around(path.parent) or clone, options)


def _adapter(lora: Weights, saved: Saved, source: str, clone: Clone | None, options: LoadOptions) -> Adapter:
    ranks = {len(tensor) for name, tensor in lora.items() if name.endswith(".A.weight")}
    if options.lora_scale or not ranks:
        return Adapter(lora, options.lora_scale or 1.0)
    return Adapter(lora, scale_of(source, ranks, saved.lora, _is_peft(saved.weights), clone))


def _is_peft(weights: Weights) -> bool:
    return bool(weights) and all(name.startswith(_PEFT_PREFIX) for name in weights)


def _from_peft(weights: Weights) -> Weights:
    """The state dict of a `PeftModel`, under the names that the base and MiniMind's LoRA would have."""
    if not _is_peft(weights):
        return weights
    renamed = {}
    for name, tensor in weights.items():
        if ".original_module." not in name:  # A layer that was trained whole is there twice.
            plain = re.sub(r"\.(base_layer|modules_to_save\.default)\.", ".", name.removeprefix(_PEFT_PREFIX))
            renamed[re.sub(r"\.lora_([AB])(\.default)?\.weight$", r".lora.\1.weight", plain)] = tensor
    return renamed


def name_with_adapter(name: str, options: LoadOptions) -> str:
    if not options.lora:
        return name
    path = Path(options.lora).absolute()
    folder = peft_folder(path)
    return f"{name}+{folder.name if folder else path.stem}"


def peft_folder(path: Path) -> Path | None:
    """The adapter's folder, if the path is one or names the weights in one."""
    folder = path.parent if path.is_file() and path.stem == "adapter_model" else path
    return folder if (folder / PEFT_CONFIG).is_file() else None


def peft_config(folder: Path) -> dict[str, Any]:
    return read_config(folder / PEFT_CONFIG)


def _untie(network: torch.nn.Module, adapter: Weights) -> None:
    """An adapter on a head that shares its matrix with the embeddings changed only the head in training."""
    uses: dict[int, list[str]] = {}
    for name, parameter in network.named_parameters(remove_duplicate=False):
        uses.setdefault(id(parameter), []).append(name)
    for names in uses.values():
        layers = [name.rpartition(".")[0] for name in names]
        if len(names) > 1 and any(f"{layer}." in key for layer in layers for key in adapter):
            for name in names[1:]:
                layer, _, attribute = name.rpartition(".")
                own_copy = torch.nn.Parameter(network.get_parameter(name).detach().clone())
                setattr(network.get_submodule(layer), attribute, own_copy)


def _merge_peft(network: Any, folder: Path, weights: Weights) -> None:
    import peft

    try:
        config = peft.PeftConfig.from_pretrained(str(folder))
        if config.is_prompt_learning:
            raise ValueError(tr("it tunes a prompt, which cannot be merged into weights"))
        wrapped = peft.PeftModel(network, config)
        report: Any = peft.set_peft_model_state_dict(wrapped, weights)
        # peft itself goes on without the tensors that do not fit, and leaves those layers as they were.
        unfilled = [name for name in report.missing_keys if ".default" in name]
        if unfilled or report.unexpected_keys:
            raise ValueError(
                tr(
                    "it was trained for another model; see {tensors}",
                    tensors=some([*report.unexpected_keys, *unfilled], 3),
                )
            )
        wrapped.merge_and_unload()
    except Exception as error:
        raise VlmevalError(
            "The adapter in {folder} cannot be applied: {error}.", folder=folder, error=first_line(error)
        ) from error
    network.eval()
