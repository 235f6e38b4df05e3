"""Each text benchmark on rows written here: what the model is sent must be what lm-eval 0.4.13 sends."""

import math
import random

import pytest

import vlmeval

import making
from harness import ask, rank, scored, task, values

SEED = 1234  # lm-eval's, for drawing worked examples.
LETTERS = [" A", " B", " C", " D"]

# For each benchmark: a row, its context, its continuations, and which of them is right.
RANKED = {
    "piqa": (
        {"goal": "Dry a wet sock", "sol1": "Freeze it.", "sol2": "Hang it up.", "label": 1},
        "Question: Dry a wet sock\nAnswer:",
        [" Freeze it.", " Hang it up."],
        1,
    ),
    "social_iqa": (
        {
            "context": "Kim lost a key.",
            "question": "How does Kim feel?",
            "answerA": "proud",
            "answerB": "upset",
            "answerC": "sleepy",
            "label": "2",
        },
        "Q: Kim lost a key. How does Kim feel?\nA:",
        [" proud", " upset", " sleepy"],
        1,
    ),
    "arc_easy": (
        {"question": "What melts?", "choices": {"text": ["ice", "air"], "label": ["A", "B"]}, "answerKey": "A"},
        "Question: What melts?\nAnswer:",
        [" ice", " air"],
        0,
    ),
    "arc_challenge": (
        {"question": "What rusts?", "choices": {"text": ["wool", "iron"], "label": ["1", "2"]}, "answerKey": "2"},
        "Question: What rusts?\nAnswer:",
        [" wool", " iron"],
        1,
    ),
    "openbookqa": (
        {
            "question_stem": "Plants need",
            "choices": {"text": ["salt", "light"], "label": ["A", "B"]},
            "answerKey": " B",
        },
        "Plants need",
        [" salt", " light"],
        1,
    ),
    "hellaswag": (
        {
            "activity_label": "Baking",
            "ctx_a": "[header] How to bake [title] Mix it",
            "ctx_b": "then SHE",
            "endings": ["[step] waits.", "sings  loudly. "],
            "label": "0",
        },
        "Baking: How to bake. Mix it Then she",
        ["  waits.", " sings loudly."],
        0,
    ),
    "lambada_openai": (
        {"text": "Ada called the dog.\nAt last it ran to Ada"},
        "Ada called the dog.\nAt last it ran to",
        [" Ada"],
        0,
    ),
    # An exam's question is stripped, and its options are not.
    "ceval-valid_logic": (
        {"question": " 哪个最大？ ", "A": "一 ", "B": "二", "C": "四", "D": "三", "answer": "C"},
        "以下是中国关于逻辑学的单项选择题，请选出其中的正确答案。\n\n哪个最大？\nA. 一 \nB. 二\nC. 四\nD. 三\n答案：",
        LETTERS,
        2,
    ),
    "cmmlu_anatomy": (
        {"Question": " 人有几只手？ ", "A": "一 ", "B": "二", "C": "三", "D": "四", "Answer": "B"},
        "以下是关于解剖学的单项选择题，请直接给出正确答案的选项。\n\n人有几只手？\nA. 一 \nB. 二\nC. 三\nD. 四\n答案：",
        LETTERS,
        1,
    ),
    "mmlu_formal_logic": (
        {"question": " Not not p is ", "choices": ["q ", "r", "s", "p"], "answer": 3},
        "The following are multiple choice questions (with answers) about formal logic.\n\n"
        "Not not p is\nA. q \nB. r\nC. s\nD. p\nAnswer:",
        LETTERS,
        3,
    ),
    "sciq": (
        {"support": " Ice melts. ", "question": "What melts?", "correct_answer": "ice"}
        | {"distractor1": "air", "distractor2": "fire", "distractor3": "wood"},
        "Ice melts. \nQuestion: What melts?\nAnswer:",
        [" air", " fire", " wood", " ice"],
        3,
    ),
    "boolq": (
        {"passage": "Ice -- It is cold.", "question": "is ice cold", "label": 1},
        "Ice -- It is cold.\nQuestion: is ice cold?\nAnswer:",
        [" no", " yes"],
        1,
    ),
    "copa": (
        {
            "premise": "The ice melted. ",
            "question": "cause",
            "choice1": "It was hot.",
            "choice2": "I sang.",
            "label": 0,
        },
        "The ice melted because",
        ["  it was hot.", "  i sang."],
        0,
    ),
    "xcopa_zh": (
        {"premise": "下雨了。", "question": "effect", "choice1": "地干了。", "choice2": "地湿了。", "label": 1},
        "下雨了 所以",
        [" 地干了。", " 地湿了。"],
        1,
    ),
    "blimp_wh_island": (
        {"sentence_good": "Who ran?", "sentence_bad": "Who runned?", "linguistics_term": "island_effects"},
        "",
        [" Who ran?", " Who runned?"],
        0,
    ),
    "leaderboard_mmlu_pro": (
        {"question_id": 7, "question": "1 + 2?", "options": ["1 ", "2", "3"], "answer": "C", "category": "math"},
        "1 + 2?\nA. 1 \nB. 2\nC. 3\nAnswer:",
        LETTERS[:3],
        2,
    ),
}
WITHOUT_ACC_NORM = {"social_iqa", "lambada_openai", "mmlu_formal_logic", "boolq", "copa", "xcopa_zh"}
WITHOUT_ACC_NORM |= {"blimp_wh_island", "leaderboard_mmlu_pro"}


