"""Where a benchmark's replies are read with more care than its published rule takes."""

import pytest

from text_tasks import gsm8k, humaneval
from vlmeval import Response, Sample

from harness import figures, one, task


@pytest.mark.parametrize(
    ("reply", "flexible", "careful"),
    [
        ("She makes $18.00 a day.", 0, 1),
        ("She sells 16 - 3 - 4 = 9 eggs.\nShe makes 9 * 2 = $<<9*2=18>>18 a day.\n#### 18", 1, 1),
        ("She sells 16 - 7 = 9 eggs. She makes 9 * $2 = $18 in 1 day.", 0, 1),
        ("The answer is 18. That is 2 more than 16.", 0, 1),
        ("The answer is 9, and not 18.", 1, 0),
        (Response(text="First 20 - 2 = 18 eggs. Then she", cut_off=True), 1, 0),
    ],
)
def test_gsm8k(reply, flexible, careful):
    found = one(task("gsm8k").scorer, reply, "9 * 2 = 18\n#### 18", prompt="Question: What does she make?\nAnswer:")
    assert (found[gsm8k.FLEXIBLE], found["match"]) == (flexible, careful)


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


@pytest.mark.parametrize(
    ("reply", "result"),
    [
        ("Here it is:\n\nimport math\n\ndef f(x):\n    y = x\n\n    return math.floor(y)\n\nIt rounds down.", 2),
        ("    return 7\n", 7),
        ("    return 7\nThat is all.", None),  # As in lm-eval.
    ],
)
def test_humaneval_finds_a_function_between_sentences(reply, result):
    sample = Sample("0", 'def f(x):\n    """Round."""\n', extra={"tests": "check(f)"})
    results = []
    try:
        exec(humaneval.program(sample, reply), {"check": lambda f: results.append(f(2.5))})
    except SyntaxError:
        results.append(None)
    assert results == [result]
