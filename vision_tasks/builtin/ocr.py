"""Drawn words, digits and Chinese. Level 1 is short and large; level 3 is long, smaller, coloured and tilted."""

from collections.abc import Iterator
from random import Random

from vision_tasks.builtin.drawing import Canvas
from vision_tasks.builtin.items import Drawn

_ENGLISH = (
    "cat dog sun bus cup map box key pen hat egg car bed fox toy sky owl jam ice leg net van zoo tea",
    "apple house river table green music water bread tiger chair cloud paper horse light train lemon smile "
    "beach clock piano sugar night plant mouse",
    "elephant mountain keyboard umbrella hospital sandwich airplane notebook birthday calendar festival "
    "dinosaur football triangle vacation language champion exercise magazine tomorrow "
    "daughter painting library volcano",
)
CHINESE = (
    "人 大 山 水 火 木 日 月 天 口 手 心 牛 羊 马 车 门 田 云 雨 花 鱼 鸟 米",
    "中国 学校 朋友 电脑 苹果 医院 火车 老师 太阳 音乐 北京 咖啡 出口 超市 时间 足球 熊猫 银行 公园 春天 手机 大海 "
    "月亮 面包",
    "欢迎光临 禁止吸烟 小心地滑 生日快乐 安全出口 天气预报 人工智能 高速公路 图书馆 一路平安 节约用水 保护环境 "
    "新年快乐 注意安全 公共汽车 火车站 电影院 风和日丽 万事如意 好好学习 请勿打扰 今日特价 地铁入口 身体健康",
)
"""The font holds these characters and ASCII, and no others."""
SKILLS = ("words", "digits", "chinese")
_QUESTIONS = {
    "en": "What is written in the image?\nAnswer the question using a single word or phrase.",
    "zh": "图中写的是什么？\n请只输出图中的文字。",
}


def stream(skill: str, level: int, language: str, random: Random) -> Iterator[Drawn]:
    while True:
        for text in _texts(skill, level, random):
            yield Drawn(_QUESTIONS[language], text, _draw(text, level, random).png())


def _texts(skill: str, level: int, random: Random) -> list[str]:
    """One round of texts, with no repeat in it."""
    if skill == "digits":
        digits = 2 * level - 1
        numbers = range(10 ** (digits - 1), 10**digits)
        return [str(number) for number in random.sample(numbers, 9)]
    by_level = _ENGLISH if skill == "words" else CHINESE
    words = by_level[level - 1].split()
    return random.sample(words, len(words))


def _draw(text: str, level: int, random: Random) -> Canvas:
    spellings = [text.upper(), text.capitalize(), text]
    shown = text.upper() if level == 1 else random.choice(spellings)
    size = (0.5, 0.28, 0.17)[level - 1] * random.uniform(0.85, 1)
    y = random.uniform(0.4, 0.6)
    if level < 3:
        canvas = Canvas()
        canvas.text(shown, size, y=y)
        return canvas
    paper = (random.randint(215, 250), random.randint(215, 250), random.randint(215, 250))
    colour = random.choice(["red", "blue", "purple"])
    tilt = random.uniform(-12, 12)
    canvas = Canvas(paper)
    canvas.text(shown, size, y=y, colour=colour, tilt=tilt)
    return canvas
