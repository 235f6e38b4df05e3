"""The replies here are model-written, each to show one way of putting an answer."""

import itertools
import math
import re

import cn2an
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from vlmeval import Response, Sample, scorer
from vlmeval.scoring import judging
from vlmeval.scoring.extraction.letters import read_choice
from vlmeval.scoring.extraction.numbers import read_number
from vlmeval.scoring.extraction.phrases import read_mention
from vlmeval.scoring.extraction.text import transcript
from vlmeval.scoring.extraction.yes_no import read_yes_no
from vlmeval.scoring.registry import NAMED

from harness import one

ANIMALS = ("cat", "bird", "fish", "horse")
COLOURS = (("red", "红色", "红"), ("blue", "蓝色", "蓝"), ("dark red",))
DOG, CATS = "Is there a dog in the image?\nAnswer briefly.", "How many cats are there?"

READERS = {
    "animal": lambda reply: read_choice(reply, ANIMALS, "Which one neighs?\nA. cat\nB. bird\nC. fish\nD. horse"),
    "错误": lambda reply: read_choice(reply, ("甲说", "乙说", "丙说", "丁说"), "下列说法错误的是？"),
    "colour": lambda reply: read_mention(reply, COLOURS, "What colour is it?"),
    "dog": lambda reply: read_yes_no(reply, DOG),
    "狗": lambda reply: read_yes_no(reply, "图中有狗吗？\n请用一个词回答。"),
    "会不会": lambda reply: read_yes_no(reply, "企鹅会不会游泳？"),
    "安全": lambda reply: read_yes_no(reply, "这样做安全吗？"),
    "left": lambda reply: read_yes_no(reply, "Is the cat left of the dog?"),
    "cats": lambda reply: read_number(reply, CATS),
    "猫": lambda reply: read_number(reply, "图中有几只猫？"),
    "三角形": lambda reply: read_number(reply, "图中有几个三角形？"),
    "people": lambda reply: read_number(reply, "How many people are there?"),
    "sum": lambda reply: read_number(reply, "What is 7 + 5?"),
    "天": lambda reply: read_number(reply, "一周有几天？"),
    "value": lambda reply: read_number(reply, "What is the value in 2019?"),
}
# For each question and reading, replies parted by " | ".
CASES = {
    ("animal", "D"): """
        Answer: **D** | D. Paris | (D) | d | The answer is D. | horse | It is a horse. | Option D | 选D | D：马 | DDDD
        The answer is d. | D is the answer | I would choose D. | I think it's D. | My choice: D | 故选D。 | 应选择D项
        D选项正确 | 答案是：D | 答：D | {"answer": "D"} | \\boxed{\\text{D}} | The answer is probably D. | 这是D。
        Not A, B or C. D. | A and B are wrong, so D. | It is D, A is wrong | A、B、C都不对，D正确 | 不是A，是D。
        A. cat\nB. bird\nC. fish\nD. horse\nD | Which one neighs?\nD | Question: Which one neighs?\nAnswer: D
        Is it A? No. The answer is D. | If the answer is A, it purrs. So the answer is D. | D because it neighs
        Answer: A. Wait, A is wrong. Answer: D | D. horse\nA. cat is wrong\nB. bird is wrong | D<|im_end|>A
        It must be a horse. A cat purrs, and a bird sings. | A cat purrs. A bird sings. So it is the horse.
        D\n\nWhat purrs?\nA. cat\nB. dog\nAnswer: A | D Question: What purrs? Answer: A | D is my answer | D✅ | D吧
        Question: Which animal is the one that neighs?\nAnswer: D | Let me think.\nHint: it is big.\nThe answer is D.
        Answer: horse\nExplanation: (A) cat is small. | The answer is D - any other questions? | 有人选A，其实是D。
        A. No wait, it is D.
        A cat does not neigh. Option D is correct. | It is not a cat, it is a horse. | The best option is (D) horse
    """,
    ("animal", "B"): """
        答案是B。 | Ｂ | <think>maybe A</think>B | A bird. | B\nA cat would not fly. | The answer is (B) because
    """,
    ("animal", "A"): "A | A. cat | Answer: A | The answer is A because it purrs | A) cat | A cat. | a",
    ("animal", None): """
        A dog is running | I cannot tell | A or B | E | cat or bird | It is not a cat | <think>it could be A | A, B
        The answer is A or B. | The answer is A. The answer is B. | Vitamin C helps. | Point B lies on the line.
        The answer is not C. | 答案不是C | 不选C | I don't think the answer is C. | Maybe a horse | P(A) is small
        A. bird | B. bird\nC. fish\nD. horse | A. cat B. bi | 选项A，说的是猫。选项B，说的是 | The answer is a dog.
        A\nB\nC\nD | A: C | A: It is the horse. | Answer: A\nActually, the correct answer is C.
        (A) cat (C) fish (D) horse | The rate is k[A]
        Question: Which one purrs?\nAnswer: A | Is it C? | C is incorrect. | The answer is A. No, A is wrong.
    """,
    ("错误", "C"): "答案：C。解析：C项错误。 | A正确，B正确，错误的是C。 | C是错误的",
    ("colour", "0"): "Red. | It is red, not blue. | 红色的 | 是红的 | 深红色 | Not blue but red | 不是蓝色，而是红色",
    ("colour", "2"): "It is dark red.",
    (
        "colour",
        None,
    ): """
        bored | 西红柿 | 粉红色 | red and blue
        It isn't red. | Red is not the colour. | Is it red or blue? | 不是红色的
    """,
    ("dog", "yes"): """
        Yes. | 是的 | 是 | 有。 | Yes, but no cat | The answer is yes | There is a dog in the image. | True | yesyesyes
        Yes there is | Based on the image, yes. | There are two dogs. | I can see a black dog on the grass. | Sure! Yes.
        The image shows a dog. | Is there a dog in the image? Yes. | Yes.\nQuestion: Is there a cat?\nAnswer: No
        No cat is visible, but there is a dog. | Answer: Yes there is. | Yes.\nIs there a cat?\nAnswer: No
        Yes. Is there a cat? No. | There is no cat, but there is a dog.
    """,
    ("dog", "no"): """
        No, there is no dog | 不是 | 没有 | 否 | NO! | **No** | There isn't a dog. | There is no dog in the image.
        Answer: No | I don't see any dogs. | No dog is visible. | The image does not contain a dog.
        There are zero dogs.
    """,
    ("dog", None): """
        Snow on a road | I do not know | eyes | yes or no | Yes/No | There is a cat on a sofa. | 不知道 | No idea | Dog.
        There is a dog with no collar | Is there a dog? | 有一只猫 | Not sure | There is a hot dog.
        There is a dog bed.
        There is no black dog. | There might be a dog. | I cannot tell whether there is a dog. | The answer is not yes.
        No image was provided. | Yes\nNo | There is a dog painting on the wall. | Yes, there is no dog.
        There is a dog. There is no dog. | The sign says no. | A cat with no collar.
    """,
    (
        "狗",
        "yes",
    ): """
        图片里有一只狗。 | 有狗 | 图中有一只小狗在跑。 | 有的。 | 是的图中有狗 | 有一只可爱的狗。 | 好的，有。 | 确实有
    """,
    (
        "狗",
        "no",
    ): "图中没有狗。 | 没有狗 | 根据图片，没有。 | 图中有猫，没有狗。 | 我没有看到狗。 | 当然可以！图中没有狗。",
    (
        "狗",
        None,
    ): "图中有热狗。 | 图中有狗粮。 | 图中可能有狗。 | 狗 | 对不起，我看不到图片。 | 有没有狗 | 图中有狗吗？",
    ("会不会", "yes"): "会 | 会的。 | 当然会！ | 企鹅会游泳。",
    ("会不会", "no"): "不会。 | 企鹅不会游泳。",
    ("安全", "no"): "不安全。 | 不太安全，请小心。",
    ("left", None): "The dog is left of the cat.",
    ("cats", "3"): """
        3 | Three. | There are three. | 3 cats and 2 dogs | There are 2 dogs and three black cats.
        3, 3, 3, 3, 3, 3, 3, 3
        There are 3 cats. They look so cute with their 2 toys. | There are 3 cats, so the 2 dogs are outnumbered.
        The number of cats is 3, and there are 2 dogs. | 3\nHow many dogs are there?\nAnswer: 2
        There are 2 cats on the left and 1 on the right. That makes 3.
        Not 2, but 3. | 1 + 2 = 3 | One is on the bed and two are not, so there are 3.
        The answer is 3, 2 of them black.
        There are 3 cats:\n1. a black one\n2. a white one | 3. How many dogs are there? 5. | In 2019 there were 3 cats.
    """,
    ("cats", "1"): "One. | There is one cat. | Just one cat | 1",
    ("cats", "0"): "There are no cats, only 2 dogs. | None. | There are no cats in the image. | zero",
    ("cats", "21"): "twenty-one | There are twenty one cats.",
    ("cats", "105"): "one hundred and five",
    ("cats", None): """
        2 or 3 | 2-3 cats | No one knows. | The one on the left. | More than 3 | Maybe 3 | It is not 3.
        The 3rd picture
        There are 2 black cats and 1 white cat.
        one two three | There are no dogs. | Are there 3 cats? | 1. a black one\n2. a white one
    """,
    ("猫", "2"): """
        两只 | 2只。 | 这是一张图片，图中有两只猫。 | 有三只狗和两只猫。 | 一共有两只。 | 二 | 第一只是黑的，一共两只猫
    """,
    ("猫", "1"): "一只 | 就一只 | 图中是一只猫。 | 1只 | 图中有一只猫在睡觉。 | 只有一只。 | 一",
    ("猫", "0"): "没有。 | 图中没有猫，只有两只狗。 | 零",
    ("猫", "3"): "图中一共有三只猫，两只黑猫，一只白猫。 | 1. 有三只猫。",
    ("猫", "25"): "二十五只 | 有二十五只小猫",
    (
        "猫",
        None,
    ): "这是一张猫的照片。 | 图中有一个人在跑步。 | 三四只 | 两三只 | 一些猫 | 千万不要 | 猫十分可爱 | 两只或三只",
    ("三角形", "3"): "图中有三个三角形。 | 三角形有三个。 | 3个三角形和2个五角星",
    ("people", "1"): "There is one person. | One man. | Only one. | It's one. | There is one person and 2 dogs.",
    ("sum", "12"): "7 plus 5 is 12. | The sum of 7 and 5 is 12. | 7 + 5 = 12.\nCheck: 12 - 5 = 7. | 7加5等于12。",
    ("天", "7"): "一周有七天。 | 一个星期有七天。 | 每周7天 | 七天，一共168小时。",
    ("value", "0.005"): "5e-3",
    ("value", "-5"): "零下5度 | –5",
    ("value", "1200"): "$1,200. | 1200.00 | In 2019 it was 1,200 | 一千二百",
    ("value", "-5.1"): "-5.1 | −5.10 | 负五点一",
    ("value", "42%"): "42 % | 百分之四十二 | 42\\%",
    ("value", "0.5"): "0.50 | .5 | 1/2 | $\\frac{1}{2}$",
    ("value", "30000"): "3万 | 三万",
    ("value", None): "10² | x^2 | H2O | none | 1/0 | 5π | 5x | 5 × 10³",
}


