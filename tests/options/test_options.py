"""What follows from an option's record: where it is refused, and what a signature shows of it."""

import pytest

import vlmeval
from vlmeval import catalog
from vlmeval.options import signed_options
from vlmeval.runs.selection import select_all
from vlmeval.settings import Settings

import making


@pytest.mark.parametrize(
    ("task", "options", "expected"),
    [
        ("builtin-pairs", {}, {}),
        ("builtin-pairs", {"system": "", "bos": None, "limit": 2}, {}),
        ("builtin-ocr", {"system": "Be brief.", "bos": True}, {"system": "fecef222", "bos": True}),  # As 0.2 hashed it.
        ("builtin-prose", {"system": "Be brief.", "bos": True}, {}),  # A document has no template, and always a BOS.
    ],
)
def test_a_signature_shows_only_the_options_that_change_this_tasks_answers(task, options, expected):
    settings = Settings(**{"limit": 1} | options)
    [selection] = select_all(catalog.resolve([task], settings), settings)
    assert signed_options(settings, selection) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"temperature": 0.5}, "--temperature.*--samples"),
        ({"lora_scale": 2}, "--lora-scale.*--lora"),
        ({"request": {"top_p": 1}}, "--request.*server"),
        ({"processor": {"do_resize": False}}, "--processor.*text-only"),
        ({"vision_encoder": "."}, "--vision-encoder.*text-only"),
        ({"sheet": "one"}, "--sheet.*workbooks"),
        ({"window": 8, "fresh": 2}, "(?s)2 problems.*(--window.*--fresh|--fresh.*--window)"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused_by_its_flag(llm, tmp_path, model_calls, options, words):
    with pytest.raises(vlmeval.VlmevalError, match=words):
        vlmeval.evaluate(llm, making.choice_questions(tmp_path), **options)
    assert not model_calls


def test_settings_share_no_default():
    Settings().columns["question"] = "review"
    assert Settings().columns == {}


def test_true_is_no_count(llm):
    with pytest.raises(vlmeval.VlmevalError, match=r"--limit.*whole number"):
        vlmeval.evaluate(llm, "builtin-pairs", limit=True)