def run(model, name, rows, root, examples=(), **options):
    """The results entry and the lines of the samples file."""
    making.copy_of(root, task(name).sources[0], rows)
    if examples:
        making.copy_of(root, task(name).shots.sources[0], examples)
    results = vlmeval.evaluate(model, name, data_root=root, out="run", progress=False, **options)
    assert results.ok
    return results.tasks[name], making.read_jsonl(f"run/samples/{name}.jsonl")


@pytest.mark.parametrize("name", RANKED)
def test_the_context_and_continuations_are_lm_evals(name, llm, tmp_path):
    row, context, continuations, gold = RANKED[name]
    entry, [line] = run(llm, name, [row], tmp_path, chat=False, shots=0)
    assert line["prompt"] == context
    assert line["gold"] == gold
    # Continuations are not stored, but any other text would get another log-likelihood.
    [expected] = ask(llm, rank(context, *continuations))
    assert line["loglikelihoods"] == pytest.approx(expected.loglikelihoods, abs=1e-3)
    assert next(iter(entry["metrics"])) == "acc"
    assert ("acc_norm" in entry["metrics"]) == (name not in WITHOUT_ACC_NORM)


def test_lambada_takes_no_chat_template_and_its_perplexity_is_per_document(llm, tmp_path):
    rows = [{"text": "It was a cat"}, {"text": "We all went homewards"}]
    entry, lines = run(llm, "lambada_openai", rows, tmp_path)
    assert [line["prompt"] for line in lines] == ["It was a", "We all went"]
    first, second = ask(llm, rank("It was a", " cat"), rank("We all went", " homewards"))
    mean = (first.loglikelihoods[0] + second.loglikelihoods[0]) / 2
    assert values(entry)["perplexity"] == pytest.approx(math.exp(-mean), rel=1e-3)


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("the cats ' bowls", "the cats' bowls"),
        ("well @-@ fed 1 @,@ 200 @.@ 5", "well-fed 1,200.5"),
        ("a : b ; c . d ! e ? f , g .", "a: b; c. d! e? f, g ."),
        ("( a b ) [ c ] { d } \" e \" ' f '", "(a b) [c] {d} \"e\" 'f'"),
        ("= = = = a = = = b = = c = d", "==== a === b == c = d"),
        ("20 ° C", "20°C"),
        ("a  \n  b", "a \n b"),
        ("all N of N.", "all 1 of N."),
        ("the dog 's bowl", "the dog's bowl"),
        ("it ended . \n Then", "it ended.\nThen"),  # The full stop must be closed up before its space goes.
    ],
)
def test_wikitext_is_detokenised(page, text):
    [sample] = task("wikitext").samples([{"page": page}])
    assert sample.prompt == text


def test_wikitext_counts_words_and_bytes_before_detokenising(llm, tmp_path):
    pages = [" = Café = \n A well @-@ lit room . \n", "20 ° C"]
    words = 11 + 3  # The first page has 9, and its two empty ends count too.
    size = 36 + 7  # é and ° take two bytes each.
    entry, lines = run(llm, "wikitext", [{"page": page} for page in pages], tmp_path)
    assert [line["prompt"] for line in lines] == [" = Café =\nA well-lit room.\n", "20°C"]
    loss = -sum(line["loglikelihoods"][0] for line in lines)
    found = values(entry)
    assert found["word_perplexity"] == pytest.approx(math.exp(loss / words), rel=1e-4)
    assert found["byte_perplexity"] == pytest.approx(math.exp(loss / size), rel=1e-4)
    assert found["bits_per_byte"] == pytest.approx(loss / size / math.log(2), rel=1e-4)


@pytest.mark.parametrize(
    ("name", "column", "spare"),
    [
        ("arc_easy", "question", 0),
        ("openbookqa", "question_stem", 0),
        ("piqa", "goal", 1),
        ("social_iqa", "context", 1),
        ("boolq", "passage", 1),
    ],
)
def test_worked_examples_are_drawn_as_lm_eval_draws_them(name, column, spare, llm, tmp_path):
    """Some tasks draw one more than they show, which shifts the examples of every later item."""
    row, context, continuations, gold = RANKED[name]
    texts = [f"Example {number}" for number in range(20)]
    examples = [row | {column: text} for text in texts]
    _, lines = run(llm, name, [row, row], tmp_path, examples, shots=2, chat=False)
    generator = random.Random(SEED)
    expected = []
    for _ in range(2):
        drawn = generator.sample(texts, 2 + spare)[:2]
        shots = [context.replace(row[column], text) + continuations[gold] + "\n\n" for text in drawn]
        expected.append("".join(shots) + context)
    assert [line["prompt"] for line in lines] == expected


