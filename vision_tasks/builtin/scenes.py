"""Questions about drawn scenes, whose answers hold by construction.

A maker fixes a question, and then draws one picture for each possible answer. So every wording has each answer
equally often, and a model that does not look stays at chance. Level 1 is very easy, and 3 has distractors.

A seed's pictures depend on the order of the random draws, including those that a level does not use.
"""

from collections.abc import Callable, Iterator
from functools import partial
from random import Random

from vision_tasks.builtin.drawing import INKS, Canvas
from vision_tasks.builtin.items import Drawn

SHAPES = ("circle", "square", "triangle", "star")
COLOURS = tuple(INKS)
# Each answer in Chinese, and then other ways to say it in either language.
_WORDS = {
    "circle": ("圆形", "圆", "circles", "circular", "round"),
    "square": ("正方形", "方形", "方块", "squares"),
    "triangle": ("三角形", "三角", "triangles", "triangular"),
    "star": ("五角星", "星", "stars"),
    "red": ("红色", "红"),
    "green": ("绿色", "绿"),
    "blue": ("蓝色", "蓝"),
    "yellow": ("黄色", "黄"),
    "purple": ("紫色", "紫", "violet"),
    "black": ("黑色", "黑"),
    "left": ("左边", "左"),
    "right": ("右边", "右"),
    "above": ("上面", "上方", "上边", "top", "over"),
    "below": ("下面", "下方", "下边", "bottom", "under", "beneath"),
    "yes": ("是",),
    "no": ("否",),
}
_SUFFIX = {"en": "\nAnswer the question using a single word or phrase.", "zh": "\n请用一个词回答。"}
_ONE_TO_SIX = ("1", "2", "3", "4", "5", "6")

Question = tuple[str, str, tuple[str, ...], Callable[[str], Canvas]]
"""In English, in Chinese, its possible answers, and how to draw a picture that has a given answer."""


def _zh(*words: str) -> str:
    return "".join(_WORDS[word][0] for word in words)


def _others(values: tuple[str, ...], *taken: str) -> list[str]:
    return [value for value in values if value not in taken]


def _scatter(random: Random, things: list[tuple[str, str]], radius: float) -> Canvas:
    """Shapes in different cells of a grid, so that none hides another."""
    canvas = Canvas()
    per_side = max(1, int(0.48 / radius))
    slack = 0.5 / per_side - radius
    cells = random.sample(range(per_side**2), len(things))
    for (shape, colour), cell in zip(things, cells, strict=True):
        column, row = divmod(cell, per_side)
        x = (column + 0.5) / per_side + random.uniform(-slack, slack) * 0.8
        y = (row + 0.5) / per_side + random.uniform(-slack, slack) * 0.8
        canvas.shape(shape, colour, x, y, radius)
    return canvas


def _one_thing(random: Random, level: int, shape: str, colour: str) -> Canvas:
    """It is the only one of its shape, and the only one of its colour."""
    other_shapes = random.sample(_others(SHAPES, shape), 2)
    other_colours = random.sample(_others(COLOURS, colour), 2)
    things = [(shape, colour)]
    if level == 3:
        things += zip(other_shapes, other_colours, strict=True)
    return _scatter(random, things, 0.38 if level == 1 else 0.15)


def _object(random: Random, level: int) -> Question:
    colour = random.choice(COLOURS)
    draw = partial(_one_thing, random, level, colour=colour)
    return f"What shape is the {colour} object?", f"图中{_zh(colour)}的图形是什么形状？", SHAPES, draw


def _colour(random: Random, level: int) -> Question:
    shape = random.choice(SHAPES)
    draw = partial(_one_thing, random, level, shape)
    return f"What color is the {shape}?", f"图中的{_zh(shape)}是什么颜色？", COLOURS, draw


def _count(random: Random, level: int) -> Question:
    shape = random.choice(SHAPES)

    def draw(count: str) -> Canvas:
        things = [(shape, random.choice(COLOURS))] * int(count)
        extra = [(random.choice(_others(SHAPES, shape)), random.choice(COLOURS)) for _ in range(random.randint(1, 3))]
        if level == 3:
            things += extra
        return _scatter(random, things, 0.2 if level == 1 else 0.125)

    answers = _ONE_TO_SIX[:3] if level == 1 else _ONE_TO_SIX
    return f"How many {shape}s are in the image?", f"图中有几个{_zh(shape)}？", answers, draw


