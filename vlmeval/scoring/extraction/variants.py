"""Other ways to write the same short answer. The word lists are model-written."""

import functools
import re
import unicodedata
from datetime import datetime

from vlmeval.scoring.extraction.text import CJK, is_chinese, word_spans
from vlmeval.scoring.extraction.words import ENGLISH_NUMBERS

_COLOURS = """
    red, orange, yellow, green, blue, purple/violet, pink, brown, black, white, gray/grey, silver, gold/golden, beige
    红色, 橙色/橘色/橘黄色/橙黄色, 黄色, 绿色, 蓝色, 紫色, 粉色/粉红色, 棕色/褐色/咖啡色, 黑色, 白色, 灰色, 银色, 金色
"""
_THINGS = """
    雨伞/伞, 自行车/单车/脚踏车, 出租车/的士/计程车, 公交车/公共汽车/巴士/公交, 摩托车/摩托, 卡车/货车, 火车/列车
    土豆/马铃薯, 西红柿/番茄, 红薯/地瓜/番薯, 玉米/苞米, 菠萝/凤梨, 猕猴桃/奇异果, 披萨/比萨/比萨饼, 汉堡/汉堡包
    冰淇淋/冰激凌, 电脑/计算机, 电视/电视机, 手机/移动电话, 冰箱/电冰箱, 相机/照相机, 时钟/钟/钟表, 书/书本/书籍
    狗/小狗/狗狗/犬, 猫/小猫/猫咪, 鸟/小鸟/鸟儿, 兔子/兔, 鸭子/鸭, 猴子/猴, 老虎/虎, 老鼠/鼠, 大象/象, 熊猫/大熊猫
    桌子/桌, 鞋子/鞋, 刀/刀子, 勺子/勺/汤匙, 花/花朵, 树/树木, 月亮/月球, 海滩/沙滩, 大海/海/海洋, 厕所/卫生间/洗手间
    男人/男子/男性/男士/男/男的, 女人/女子/女性/女士/女/女的, 小孩/孩子/儿童/小朋友, 爸爸/父亲, 妈妈/母亲, 医生/大夫
    老师/教师, 左边/左侧/左面/左, 右边/右侧/右面/右, 晚上/夜晚/夜间, 春天/春季, 夏天/夏季, 秋天/秋季, 冬天/冬季
    圆形/圆, 三角形/三角, 长方形/矩形, 正面/正向/积极, 负面/负向/消极, 星期一/周一, 星期二/周二, 星期三/周三
    东方/东边/东面/东, 西方/西边/西面/西, 南方/南边/南面/南, 北方/北边/北面/北, 星期四/周四
    星期五/周五, 星期六/周六, 星期日/星期天/周日
    bicycle/bike, motorcycle/motorbike, airplane/aeroplane/plane, taxi/cab, truck/lorry, sofa/couch, television/tv
    refrigerator/fridge, cell phone/cellphone/mobile phone, doughnut/donut, hamburger/burger, child/kid, autumn/fall
    united states/united states of america/usa, united kingdom/uk, center/centre
    kg/kilogram/千克/公斤, g/gram/克, km/kilometer/kilometre/千米/公里, m/meter/metre/米, cm/centimeter/centimetre/厘米
    mm/millimeter/millimetre/毫米, ml/milliliter/millilitre/毫升, °c/degrees celsius/摄氏度/°/degree/度, 天/日
"""
_DATES = ("%B %d, %Y", "%b %d, %Y", "%d %B %Y", "%d %b %Y", "%Y-%m-%d", "%Y/%m/%d", "%Y年%m月%d日", "%Y年%m月%d号")
_MONTHS = ("%B %Y", "%b %Y", "%Y年%m月")
MONTH = r"(?:Jan|Febr)uary|March|April|May|June|July|August|(?:Septem|Octo|Novem|Decem)ber"
OTHER_THINGS = ("hot dog", "teddy bear", "sea horse", "sea lion", "guinea pig", "ice cream", "table tennis")
"""No kind of their last word, and so its rivals."""
_ALWAYS_PLURAL = ("glasses", "shorts", "woods", "arms", "goods", "news", "physics", "means")
_DYNASTY = re.compile("([东西南北]?[夏商周秦汉晋隋唐宋元明清])[朝代]?")
_GLOSS = r" ?\(([^()]{1,60})\)"
_GLOSSED = re.compile(rf"(?<=[{CJK}》]){_GLOSS}|(?= |\([{CJK}]){_GLOSS}$|^{_GLOSS}(?= \w)")
"""Not the brackets of `O(n)`, or of `iron (II) oxide`."""
_PIECE = re.compile(rf"(?:(?<!\w)-)?\d+(?:[-./:]\d+)*|[{CJK}]|[^\W\d_{CJK}]+|\S")
_OPTIONAL = r"""[-–·•,.'"“”《》的]|a|an|the"""
_GAP = rf"""(?:{_GLOSS})?(?:[–·•,.'"“”《》 的]|(?<![ ,])-|-(?!\d)|\b(?:an?|the) ){{0,4}}"""
"""What may stand between two words of an answer, or be left out."""


