"""Where a text benchmark extracts answers with more care than its published rule takes."""

import pytest

from text_tasks import gsm8k, humaneval
from vlmeval import Response, Sample

from harness import one, task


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
