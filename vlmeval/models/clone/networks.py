"""The models that a clone defines, and whether each is still one that MiniMind or nanoVLM has published."""

import ast
import copy
import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from vlmeval.models import code
from vlmeval.models.clone.source import Clone, Definition, dotted, is_model_file, names_in
from vlmeval.records import content_hash

FINGERPRINTS = Path(__file__).with_name("upstream.txt")
"""Of every version of the models of MiniMind, MiniMind-V, MiniMind-O and nanoVLM. scripts/upstream.py writes it.

The names of the settings that their configs have had are among them.
"""
_NETWORK_BASE = re.compile(r"(torch|transformers|\w*lightning)\..*(Module|Model|CausalLM|Generation)")
_LIBRARY_MODEL = re.compile(r"transformers\.(.*\.)?(?!Pre|Auto|Siglip|CLIP)\w+(ForCausalLM|LMHeadModel|Model)")
_EMBEDS = re.compile(r"Embedding$|embed_tokens|CausalLM|from_pretrained")
_HAS_VOCABULARY = re.compile(r"(?i)vocab|CausalLM|lm_head|logits")
_HAS_HEAD = re.compile(r"lm_head|^logits$")
_SEES = re.compile(r"pixel_values|vision_(encoder|proj|model|tower)")
_NO_LANGUAGE_MODEL = re.compile(r"Critic|Reward|Value|Classif|Loss|Trainer")
_CONFIG = re.compile(r"(Config|Cfg|Args|Params)\w*$")
_OUTSIDE_FORWARD = re.compile(
    r"_?(stream_)?(generate|chat)(_stream)?|_stream|prepare_inputs_for_generation|_init_weights|__repr__|extra_repr"
)
_INERT = re.compile(
    r"max_(seq_len(gth)?|length|position_embeddings)|.*dropout.*|.*(aux|loss).*_(alpha|coef|weight)|seq_aux"
    r"|(use_)?flash(_attn|_attention)?|use_cache|.*checkpointing|initializer_range|init_std|device|dtype"
    r"|(bos|eos|pad)_token_id"
)
_SIZES = ("hidden_size", "num_hidden_layers", "intermediate_size", "vocab_size", "use_moe", "num_experts", "rank")
_CALLED_FROM_OUTSIDE = re.compile(
    r"_.*|forward|train|eval|to|(load_)?state_dict|([gs]et|tie)_.*|post_init|image2tensor"
)
_LOGGING_CALL = re.compile(r"print|Logger|(logg(er|ing)|warnings)\.\w+")


@functools.cache
def published() -> set[str]:
    return {line.split()[0] for line in FINGERPRINTS.read_text(encoding="utf-8").splitlines()}


def is_published(clone: Clone, definition: Definition) -> bool:
    return fingerprint(clone, definition) in published()


def unpublished(clone: Clone, definitions: Iterable[Definition]) -> list[Definition]:
    return [each for each in definitions if not is_published(clone, each)]


def fingerprint(clone: Clone, start: Definition) -> str:
    """Of a definition and all that it uses, in whichever files. What cannot change a forward pass is left out."""

    def uses(definition: Definition) -> Iterator[Definition]:
        yield from clone.uses(Definition(definition.file, _stripped(definition.node)))
        yield from filter(is_config, clone.uses(definition))  # An annotation may be all that names its config.
        # A call or a loop at the top of the file may replace a part.
        steps = (each for each in clone.definitions(definition.file) if isinstance(each.node, ast.Expr | ast.For))
        yield from (each for each in steps if clone.uses(each) and "register" not in ast.unparse(each.node))

    parts = set()
    for definition in clone.reach(start, uses):
        stripped = _stripped(definition.node)
        parts.add(code.hash_tree(stripped))
        for name in names_in(stripped):  # `RMSNorm` may now be torch's. Where a library keeps a name does not count.
            origins = (each.split(".") for each in clone.library_names(definition.file, name))
            parts |= {f"{name} {origin[0]} {origin[-1]}" for origin in origins}
    return content_hash(sorted(parts), 16)


def whole_models(clone: Clone) -> list[Definition]:
    """The classes that take tokens and give logits, among those that are in a model file or that trainers use."""
    imports_by_name = any(b"import_module(" in clone.sources[file] for file in trainer_files(clone))
    files = [file for file in clone.sources if imports_by_name or is_model_file(file)]
    defined = [each for file in files for each in clone.definitions(file)]
    used = [each for file in trainer_files(clone) for each in training_code(clone, file)]
    found = [each for each in dict.fromkeys([*defined, *used]) if is_whole_model(clone, each)]
    # A backbone that another model holds is not a whole one, unless it has an output head of its own.
    parts = {part for model in found for part in set(clone.uses(model)) - {model, *_bases(clone, model)}}
    return [each for each in found if each not in parts or any(map(_HAS_HEAD.search, words_of([each])))]


def is_whole_model(clone: Clone, definition: Definition) -> bool:
    if not is_network(clone, definition) or _NO_LANGUAGE_MODEL.search(definition.name) or is_lora(definition):
        return False
    return _mentions(clone, definition, _EMBEDS) and _mentions(clone, definition, _HAS_VOCABULARY)


def sees(clone: Clone, model: Definition) -> bool:
    return _mentions(clone, model, _SEES)