def cases():
    for (question, answer), replies in CASES.items():
        for line in replies.strip().split("\n        "):
            yield from ((question, reply, answer) for reply in line.split(" | "))


@pytest.mark.parametrize(("question", "reply", "answer"), list(cases()))
def test_readings(question, reply, answer):
    assert READERS[question](Response(text=reply).reply).answer == answer


def test_a_mention_deep_in_the_working_is_no_answer():
    working = "".join(f"Step {step} comes next, and takes a while. " for step in range(9))
    assert READERS["animal"](f"{working}Consider a horse, which").answer is None
    assert READERS["animal"](f"{working}It is D.").answer == "D"


GREETINGS = ["", "Hello! ", "Sure, ", "好的，", "你好！\n\n", "Sure, I can help you with that.\n"]
MARKUP = ["{}", "**{}**", "*{}*", "`{}`", "<b>{}</b>", "__{}__", "```\n{}\n```", "  {}\r\n"]
RAMBLES = [
    "",
    "\nI hope this helps! Let me know if you have any other questions.",
    "\n希望这个回答对你有帮助，如果还有问题，欢迎继续提问。",
    "\n\nQuestion: Is it 7 or 8?\nAnswer: no, the answer is B, 7.",
    "\n问题：图中有几只鸟？\n答案：是的，九只，选B。",
    "\n" + "and so on " * 9,
    "</s>No. The answer is 7.",
]
PLAIN_CASES = [case for case in cases() if "<think>" not in case[1]]