def _spatial(random: Random, level: int) -> Question:
    """A picture has as many shapes as its level: the one asked about, the one it is compared with, a distractor."""
    shapes = random.sample(SHAPES, 3)
    colours = random.sample(COLOURS, 3)
    sides = random.choice([("left", "right"), ("above", "below")])
    horizontal = sides[0] == "left"

    def draw(side: str) -> Canvas:
        # A place is measured along the direction that is asked about, and then across it.
        along = 0.22 if side == sides[0] else 0.78
        across = random.uniform(0.3, 0.7)
        far_edge = 0.14 if across > 0.5 else 0.86
        places = [(along, across), (1 - along, across), (0.5, far_edge)]
        canvas = Canvas()
        for at in range(level):
            x, y = places[at] if horizontal else places[at][::-1]
            canvas.shape(shapes[at], colours[at], x, y, 0.12 if level == 3 else 0.18)
        return canvas

    if level == 1:
        half = "on the left or on the right" if horizontal else "at the top or at the bottom"
        english = f"Is the {colours[0]} {shapes[0]} {half} of the image?"
        anchor = "图片"
    else:
        relation = "to the left or to the right of" if horizontal else "above or below"
        english = f"Is the {colours[0]} {shapes[0]} {relation} the {colours[1]} {shapes[1]}?"
        anchor = _zh(colours[1], shapes[1])
    chinese = f"{_zh(colours[0], shapes[0])}在{anchor}的{_zh(sides[0])}还是{_zh(sides[1])}？"
    return english, chinese, sides, draw


def _chart(random: Random, level: int) -> Question:
    """The tallest of two bars, the shortest of four, or the value written on one of three."""
    asked = random.choice(COLOURS)

    def draw(answer: str) -> Canvas:
        # The bar that decides the answer comes first, until the bars are shuffled.
        if level == 1:
            colours = [answer, *random.sample(_others(COLOURS, answer), 1)]
            values = [6, random.randint(1, 2)]
        elif level == 2:
            colours = [answer, *random.sample(_others(COLOURS, answer), 3)]
            values = [random.randint(1, 2), *random.sample(range(3, 7), 3)]
        else:
            colours = [asked, *random.sample(_others(COLOURS, asked), 2)]
            values = [int(answer), *map(int, random.sample(_others(_ONE_TO_SIX, answer), 2))]
        bars = list(zip(colours, values, strict=True))
        canvas = Canvas()
        canvas.bars(random.sample(bars, len(bars)), 6, labelled=level == 3)
        return canvas

    if level == 3:
        return f"What is the value of the {asked} bar?", f"{_zh(asked)}柱子的数值是多少？", _ONE_TO_SIX, draw
    english, chinese = ("tallest", "最高") if level == 1 else ("shortest", "最矮")
    return f"What color is the {english} bar?", f"{chinese}的柱子是什么颜色？", COLOURS, draw


def _absent_object(random: Random, level: int) -> Question:
    """At level 3 both the shape and the colour are always there, and the question is whether they go together."""
    shape = random.choice(SHAPES)
    colour = random.choice(COLOURS)

    def draw(answer: str) -> Canvas:
        shapes = random.sample(_others(SHAPES, shape), 3)
        colours = random.sample(_others(COLOURS, colour), 2)
        first_shape = shape if answer == "yes" else shapes[0]
        things = [(first_shape, colour), (shapes[1], colours[0]), (shapes[2], colours[1])]
        if level == 3 and answer == "no":
            things[1] = (shape, colours[0])
        if level == 1:
            return _scatter(random, things[:1], 0.38)
        return _scatter(random, things, 0.18)

    words = (colour, shape) if level == 3 else (shape,)
    return f"Is there a {' '.join(words)} in the image?", f"图中有{_zh(*words)}吗？", ("yes", "no"), draw


def _blank_picture(random: Random, level: int) -> Question:
    shape = random.choice(SHAPES)

    def draw(answer: str) -> Canvas:
        colour = random.choice(COLOURS)
        things = [(shape, colour)] if answer == "yes" else []
        return _scatter(random, things, (0.38, 0.2, 0.09)[level - 1])

    return f"Is there a {shape} in the image?", f"图中有{_zh(shape)}吗？", ("yes", "no"), draw


SKILLS = {
    "object": _object,
    "colour": _colour,
    "counting": _count,
    "spatial": _spatial,
    "chart": _chart,
    "absent object": _absent_object,
    "blank picture": _blank_picture,
}


def stream(skill: str, level: int, language: str, random: Random) -> Iterator[Drawn]:
    while True:
        english, chinese, answers, draw = SKILLS[skill](random, level)
        spellings = [[answer, *_WORDS.get(answer, ())] for answer in answers]
        if language == "en":
            question = english + _SUFFIX[language]
            choices = list(answers)
        else:
            question = chinese + _SUFFIX[language]
            choices = [_zh(answer) if answer in _WORDS else answer for answer in answers]  # Digits stay digits.
        for gold in random.sample(range(len(answers)), len(answers)):
            yield Drawn(question, choices[gold], draw(answers[gold]).png(), choices, spellings)