def is_network(clone: Clone, definition: Definition) -> bool:
    """Whether it is a class that derives from a torch module."""
    ancestors = clone.reach(definition, functools.partial(_bases, clone))
    named = [(each.file, dotted(base)) for each in ancestors for base in getattr(each.node, "bases", ())]
    # A base that cannot be traced, as after a star import, is taken for torch's.
    origins = (origin for file, name in named for origin in clone.resolve(file, name) or [f"torch.{name}"])
    return any(isinstance(origin, str) and _NETWORK_BASE.fullmatch(origin) for origin in origins)


def builds_on_library(clone: Clone, model: Definition) -> bool:
    """Whether it builds on an architecture of transformers, whose settings and defaults are not in the clone."""
    names = ((part.file, name) for part in clone.reach(model) for name in names_in(_stripped(part.node)))
    origins = (origin for file, name in names for origin in clone.library_names(file, name))
    return any(map(_LIBRARY_MODEL.fullmatch, origins))


def is_inert(setting: str) -> bool:
    """It cannot change what a forward pass gives in evaluation."""
    return _INERT.fullmatch(setting) is not None


def is_config(definition: Definition) -> bool:
    return isinstance(definition.node, ast.ClassDef) and bool(_CONFIG.search(definition.name))


def is_lora(definition: Definition) -> bool:
    return "lora" in (definition.name or definition.file.stem).lower() and "CausalLM" not in definition.name


def lora_code(clone: Clone) -> list[Definition]:
    """The LoRA layers, and the functions that put them on a model."""
    files = [file for file, source in clone.sources.items() if re.search(rb"(?i)(class|def) \w*lora", source)]
    named = [each for file in files for each in clone.definitions(file) if is_lora(each)]
    layers = [each for each in named if is_network(clone, each)]
    functions = [each for each in named if isinstance(each.node, ast.FunctionDef)]
    return layers + [each for each in functions if set(clone.uses(each)) & set(layers)]


def trainer_files(clone: Clone) -> list[PurePosixPath]:
    return [file for file, source in clone.sources.items() if "train" in file.stem.lower() or b".backward(" in source]


def training_code(clone: Clone, trainer: PurePosixPath) -> list[Definition]:
    """A trainer and what it uses, down to the networks and configs but not into them."""

    def uses(definition: Definition) -> list[Definition]:
        return [] if is_config(definition) or is_network(clone, definition) else clone.uses(definition)

    return clone.reach(clone.whole(trainer), uses)


def words_of(definitions: Iterable[Definition]) -> set[str]:
    """Every name and string in them."""
    return {word for definition in definitions for word in _words(definition.node)}


def _bases(clone: Clone, definition: Definition) -> list[Definition]:
    names = map(dotted, getattr(definition.node, "bases", ()))
    return [found for name in names for found in clone.defined(definition.file, name)]


def _mentions(clone: Clone, model: Definition, pattern: re.Pattern[str]) -> bool:
    networks = [each for each in clone.reach(model) if not is_config(each)]
    return any(map(pattern.search, words_of(networks)))


@functools.lru_cache(maxsize=4096)
def _words(node: ast.AST) -> set[str]:
    fields = (getattr(each, field, None) for each in ast.walk(node) for field in ("id", "attr", "arg", "value"))
    return {word for word in fields if isinstance(word, str) and word.isidentifier()}


@functools.lru_cache(maxsize=4096)
def _stripped(node: ast.AST) -> ast.AST:
    stripped: ast.AST = _Stripper().generic_visit(copy.deepcopy(node))
    return stripped


class _Stripper(ast.NodeTransformer):
    """Takes out type hints, messages, assertions, methods that nothing calls, and defaults that are never used."""

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.Assign([node.target], node.value) if node.value else node

    def visit_Assert(self, node: ast.Assert) -> None:
        return None

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        logs = isinstance(node.value, ast.Call) and _LOGGING_CALL.fullmatch(dotted(node.value.func))
        return None if logs else node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        self.generic_visit(node)
        return node if node.body or node.orelse else None

    def visit_arguments(self, node: ast.arguments) -> ast.AST:
        named = zip(node.args[len(node.args) - len(node.defaults) :], node.defaults, strict=False)
        node.defaults = [ast.Constant(None) if _needs_no_default(each.arg) else default for each, default in named]
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if dotted(node.func) == "kwargs.get" and node.args and _needs_no_default(getattr(node.args[0], "value", None)):
            del node.args[1:]
        return self.generic_visit(node)

    def generic_visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        elif isinstance(node, ast.ClassDef):
            # If another class now calls such a method, that class has changed.
            used = _words(ast.Module([each for each in node.body if not _is_outside_forward(each)], []))
            node.body = [each for each in node.body if not _is_unused(each, used)]
        return super().generic_visit(node)


def _is_outside_forward(node: ast.AST) -> bool:
    return isinstance(node, ast.FunctionDef) and bool(_OUTSIDE_FORWARD.fullmatch(node.name))


def _is_unused(node: ast.AST, used: set[str]) -> bool:
    if not isinstance(node, ast.FunctionDef):
        return False
    is_called = node.name in used or _CALLED_FROM_OUTSIDE.fullmatch(node.name)
    return not is_called or _is_outside_forward(node)


def _needs_no_default(name: object) -> bool:
    return isinstance(name, str) and (name in _SIZES or is_inert(name))