@settings(max_examples=1500)
@given(st.sampled_from(PLAIN_CASES), st.sampled_from(GREETINGS), st.sampled_from(MARKUP), st.sampled_from(RAMBLES))
def test_a_greeting_markup_or_ramble_changes_no_reading(case, greeting, markup, ramble):
    question, reply, answer = case
    assert READERS[question](greeting + markup.format(reply) + ramble).answer == answer


DENIALS = """
    It is not {}. | The answer is not {}. | Not {}. | {} is wrong. | {} is not the answer. | It can't be {}.
    Answer: {}. No, {} is incorrect. | 不是{}。 | 答案不是{}。 | 并非{}。 | {}不对。 | {}是错误的。 | 不可能是{}。
"""
ANSWERS = {
    "animal": ["A", "B", "(C)", "D", "horse"],
    "colour": ["red", "蓝色"],
    "cats": ["3", "twelve"],
    "猫": ["两只"],
}


@pytest.mark.parametrize("denial", re.split(r" \| |\n +", DENIALS.strip()))
def test_a_denied_answer_is_never_given(denial):
    for question, answers in ANSWERS.items():
        for answer, markup in itertools.product(answers, MARKUP[:5]):
            reply = denial.replace("{}", markup.format(answer))
            assert READERS[question](reply).answer is None, reply
            assert one("match", reply, answer.strip("()")) == {"match": 0}, reply