def _groups(listed: str) -> dict[str, list[str]]:
    groups = [group.split("/") for group in re.split(r", |\n +", listed.strip())]
    return {word: group for group in groups for word in group}


COLOURS = _groups(_COLOURS)
_SYNONYMS = COLOURS | _groups(_THINGS)


def as_colour(word: str) -> str | None:
    """Its entry in `COLOURS`: 黄, 黄的 and 黄色的 are 黄色."""
    word = word.casefold()
    word = re.sub("色?的?$", "", word) + "色" if is_chinese(word) else word
    return word if word in COLOURS else None


def synonyms(word: str) -> list[str]:
    """The word itself comes first."""
    key = as_colour(word) or word.casefold()
    return [word, *(_SYNONYMS.get(key) or _SYNONYMS.get(key.removesuffix("s")) or [])]


@functools.lru_cache(maxsize=4096)
def spellings(answer: str) -> tuple[str, ...]:
    """The answer without what only dresses it, and then its variants."""
    core = _GLOSSED.sub("", answer).strip(' "“”《》') or answer
    core = re.sub(r"^(?:[Tt]he|[Aa]n|a|A(?= [a-z])) |^(?:[Ii]n|[Oo]n) (?=[A-Z\d])|^一[个只辆张条把](?=.)", "", core)
    variants = synonyms(core) + dates(core)
    for gloss in (found[0].strip(" ()") for found in _GLOSSED.finditer(answer)):
        # A translation or an abbreviation names the same thing. The gloss of "Mercury (planet)" does not.
        if is_chinese(gloss) != is_chinese(core) or re.sub("[^A-Z]", "", gloss) == re.sub("[^A-Z]", "", core) != "":
            variants.append(gloss)
    if dynasty := _DYNASTY.fullmatch(core):
        variants += [f"{dynasty[1]}朝", f"{dynasty[1]}代"]
    variants += [colour[:-1] for colour in variants if colour in COLOURS and colour.endswith("色")]
    variants.append(re.sub(f"(?<=[{CJK}]{{2}})[省市县]$|(?<=.)色$", "", core))
    return tuple(dict.fromkeys(variants))


def dates(text: str) -> list[str]:
    """The ways to write it, if it is a full date, or a month and its year."""
    if len(text) > 24 or not re.search(r"\d{4}", text):
        return []
    for form in (*_DATES, *_MONTHS):
        try:
            date = datetime.strptime(re.sub(r"(?<=\d)(?:st|nd|rd|th)\b|,", "", text), form.replace(",", ""))
        except ValueError:
            continue
        month = f"{date:%B}"
        # Not by strftime, which pads with zeros, and on Windows may not take Chinese.
        fields = {"Y": date.year, "B": month, "b": month[:3], "m": date.month, "d": date.day}
        return [re.sub("%(.)", r"{\1}", other).format(**fields) for other in (_DATES if form in _DATES else _MONTHS)]
    return []


