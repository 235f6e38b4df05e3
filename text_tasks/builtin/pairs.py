"""Minimal pairs: two texts that differ in one detail, which decides between the same two endings.

Each ending is right once, so a model that ignores the detail scores exactly 50%. The word lists are model-written.
"""

from collections.abc import Iterator
from random import Random
from typing import Any

Pair = tuple[tuple[str, str], tuple[str, str]]
"""Two texts, and the right ending of each."""


def _lists(english: str, chinese: str) -> dict[str, list[str]]:
    return {"en": english.split(), "zh": chinese.split()}


_NAMES = _lists("Tom Anna Ben Lucy Sam Emma Jack Mary", "小明 小芳 小刚 小丽 小强 小美 小军 小玲")
_COLOURS = _lists("red blue green yellow black white", "红色 蓝色 绿色 黄色 黑色 白色")
_THINGS = _lists("ball hat bag cup bike kite", "球 帽子 书包 杯子 自行车 风筝")
_KINDS = {
    "en": {
        "bird": "sparrow parrot pigeon robin crow swan",
        "fish": "salmon trout shark carp tuna cod",
        "fruit": "banana peach grape pear mango cherry",
        "flower": "rose tulip lily daisy daffodil violet",
        "tree": "pine maple willow birch cedar beech",
        "tool": "hammer screwdriver wrench drill chisel shovel",
    },
    "zh": {
        "鸟": "麻雀 鹦鹉 鸽子 燕子 乌鸦 天鹅",
        "蔬菜": "萝卜 土豆 茄子 黄瓜 莴笋 洋葱",
        "水果": "香蕉 桃子 葡萄 梨 西瓜 樱桃",
        "花": "玫瑰 郁金香 百合 牡丹 茉莉 月季",
        "乐器": "钢琴 二胡 吉他 笛子 琵琶 小提琴",
        "工具": "锤子 螺丝刀 扳手 电钻 钳子 铲子",
    },
}
_MEASURED = {
    "本": "书 字典 杂志",
    "辆": "汽车 自行车 卡车",
    "杯": "茶 咖啡 牛奶",
    "件": "衬衫 毛衣 外套",
    "棵": "树 白菜 松树",
}
_SERIES = {
    "en": "Monday Tuesday Wednesday Thursday Friday Saturday Sunday",
    "zh": "星期一 星期二 星期三 星期四 星期五 星期六 星期日",
}
_OPPOSITES = _lists(
    "taller/shorter older/younger faster/slower heavier/lighter richer/poorer", "高/矮 大/小 快/慢 重/轻 胖/瘦"
)


def _recall(random: Random, level: int, language: str) -> Pair:
    """Both colours are in both texts from level 2, so copying any colour word is not enough."""
    names = random.sample(_NAMES[language], level)
    colours = random.sample(_COLOURS[language], max(level, 2))
    thing = random.choice(_THINGS[language])
    order = random.sample(range(level), level)
    fact = {"en": "{} has a {} {}. ", "zh": "{}有一个{}的{}。"}[language]
    ask = {"en": "So {}'s {} is", "zh": "所以{}的{}的颜色是"}[language]
    if thing in ("帽子", "自行车"):  # Their measure word is not 个.
        fact = fact.replace("一个", "")

    def text(owned: list[str]) -> str:
        facts = "".join(fact.format(names[at], owned[at], thing) for at in order)
        return facts + ask.format(names[0], thing)

    swapped = [colours[1], colours[0], *colours[2:]]
    return (text(colours), text(swapped)), (colours[0], colours[1])


def _grammar(random: Random, level: int, language: str) -> Pair:
    """English verb agreement and Chinese measure words, over more words at each level."""
    if language == "zh":
        first, second = random.sample(list(_MEASURED), 2)
        name = random.choice(_NAMES["zh"])
        between = ("", "很好的", "大家都非常喜欢的")[level - 1]
        nouns = (random.choice(_MEASURED[first].split()), random.choice(_MEASURED[second].split()))
        return (f"{name}买了一{first}{between}", f"{name}买了一{second}{between}"), nouns
    noun, other = random.sample(["dog", "girl", "teacher", "farmer", "doctor", "bird", "student", "driver"], 2)
    between = ("", " in the garden", " next to the {}")[level - 1]
    texts = (f"The {noun}{between.format(other + 's')}", f"The {noun}s{between.format(other)}")
    return texts, random.choice([("is", "are"), ("was", "were"), ("has been", "have been")])