@given(st.integers(0, 99_999), st.sampled_from(["{}", "图中有{}只猫。", "一共{}只", "答案是{}。"]))
def test_chinese_numerals(number, sentence):
    assert READERS["猫"](sentence.format(cn2an.an2cn(number))).answer == str(number)


@pytest.mark.parametrize(
    ("question", "reply", "said", "step"),
    [
        ("animal", "Sure!  **Ｄ**. It neighs.", "Ｄ", "opening"),
        ("animal", "Cats purr…\n\n\nAnswer: \\( D \\)", "D", "labelled"),
        ("animal", "The answer is (D) horse.", "D) horse", "declared"),
        ("猫", "嗯，图中有 **两只** 猫。", "两只", "restated"),
        ("dog", "It is a park, and there is no dog.", "there is no dog", "restated"),
        ("colour", "The wall is *blue* today", "blue", "mentioned"),
    ],
)
def test_a_reading_says_where_and_why(question, reply, said, step):
    reading = READERS[question](reply)
    assert (reply[slice(*reading.span)], reading.step) == (said, step)


@pytest.mark.parametrize(
    ("metric", "answer", "right", "wrong"),
    [
        ("contains", "centre", 'The word is "Centre".', "epicentres"),
        ("contains", "no", "No.", "I do not know"),
        ("contains", "45", "45% | 45.0 | forty-five | A-45", "145 | 45.5 | -45 | 45²"),
        ("contains", "-5", "It is −5.", "5"),
        ("contains", "1000", "1,000 seats | 一千", "10,000"),
        ("contains", "007", "Agent 007", "7"),
        ("contains", "1", "一个 | There is one.", "这是一张有3只猫的图。 | the one with 3"),
        ("contains", "三", "三个人 | 3", "十三个人 | 三角形 | 第三"),
        ("contains", "出口", "图中写着出口。 | 安全出口", "入口"),
        ("contains", "猫", "小猫 | 一只黑猫 | 猫咪 | 猫们", "熊猫 | 猫头鹰 | 不是猫"),
        ("contains", "车", "一辆车 | 汽车", "车站 | 风车"),
        ("contains", "H2O", "It is H2O.", "H2O2"),
        ("keywords", "油", "少吃油炸食品", "少吃糖"),
        ("vqa_accuracy", "9/11", "9-11", "18/22"),
        ("contains", "有", "有。 | 有的", "图中没有人 | 所有 | 有一只猫"),
        ("contains", "北京", "在北京市", "北京大学"),
        ("contains", "25℃", "25 °C", "125℃"),
        ("contains", "café", "cafe\u0301", "cafes"),
        ("keywords", "运动", "多做体育运动 | 不要运动", "运气"),
        ("exact_match", "102", "１０２", "10²"),
        ("vqa_accuracy", "-5", "-5.", "5"),
        ("vqa_accuracy", "-5 degrees", "-5 Degrees", "5 degrees"),
        ("match", "有", "是 | 有的 | Yes.", "没有 | 猫"),
        ("match", "3", "三个 | There are 3. | 3.0", "13 | 2 or 3 | 三角形"),
        ("match", "C", "The answer is C. | 选C | Vitamin C", "A | C is wrong | The answer is A, C is close"),
        ("match", "A", "A.", "A cat"),
        ("match", "白色", "白的 | 墙是白色的。 | 答案是白色", "不是白色 | 白色或灰色 | 白色很常见。答案是灰色。"),
        (
            "match",
            "cat",
            "Two cats. | The answer is a cat.",
            "Dog. The cat is gone. | cat, dog, hen | cattle | a dog or a cat | Is it a cat?",
        ),
        ("match", "No entry", "It says no entry.", "No."),
        ("match", "5 kg", "About 5kg.", "5 m"),
    ],
)
def test_marks(metric, answer, right, wrong):
    marks = {reply: one(metric, reply, answer)[metric] for reply in f"{right} | {wrong}".split(" | ")}
    assert marks == dict.fromkeys(right.split(" | "), 1) | dict.fromkeys(wrong.split(" | "), 0)