@functools.lru_cache(maxsize=4096)
def loosely(spelling: str) -> str:
    """A pattern that allows a plural, other punctuation, a gloss, and a middle initial more or less."""
    pieces = _PIECE.findall(spelling)
    has_initial = re.search(r"\b[A-Z]\.", spelling)
    body = previous = ""
    for at, piece in enumerate(pieces):
        is_inner = 0 < at < len(pieces) - 1
        if is_inner and re.fullmatch(_OPTIONAL, piece):
            continue
        if is_inner and re.fullmatch("[A-Z]", piece) and re.search(rf"\w\w {piece}\. [A-Z]\w", spelling):
            body += rf"(?: {piece}\w*)?"
            continue
        if re.fullmatch(MONTH, previous) and re.fullmatch(r"\d{4}", piece):
            body += r"(?: of| \d\d?(?:st|nd|rd|th)?\b)?"
        if previous:
            body += (r"(?!\.?\d)" if previous[-1].isdigit() else "") + _GAP
        if previous.istitle() and piece.istitle() and not has_initial:
            body += r"(?:(?-i:[A-Z])\. )?"
        body += _piece(piece, is_inner, len(pieces))
        previous = piece
    return body


@functools.lru_cache(maxsize=4096)
def traces(answer: str) -> tuple[str, ...]:
    """For each spelling, some letters that every form of it has. To look for them is far quicker than `loosely`."""

    def trace(spelling: str) -> str:
        words = [word for word in _PIECE.findall(spelling.casefold()) if word.isalpha() and word not in ENGLISH_NUMBERS]
        fixed = [word for word in words if not re.fullmatch(f"{_OPTIONAL}|and|色|[a-z]", word)]
        return re.sub("(?:i?es?|s|y)$", "", max(fixed, key=len, default=""))

    return tuple(map(trace, spellings(answer)))


def without_accents(text: str) -> str:
    return re.sub("[À-ÿ]", lambda found: unicodedata.normalize("NFD", found[0])[0], text)


def _piece(piece: str, is_inner: bool, count: int) -> str:
    if re.search(r"\d\D+\d|^-\d", piece):  # Between numbers, a sign matters: 3-4 is not 3.4.
        return re.escape(piece).replace(r"\-", " ?[-–] ?0?").replace("/", "/0?").removeprefix(" ?")
    if piece in ("&", "and"):
        return "(?:&|and)"
    if piece == "色" and is_inner:
        return "色?"
    if piece.isdecimal() and count > 1:
        words = "".join(f"|{word}" for word, value in ENGLISH_NUMBERS.items() if str(value) == piece)
        return f"(?:0?{piece}(?:st|nd|rd|th)?{words})"
    if piece in ENGLISH_NUMBERS and count > 1:
        return f"(?:{piece}|{ENGLISH_NUMBERS[piece]})"
    if not re.fullmatch("[A-Za-z][a-z]{2,}", piece) or piece.lower() in _ALWAYS_PLURAL:
        return re.escape(piece)
    # The s of Williams is no plural.
    one = piece if piece.istitle() else re.sub(r"(?<=[sxh])es$|(?<=\w\w[^sui])s$", "", piece)
    forms = {piece, one, f"{one}s", f"{one}es", re.sub("y$", "ies", one), re.sub(r"(?<=\w\w)ie$", "y", one)}
    return f"(?:{'|'.join(sorted(forms - set(_ALWAYS_PLURAL), key=lambda form: (-len(form), form)))})"


def short_forms(answer: str, question: str) -> list[str]:
    """What is enough if it is the whole reply: `Pacific` to "Which ocean?", or 唐 for 唐朝."""
    answer = spellings(answer)[0]
    if dynasty := _DYNASTY.fullmatch(answer):
        return [dynasty[1]]
    spans = word_spans(answer)
    last = answer[spans[-1][0] :] if len(spans) > 1 else ""
    return [answer[: spans[-2][1]]] if len(last) > 1 and last.casefold() in question.casefold() else []


def surname(answer: str, question: str) -> str | None:
    """If the answer is a person, and the question does not give it away."""
    answer = spellings(answer)[0]
    is_person = "·" in answer or (answer.istitle() and re.search(r"\bwho\b", question, re.IGNORECASE))
    *first, last = re.split("[· ]", re.sub(r",? [JS]r\.?$", "", answer))
    return last if is_person and first and last not in question and not re.search(" [&,] |,", answer) else None
