"""A drop to a slower path is said once, with its cause."""

from pathlib import Path

import pytest

from vlmeval.models.local.prefix_tree import PrefixTreePath

import making


@pytest.mark.parametrize(
    ("language", "said"),
    [
        ("en", "slower path, as the self-check failed (no kernel)"),
        ("zh", "较慢的计算方式，原因：自检出错（no kernel）"),
    ],
)
def test_it_is_said_once_for_all_tasks(cli, llm, monkeypatch, language, said):
    def fail(*given):
        raise NotImplementedError("no kernel")

    monkeypatch.setattr(PrefixTreePath, "score", fail)
    tasks = making.choice_questions(Path(), 2), making.jsonl(Path("text.jsonl"), [{"text": "The cat sat."}])
    outcome = cli("run", llm, *tasks, "--lang", language)
    assert outcome.status == 0 and outcome.said.count(said) == 1


def test_it_is_not_said_of_the_fastest_path_or_of_one_that_was_asked_for(cli, llm):
    for options in (["--out", "shared"], ["--out", "plain", "--plain"]):
        outcome = cli("run", llm, making.choice_questions(Path(), 2), *options)
        assert outcome.status == 0 and "slower" not in outcome.said