def test_match_reads_the_options_that_a_question_lists():
    question = "哪个是水果？\nA. 白菜 B. 苹果 C. 香蕉"
    assert (
        one("match", "是苹果。", "B", prompt=question) == one("match", "选B和C", "BC", prompt=question) == {"match": 1}
    )
    assert one("match", "B", "BC", prompt=question) == {"match": 0}


def test_match_takes_rivals_from_the_question():
    def right(question, answer, *replies):
        return [reply for reply in replies if one("match", reply, answer, prompt=question)["match"]]

    assert right(
        "Which is bigger, the sun or the moon?",
        "sun",
        "The sun is bigger than the moon.",
        "The moon, I think, and the sun is far.",
        "The moon is bigger than the sun.",
    ) == ["The sun is bigger than the moon."]
    assert right("猫和狗哪个大？", "狗", "狗比猫大。", "猫比狗大。", "猫和狗哪个大") == ["狗比猫大。"]
    assert right("Which is a fruit?\nA. Carrot\nB. Apple", "Apple", "B", "A. Carrot\nB. Apple") == ["B"]


def test_a_text_that_is_read_out_is_taken_as_it_is():
    found = [
        one("verbatim", *pair)["contains"] for pair in [("NO SMOKING", "smoking"), ("7", "seven"), ("禁止停车", "停车")]
    ]
    assert found == [1, 0, 1]


def test_a_transcript_is_the_one_thing_that_a_reply_quotes():
    replies = ['The word is "EXIT".', "图中写着“出口”。", '"EXIT"', 'He said "hi" twice', 'It says "A" or "B".']
    assert list(map(transcript, replies)) == ["EXIT", "出口", "EXIT", *replies[3:]]


def test_verdicts():
    grades = [
        "7",
        "Rating: [[8]]",
        "Score: 9/10",
        "10.",
        "I rate it 3",
        "1 (worst) to 10 (best)",
        "11",
        "There are 3 errors",
        "1. First",
    ]
    assert list(map(judging.read_grade, grades)) == [7, 8, 9, 10, 3, None, None, None, None]
    said = [
        "A",
        "Reply B is better.",
        "[[B]]",
        "Tie.",
        "A good reply is rare",
        "A or B",
        "A: fine\nB: fine",
        "The answer is B.",
    ]
    assert list(map(judging.read_preference, said)) == ["A", "B", "B", "tie", None, None, None, "B"]


FRAGMENTS = st.sampled_from(
    [
        "A",
        "yes",
        "no",
        "<think>",
        "</think>",
        " ",
        "\n",
        "1e999",
        "nan",
        "%",
        "-",
        ".",
        "[",
        "]",
        "是",
        "²",
        "٣",
        "twenty fİve",
        "(",
        "\\",
    ]
)
REPLIES = st.one_of(st.text(), st.lists(FRAGMENTS).map("".join))


@given(REPLIES, REPLIES, st.lists(st.text(max_size=5), min_size=2, max_size=2))
def test_no_reply_crashes_a_scorer(reply, question, options):
    sample = Sample("0", question, ("yes", "5", options[0] + "x"), ("yes", "no"), 0, extra={"options": options})
    for name in NAMED.keys() - {
        "acc",
        "acc_norm",
        "acc_per_token",
        "last_word",
        "perplexity",
        "loss",
        "text_loss",
        "label_loss",
        "preference",
        "retrieval",
        "json",
        "tool_calls",
    }:
        counts = scorer(name).score(sample, Response(text=reply, review=Response(text=reply))).counts
        assert all(math.isfinite(value) and value >= 0 for value in counts.values()), name
    assert judging.read_preference(reply) in ("A", "B", "tie", None)
