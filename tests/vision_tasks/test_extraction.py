"""Where a benchmark's replies are read with more care than its published rule takes."""

import pytest

from harness import figures, one, task


@pytest.mark.parametrize(
    ("answer", "reply", "right"),
    [
        ("0.5", "0.50", 1),
        ("0.33", "It is 0.333.", 1),
        ("0.001", "0.004", 0),
        ("4", "We have 4 * 3 = 12, so the answer is 12.", 0),
        ("Tampa", "The city is Tampa.", 1),
    ],
)
def test_mmmus_open_questions(answer, reply, right):
    assert one(task("mmmu").scorer, reply, answer)["acc"] == right


def test_a_right_sentence_is_right_on_every_built_in_count():
    counts = [one for one in task("builtin-scenes").samples() if "几个" in one.prompt]
    replies = [one.prompt.partition("？")[0].replace("几", one.answers[0]) + "。" for one in counts]
    in_words = [reply.translate(str.maketrans("123456", "一两三四五六")) for reply in replies]
    assert any("三角形" in reply for reply in replies)
    assert figures("one_of", counts * 2, replies + in_words) == {"acc": 1}
