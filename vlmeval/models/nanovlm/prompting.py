"""The tokenizer and the prompt that a nanoVLM checkpoint was trained with."""

from typing import Any

from vlmeval.errors import VlmevalError
from vlmeval.models.files import locate
from vlmeval.models.loaded import load_tokenizer
from vlmeval.models.nanovlm.config import Config, Generation
from vlmeval.options import LoadOptions

# The generations without a chat template were trained on one question, after one picture.
_QUESTION_TEMPLATE = """\
{%- set roles = messages | map(attribute='role') | list -%}
{%- set pieces = messages[0]['content'].split(marker) -%}
{%- if roles not in (['user'], ['user', 'assistant']) or pieces | length > 2 -%}
    {{- raise_exception('this generation of nanoVLM takes one question, and one picture at most') -}}
{%- endif -%}
{{- marker * (pieces | length - 1) + 'Question: ' + pieces | join + ' Answer:' -}}
{%- for reply in messages[1:] -%}
    {{- ' ' * answer_spaces + reply['content'] + eos_token -}}
{%- endfor -%}"""


def marker_of(config: Config) -> str:
    """The first generation has no token for a picture, so ours is added to its tokenizer."""
    return config.vlm_extra_tokens.get("image_token", "<|image|>")


def picture_opening(config: Config, count: int) -> str:
    """The markers at the start of a message. The text follows at once, and tiled pictures are numbered if several."""
    marker = marker_of(config)
    if config.max_img_size and count > 1:
        return "".join(f"<image: {index}>{marker}" for index in range(count))
    return marker * count


def tokenizer_for(config: Config, answer_spaces: int, options: LoadOptions) -> Any:
    """The tokenizer that the config or `--tokenizer` names, with the config's tokens and template."""
    name = options.tokenizer or config.lm_tokenizer
    try:
        folder = locate(name, "tokenizer", weights=False)
    except VlmevalError as error:
        if options.tokenizer:
            raise
        raise VlmevalError(
            "{error} The config names it; --tokenizer takes a copy's folder instead.", error=error
        ) from error
    tokenizer = load_tokenizer(folder, options.trust_remote_code)
    _add_extra_tokens(tokenizer, config, str(name), replaced=bool(options.tokenizer))

    if config.lm_chat_template:
        tokenizer.chat_template = config.lm_chat_template
        # Training encodes what the template writes and no more, even if the tokenizer would add a BOS.
        tokenizer.backend_tokenizer.post_processor = None
        return tokenizer
    if tokenizer("")["input_ids"]:
        raise VlmevalError(
            "The tokenizer {name} adds tokens to every text, and this generation's prompt has none.", name=name
        )
    if config.generation is Generation.FIRST:
        tokenizer.add_tokens([marker_of(config)], special_tokens=True)
    values = f"{{% set marker = {marker_of(config)!r} %}}{{% set answer_spaces = {answer_spaces} %}}"
    tokenizer.chat_template = values + _QUESTION_TEMPLATE
    return tokenizer


def _add_extra_tokens(tokenizer: Any, config: Config, name: str, replaced: bool) -> None:
    """They get the next free ids in the config's order, so a tokenizer of another size gives them wrong embeddings."""
    extra = list(config.vlm_extra_tokens.values())
    tokenizer.add_tokens(extra, special_tokens=True)
    if len(tokenizer) > config.lm_vocab_size:
        raise VlmevalError(
            "The tokenizer {name} has {count} tokens with the config's own, and the model {lm_vocab_size}; see "
            "--tokenizer.",
            name=name,
            count=len(tokenizer),
            lm_vocab_size=config.lm_vocab_size,
        )
    own = len(tokenizer) - len(extra)
    if replaced and config.lm_base_vocab_size not in (None, own):
        raise VlmevalError(
            "The tokenizer {name} has {own} tokens, and the model was trained with {lm_base_vocab_size} "
            "(lm_base_vocab_size). Give --tokenizer a copy of {lm_tokenizer}.",
            name=name,
            own=own,
            lm_base_vocab_size=config.lm_base_vocab_size,
            lm_tokenizer=config.lm_tokenizer,
        )