def _knowledge(random: Random, level: int, language: str) -> Pair:
    kinds = random.sample(list(_KINDS[language]), 2)
    first, second = (random.choice(_KINDS[language][kind].split()) for kind in kinds)
    template = {
        "en": (
            "The {0} is a kind of",
            "Yesterday I saw a {0} and a car. The first of these is a kind of",
            "I saw a {0} and a {1}. The first of these is a kind of",
        ),
        "zh": ("{0}是一种", "昨天我看到了{0}和汽车。前者是一种", "我看到了{0}和{1}。前者是一种"),
    }[language][level - 1]
    return (template.format(first, second), template.format(second, first)), (kinds[0], kinds[1])


def _sequence(random: Random, level: int, language: str) -> Pair:
    """Three terms, and the fourth to find: small numbers, then weekdays, then larger numbers in steps."""
    series = [str(number) for number in range(100)]
    step = 1
    if level == 1:
        possible_starts = range(1, 7)
    elif level == 2:
        series = _SERIES[language].split()
        possible_starts = range(4)
    else:
        step = random.choice([2, 3, 5, 10])
        possible_starts = range(10, 60)
    first, second = random.sample(possible_starts, 2)
    mark = {"en": ", ", "zh": "、"}[language]

    def text(start: int) -> str:
        return "".join(series[start + step * at] + mark for at in range(3)).rstrip()

    return (text(first), text(second)), (series[first + 3 * step], series[second + 3 * step])


def _arithmetic(random: Random, level: int, language: str) -> Pair:
    low, high = ((1, 5), (3, 10), (11, 45))[level - 1]
    base = random.randrange(low, high)
    first, second = random.sample(range(low, high), 2)
    template = {"en": "{} plus {} equals", "zh": "{}加{}等于"}[language]
    return (template.format(base, first), template.format(base, second)), (str(base + first), str(base + second))


def _comparison(random: Random, level: int, language: str) -> Pair:
    """Level 1 repeats what was said, level 2 asks for its opposite, and level 3 goes by way of a third person."""
    a, b, c = random.sample(_NAMES[language], 3)
    more, less = random.choice(_OPPOSITES[language]).split("/")
    fact = {"en": "{} is {} than {}. ", "zh": "{0}比{2}{1}。"}[language]
    ask = {"en": "So of {} and {}, the {} one is", "zh": "所以{}和{}之中，更{}的是"}[language]
    asked = less if level == 2 else more

    def text(first: str, last: str) -> str:
        steps = [(first, c), (c, last)] if level == 3 else [(first, last)]
        facts = "".join(fact.format(greater, more, lesser) for greater, lesser in steps)
        return facts + ask.format(a, b, asked)

    endings = (b, a) if level == 2 else (a, b)
    return (text(a, b), text(b, a)), endings


SKILLS = {
    "recall": _recall,
    "grammar": _grammar,
    "knowledge": _knowledge,
    "sequence": _sequence,
    "arithmetic": _arithmetic,
    "comparison": _comparison,
}
# Level and language change together, so that even a short set has some of each.
_GRADES = ((1, "en"), (2, "zh"), (3, "en"), (1, "zh"), (2, "en"), (3, "zh"))


def rows(count: int, seed: int) -> Iterator[dict[str, Any]]:
    """An odd count is rounded up, to keep the last pair whole."""
    random = Random(seed)
    seen: set[str] = set()
    cells = [(skill, level, language) for level, language in _GRADES for skill in SKILLS]
    for index in range((count + 1) // 2):
        skill, level, language = cells[index % len(cells)]
        for _ in range(20):  # Some cells have few pairs. A repeat joins its twin's cluster, and so adds no certainty.
            texts, endings = SKILLS[skill](random, level, language)
            pair = " | ".join(sorted(texts))
            if pair not in seen:
                break
        seen.add(pair)
        for gold, text in enumerate(texts):
            yield {
                "id": f"{index}{'ab'[gold]}",
                "text": text,
                "choices": endings,
                "gold": gold,
                "pair": pair,
                "skill": skill,
                "level": str(level),
                "language": language,
            }
