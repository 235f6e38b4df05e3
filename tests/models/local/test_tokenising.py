"""Many requests tokenised at once, each prompt once, get the tokens of lm-eval's rule for one pair at a time."""

import itertools
import random
from types import SimpleNamespace

import pytest
import transformers
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

from vlmeval.models.local.prompts import Prompter

from harness import rank

LETTERS = list("ab<>s/xX \n▁Ġ中")
MARKS = ["<s>", "</s>", "<x>"]


def made(style, added=("<x>",), closes=False, **options):
    """Its merges run across spaces where the style allows, and over the letters of added tokens."""
    pairs = [*itertools.product("ab", "ab"), *itertools.product(" ▁Ġ", "ab"), ("a", " "), (">", "a"), ("a", "<")]
    tokens = ["<unk>", "<s>", "</s>", *LETTERS, *map("".join, pairs)]
    backend = Tokenizer(models.BPE({token: at for at, token in enumerate(tokens)}, pairs, unk_token="<unk>"))
    if style == "bytes":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    elif style == "metaspace":
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    elif style == "prepend":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁"), normalizers.Lowercase()]
        backend.normalizer = normalizers.Sequence(steps)
    if style != "bytes":
        frame = "<s> $A </s>" if closes else "<s> $A"
        backend.post_processor = processors.TemplateProcessing(frame, special_tokens=[("<s>", 1), ("</s>", 2)])
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", unk_token="<unk>", **options
    )
    tokenizer.add_tokens([AddedToken(one, normalized=False) if isinstance(one, str) else one for one in added])
    return tokenizer


def prompter_for(tokenizer, bos=False):
    return Prompter(SimpleNamespace(tokenizer=tokenizer), bos)


def one_pair(tokenizer, prompt, choice, bos):
    context = prompt.rstrip()
    ending = prompt[len(context) :] + choice
    alone = tokenizer.encode(ending, add_special_tokens=False)
    if not context:
        return [1], alone
    ids, whole = (
        tokenizer.encode(text, add_special_tokens=not context.startswith("<s>")) for text in (context, prompt + choice)
    )
    if bos:
        ids, whole = (row if row[:1] == [1] else [1, *row] for row in (ids, whole))
    return ids, whole[len(ids) :] or alone


@pytest.mark.parametrize("style", ["bytes", "metaspace", "prepend", "none"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"closes": True},
        {"split_special_tokens": True},
        {"added": [AddedToken("<x>", normalized=False, lstrip=True, rstrip=True)]},
        {"added": [AddedToken("<x>", normalized=False, single_word=True)]},
        {"added": [AddedToken("<x>", normalized=True)]},
        {"added": ["<x>", "a<x>b"]},
        {"added": ["<x>", "b<"]},
        {"added": ["aba", "\n\n"]},
    ],
    ids=["plain", "closes", "split", "strips", "word", "normalized", "held", "overlapped", "repeating"],
)
def test_any_tokenizer_gives_the_tokens_of_one_pair_at_a_time(style, options):
    tokenizer = made(style, **options)
    draw = random.Random(0)

    def text(least, most):
        return "".join(draw.choices([*MARKS, *"aaabbb  \n中<", "<x>", "<X>", "aba"], k=draw.randint(least, most)))

    requests = [rank(text(0, 6), text(1, 3), text(1, 2)) for _ in range(120)]
    requests += [rank("b a<x>", "b a"), rank("<s>b<x>a", "b"), rank("bababa", "b", "ba"), rank("<s>a<x>", "a", " a")]
    bos = style in ("bytes", "prepend")
    for request, tokenised in zip(requests, prompter_for(tokenizer, bos).tokenise(requests), strict=True):
        [context] = tokenised.contexts
        expected = [one_pair(tokenizer, request.messages[0].text, choice, bos) for choice in request.continuations]
        assert [(context.ids, tail) for tail in context.tails] == expected, request


def texts_given(tokenizer, requests, monkeypatch):
    calls = []
    call = type(tokenizer).__call__
    monkeypatch.setattr(
        type(tokenizer), "__call__", lambda self, texts, **rest: calls.append(texts) or call(self, texts, **rest)
    )
    prompter_for(tokenizer).tokenise(requests)
    return calls


QUESTIONS = [rank(f"<s>中 {'a' * length}</s><s>b", " a", " b", " ab") for length in range(40)]


def test_a_chat_prompt_is_encoded_once_and_all_prompts_in_a_few_calls(monkeypatch):
    calls = texts_given(made("bytes"), QUESTIONS, monkeypatch)
    assert len(calls) <= 3
    assert sum("中" in text for texts in calls for text in texts) == len(QUESTIONS)


def test_a_users_tokenizer_class_sees_every_pair_whole(monkeypatch):
    tokenizer = made("bytes")
    tokenizer.__class__ = type("Mine", (type(tokenizer),), {"__module__": "mine"})
    assert sum("中" in text for texts in texts_given(tokenizer, QUESTIONS, monkeypatch) for text in texts) == 4 * 40
