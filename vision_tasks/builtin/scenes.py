"""Questions about drawn scenes, whose answers hold by construction.

A maker fixes a question, and then draws one picture for each possible answer. So every wording has each answer
equally often, and a model that does not look stays at chance. Level 1 is very easy, and 3 has distractors.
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
    canvas, cells = Canvas(), max(1, int(0.48 / radius))
    slack = 0.5 / cells - radius
    for (shape, colour), cell in zip(things, random.sample(range(cells**2), len(things)), strict=True):
        x, y = ((place + 0.5) / cells + random.uniform(-slack, slack) * 0.8 for place in divmod(cell, cells))
        canvas.shape(shape, colour, x, y, radius)
    return canvas


def _one_thing(random: Random, level: int, shape: str, colour: str) -> Canvas:
    extra = zip(random.sample(_others(SHAPES, shape), 2), random.sample(_others(COLOURS, colour), 2), strict=True)
    return _scatter(random, [(shape, colour), *(extra if level == 3 else ())], 0.38 if level == 1 else 0.15)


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
        return _scatter(random, things + extra * (level == 3), 0.2 if level == 1 else 0.125)

    answers = _ONE_TO_SIX[: 3 if level == 1 else 6]
    return f"How many {shape}s are in the image?", f"图中有几个{_zh(shape)}？", answers, draw


def _spatial(random: Random, level: int) -> Question:
    shapes, colours = random.sample(SHAPES, 3), random.sample(COLOURS, 3)
    sides = random.choice([("left", "right"), ("above", "below")])

    def draw(side: str) -> Canvas:
        canvas, across, near = Canvas(), random.uniform(0.3, 0.7), 0.22 if side == sides[0] else 0.78
        places = [(near, across), (1 - near, across), (0.5, 0.14 if across > 0.5 else 0.86)]
        for shape, colour, place in list(zip(shapes, colours, places, strict=True))[:level]:
            x, y = place if sides[0] == "left" else place[::-1]
            canvas.shape(shape, colour, x, y, 0.12 if level == 3 else 0.18)
        return canvas

    first, second = (f"{colours[at]} {shapes[at]}" for at in (0, 1))
    relation = {"left": "to the left or to the right of", "above": "above or below"}[sides[0]]
    half = {"left": "on the left or on the right", "above": "at the top or at the bottom"}[sides[0]]
    english = f"Is the {first} {half} of the image?" if level == 1 else f"Is the {first} {relation} the {second}?"
    anchor = "图片" if level == 1 else _zh(colours[1], shapes[1])
    return english, f"{_zh(colours[0], shapes[0])}在{anchor}的{_zh(sides[0])}还是{_zh(sides[1])}？", sides, draw


def _chart(random: Random, level: int) -> Question:
    asked = random.choice(COLOURS)

    def draw(answer: str) -> Canvas:
        if level == 3:
            colours = [asked, *random.sample(_others(COLOURS, asked), 2)]
            values = [int(answer), *map(int, random.sample(_others(_ONE_TO_SIX, answer), 2))]
        else:
            colours = [answer, *random.sample(_others(COLOURS, answer), 2 * level - 1)]
            values = [6, random.randint(1, 2)] if level == 1 else [random.randint(1, 2), *random.sample(range(3, 7), 3)]
        canvas = Canvas()
        canvas.bars(random.sample(list(zip(colours, values, strict=True)), len(colours)), 6, labelled=level == 3)
        return canvas

    if level == 3:
        return f"What is the value of the {asked} bar?", f"{_zh(asked)}柱子的数值是多少？", _ONE_TO_SIX, draw
    english, chinese = ("tallest", "最高") if level == 1 else ("shortest", "最矮")
    return f"What color is the {english} bar?", f"{chinese}的柱子是什么颜色？", COLOURS, draw


def _absent_object(random: Random, level: int) -> Question:
    """At level 3 both the shape and the colour are always there, and the question is whether they go together."""
    shape, colour = random.choice(SHAPES), random.choice(COLOURS)

    def draw(answer: str) -> Canvas:
        shapes, colours = random.sample(_others(SHAPES, shape), 3), random.sample(_others(COLOURS, colour), 2)
        things = [(shape if answer == "yes" else shapes[0], colour), *zip(shapes[1:], colours, strict=True)]
        if level == 3 and answer == "no":
            things[1] = (shape, colours[0])
        return _scatter(random, things[: 1 if level == 1 else 3], 0.38 if level == 1 else 0.18)

    words = (colour, shape) if level == 3 else (shape,)
    return f"Is there a {' '.join(words)} in the image?", f"图中有{_zh(*words)}吗？", ("yes", "no"), draw


def _blank_picture(random: Random, level: int) -> Question:
    shape = random.choice(SHAPES)

    def draw(answer: str) -> Canvas:
        things = [(shape, random.choice(COLOURS))] * (answer == "yes")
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
        choices = [words[1] if language == "zh" and len(words) > 1 else words[0] for words in spellings]
        question = (english if language == "en" else chinese) + _SUFFIX[language]
        for gold in random.sample(range(len(answers)), len(answers)):
            yield Drawn(question, choices[gold], draw(answers[gold]).png(), choices, spellings)
