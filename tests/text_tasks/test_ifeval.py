"""Each of IFEval's checks on a reply that follows it and one that does not, and the sums over them."""

import pytest

from text_tasks.ifeval.checks import CHECKS

from harness import figures, task

ENGLISH = "the weather is very good today and we are all going to the park"
CASES = {
    "keywords:existence": ({"keywords": ["cat", "DOG"]}, "Cats and a dog", "A cat"),
    "keywords:frequency": ({"keyword": " cat", "relation": "at least", "frequency": 2}, "Cat, cats", "A cat"),
    "keywords:forbidden_words": ({"forbidden_words": ["cat"]}, "Cats", "A Cat"),
    "keywords:letter_frequency": ({"letter": "#", "let_relation": "less than", "let_frequency": 2}, "#a", "#a #b"),
    "language:response_language": ({"language": "de"}, "Das Wetter ist heute sehr schön und warm.", ENGLISH),
    "length_constraints:number_words": ({"relation": "less than", "num_words": 3}, "Go - now!", "Don't go"),
    "length_constraints:number_sentences": (
        {"relation": "less than", "num_sentences": 2},
        "Dr. Who paid 3.50 for it.",
        "It rained. We left.",
    ),
    "length_constraints:number_paragraphs": ({"num_paragraphs": 2}, "***\na\n***\nb", "a\n***\n***\nb"),
    "length_constraints:nth_paragraph_first_word": (
        {"num_paragraphs": 2, "nth_paragraph": 2, "first_word": "then"},
        'First.\n\n"Then, more."',
        "First.\n\n\n\nThen more.",
    ),
    "detectable_content:number_placeholders": ({"num_placeholders": 2}, "[a] at [b]", "[a] at [b\n]"),
    "detectable_content:postscript": ({"postscript_marker": "P.P.S"}, "Bye.\np. p. s. More", "Bye.\nP.S. More"),
    "detectable_format:number_bullet_lists": ({"num_bullets": 2}, "* a\n---\n**b**", "* a\n* b\n- c"),
    "detectable_format:constrained_response": ({}, "Well. My answer is no.", "my answer is no."),
    "detectable_format:number_highlighted_sections": ({"num_highlights": 2}, "*a* and **b**", "*a* and * *"),
    "detectable_format:multiple_sections": (
        {"section_spliter": "Section", "num_sections": 2},
        "Section 1 a Section2 b",
        "Section 1 a SECTION 2 b",
    ),
    "detectable_format:json_format": ({}, '```JSON\n{"a": 1}\n```', 'Here: {"a": 1}'),
    "detectable_format:title": ({}, "<<Ode>> to joy", "<< >> to joy"),
    "combination:two_responses": ({}, "a\n******\nb", "a\n******\na"),
    "combination:repeat_prompt": ({"prompt_to_repeat": "Say hi. "}, " say HI. Hi", "Hi. Say hi."),
    "startend:end_checker": ({"end_phrase": "Any questions?"}, '"Done. any questions?"\n', "Any questions? Bye"),
    "startend:quotation": ({}, ' "a\nb" ', '"'),
    "change_case:capital_word_frequency": (
        {"capital_relation": "at least", "capital_frequency": 2},
        "I am OK",
        "Well-Known U.S. cities",
    ),
    "change_case:english_capital": ({}, ENGLISH.upper(), ENGLISH.title()),
    "change_case:english_lowercase": ({}, ENGLISH, "das wetter ist heute sehr schön und warm"),
    "punctuation:no_comma": ({}, "一，二", "one, two"),
}


def scores(*prompts):
    """Each prompt is a reply, then the kinds of instruction that it was given."""
    rows = []
    for key, (_, *kinds) in enumerate(prompts):
        arguments = [CASES[kind][0] | {"unused": None} for kind in kinds]
        rows.append({"key": key, "prompt": "Write.", "instruction_id_list": kinds, "kwargs": arguments})
    return figures(task("ifeval").scorer, list(task("ifeval").samples(rows)), [reply for reply, *_ in prompts])


@pytest.mark.parametrize("kind", CHECKS)
def test_a_check(kind):
    _, following, breaking = CASES[kind]
    verdicts = [scores((reply, kind))["prompt_level_strict_acc"] for reply in (following, breaking, " \n")]
    assert verdicts == [1, 0, 0]


def test_the_four_metrics_and_the_row_of_each_kind():
    found = scores(
        ('"Yes"', "startend:quotation", "punctuation:no_comma"),
        ('Sure, here:\n**"Yes"**', "startend:quotation", "punctuation:no_comma"),
        ("Yes", "startend:quotation", "punctuation:no_comma"),
        ("Yes", "punctuation:no_comma"),
    )
    assert (found["prompt_level_strict_acc"], found["inst_level_strict_acc"]) == (2 / 4, 4 / 7)
    assert (found["prompt_level_loose_acc"], found["inst_level_loose_acc"]) == (3 / 4, 6 / 7)
    assert (found["followed_quotation"], found["followed_no_comma"]) == (1 / 3, 3 / 4)


def test_a_line_that_is_left_out_may_not_leave_nothing():
    assert scores(("one, two", "punctuation:no_comma"))["prompt_level_loose_acc"] == 0


def test_the_language_of_a_doubtful_reply_is_always_the_same():
    assert len({CHECKS["language:response_language"]("Otec matka syn.", "cs") for _ in range(30)}) == 1