def test_winogrande_scores_the_rest_of_the_sentence_after_each_option(llm, tmp_path):
    row = {"sentence": "Ice met fire, and the _ melted. ", "option1": "fire", "option2": "ice", "answer": "2"}
    example = {"sentence": "A _ barks.", "option1": "dog", "option2": "cat", "answer": "1"}
    entry, [line] = run(llm, "winogrande", [row], tmp_path, [example] * 2, shots=1)
    contexts = [f"A dog barks.\n\nIce met fire, and the {option}" for option in ("fire", "ice")]
    expected = ask(llm, *(rank(context, " melted.") for context in contexts))
    assert line["loglikelihoods"] == pytest.approx([one.loglikelihoods[0] for one in expected], abs=1e-3)
    assert line["gold"] == 1 and "gold_bpb" not in entry["metrics"]


def test_the_penn_treebank_counts_a_newline_as_a_word(llm, tmp_path):
    making.copy_of(tmp_path, task("ptb").sources[0].alternative, [{"sentence": " it cost $ N "}] * 51)
    entry = vlmeval.evaluate(llm, "ptb", data_root=tmp_path, out="run").tasks["ptb"]
    lines = making.read_jsonl("run/samples/ptb.jsonl")
    assert [line["prompt"] for line in lines] == ["it cost $ N\n" * 50, "it cost $ N\n"]
    loss = -sum(line["loglikelihoods"][0] for line in lines)
    assert values(entry)["word_perplexity"] == pytest.approx(math.exp(loss / (51 * 5)), rel=1e-4)
    assert values(entry)["bits_per_byte"] == pytest.approx(loss / (51 * 12) / math.log(2), rel=1e-4)


def test_gsm8k_shows_five_worked_examples(llm, tmp_path):
    examples = [{"question": f"{n} + 1?", "answer": f"Add one.\n#### {n + 1}"} for n in range(9)]
    row = {"question": "2 + 2?", "answer": "#### 4"}
    _, [line] = run(llm, "gsm8k", [row], tmp_path, examples, chat=False, max_new_tokens=1)
    drawn = random.Random(SEED).sample(examples, 5)
    shots = "".join(f"Question: {shot['question']}\nAnswer: {shot['answer']}\n\n" for shot in drawn)
    assert line["prompt"] == shots + "Question: 2 + 2?\nAnswer:"
    assert task("gsm8k").max_new_tokens == 256
    assert task("gsm8k").stops == ("Question:", "</s>", "<|im_end|>")


@pytest.mark.parametrize(
    ("reply", "strict", "flexible"),
    [("#### 1200", 1, 1), ("From 3 it is $1,200.", 0, 1), ("#### 1,200\n#### 7", 1, 0), ("#### 12", 0, 0), ("", 0, 0)],
)
def test_gsm8k_has_a_strict_and_a_flexible_reading(reply, strict, flexible, tmp_path):
    making.copy_of(tmp_path, task("gsm8k").sources[0], [{"question": "Q", "answer": "3 * 400\n#### 1,200"}])
    found = values(scored("gsm8k", {0: reply}, tmp_path / "run", data_root=tmp_path, shots=0))
    assert (found["exact_match,strict-match"], found["exact_match,flexible-extract"]) == (strict, flexible)


def test_an_exam_in_letter_and_cloze_form(tmp_path, llm):
    row = {"question": " Q ", "A": "w", "B": "x", "C": "y", "D": "z", "answer": "C"}
    for source in (*task("ceval-valid_logic").sources, *task("ceval-valid_logic").shots.sources):
        making.copy_of(tmp_path, source, [row])
    results = vlmeval.evaluate(
        llm, ["ceval-valid", "ceval-valid-cloze"], data_root=tmp_path, shots=1, chat=False, out="run"
    )
    [letters], [cloze] = (making.read_jsonl(f"run/samples/{name}.jsonl") for name in results.tasks)
    listed = "Q\nA. w\nB. x\nC. y\nD. z\n答案："
    assert letters["prompt"] == f"以下是中国关于逻辑学的单项选择题，请选出其中的正确答案。\n\n{listed} C\n\n{listed}"
    assert cloze["prompt"].endswith("问题：Q\n答案： y\n\n问题：Q\n答案：") and cloze["choices"] == list("wxyz")
    assert (
        results.tasks["ceval-valid"]["status"] == "partial"
        and "humanities" in results.tasks["ceval-valid"]["categories"]["group"]
    )


def test_arc_labels_may_be_digits_and_hellaswag_is_cleaned():
    [arc] = task("arc_easy").samples(
        [{"question": "Q", "choices": {"text": ["x", "y"], "label": ["1", "2"]}, "answerKey": "2"}]
    )
    row = {
        "activity_label": "Home",
        "ctx_a": "[header] How [title] Do it",
        "ctx_b": "then HE",
        "endings": ["[step] a", "b"],
        "label": "1",
    }
    [swag] = task("hellaswag").samples([row])
    assert (arc.gold, swag.prompt, swag.choices) == (1, "Home: How. Do it Then he", (" a", "b"))
