"""Read an answer out of a reply, in English or Chinese. What is unclear is None, never a guess."""

import itertools
import re
import unicodedata
from collections.abc import Sequence

_CJK = "\u3400-\u9fff"
_LEAD = (
    r"(?:(?:the )?(?:correct |right |final |best )?(?:answer|option|choice)(?: is|:)|(?:正确)?答案(?:是|为|:)|回答:)"
)
_UNSURE = re.compile(
    r"\b(?:not sure|unsure|unclear|no idea|no way to|(?:do not|don't) know|maybe|perhaps|possibly|might|whether"
    r"|(?:cannot|can't|can not|unable to|impossible to|not possible to|hard to) (?:tell|say|determine|answer|be det))"
    r"|不知道|不确定|不清楚|看不清|无法|不能确定|可能|也许|是否|是不是|有没有|对不起|不好意思"
)
_YES = r"(?:yes|yeah|yep)\b|(?:true|correct|是的?|对的?|有的?|正确|存在|没错)(?=$|[^\w ])"
_NO = r"(?:no|nope)\b|(?:false|incorrect|not really|not|none|否|不是?的?|不对|没有?|无|错误?|不存在|不正确)(?=$|[^\w ])"
_NEGATION = re.compile(r"\b(?:no|not|never|without|cannot)\b|n't\b|没|不|并非|未")
_VERB = re.compile(r"\b(?:is|are|was|were|has|have|does|do|no|not)\b|n't\b|[有是在不]")
_FILLER = re.compile(
    r"\b(?:is|are|was|were|does|do|did|can|there|a|an|the|any|this|that|in|of|it|image|imange|picture|photo"
    r"|no|not|isn't|aren't|doesn't|don't)\b|这张|图片|图像|照片|图|[中里上的吗有是没不否]|一[个只辆张条]"
)
_ENGLISH_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen "
    "seventeen eighteen nineteen twenty"
)
NUMBER_WORDS = {word: str(value) for value, word in enumerate(_ENGLISH_NUMBERS.split())}
_CHINESE_NUMBERS = {word: str(value) for value, word in enumerate("零一二三四五六七八九十")} | {"两": "2"}


def tidy(text: str) -> str:
    """Full-width forms as ASCII, no Markdown emphasis, single spaces."""
    text = unicodedata.normalize("NFKC", text).replace("**", "").replace("`", "").replace("’", "'")
    return " ".join(text.split())


def is_chinese(text: str) -> bool:
    return re.search(f"[{_CJK}]", text) is not None


def bare(text: str) -> str:
    """A short answer without its case, outer space and final punctuation."""
    return tidy(text).casefold().rstrip(" .,;:!?。、…") or tidy(text)


def short_answer(reply: str) -> str:
    """A reply without its lead-in (`The answer is`), quotes and final punctuation."""
    text = re.sub(rf"^{_LEAD}[: ]*", "", bare(reply))
    quoted = re.fullmatch(r"""["“'](.+?)[.。]?["”']""", text)
    return quoted[1] if quoted else text


def transcript(reply: str) -> str:
    """The text that a reply says it has read, in the first sentence that quotes one: `The word is "EXIT".`"""
    text = tidy(reply)
    text = text.removeprefix('"') if text.count('"') % 2 else text  # A quotation that was opened and never closed.
    quote = '["“]([^"“”]+)["”]'
    if whole := re.fullmatch(f"{quote}[.。]?", text):
        return whole[1]
    found = re.search(rf"([^.。\"“]*){quote}([^.。]*)", text)
    presenting = r"\b(?:text|words?|letters?|numbers?|written|reads|says)\b|图(?:中|片).*(?:文字|写)"
    if not found or not re.search(presenting, f"{found[1]} {found[3]}".lower()):
        return reply
    rivals = [] if found[2].endswith((".", "。")) else re.findall(quote, found[3])
    return found[2] if all(bare(rival) == bare(found[2]) for rival in rivals) else reply


def mentions(text: str, phrase: str) -> bool:
    """Whether the phrase stands whole in the text: `no` is not in `know`, nor `45` in `145` or `45.5`."""
    text, phrase = tidy(text).casefold(), tidy(phrase).casefold()
    if not phrase:
        return False
    before = _edge(phrase[0], r"(?<!\d)(?<!\d[.,])", rf"(?<![^\W\d_{_CJK}])")
    after = _edge(phrase[-1], r"(?:\.0+)?(?![.,]?\d)", rf"(?![^\W\d_{_CJK}])")
    return re.search(before + re.escape(phrase) + after, text) is not None


def _edge(character: str, for_digit: str, for_letter: str) -> str:
    if character.isdigit():
        return for_digit
    return for_letter if re.match(rf"[^\W_{_CJK}]", character) else ""


def read_yes_no(reply: str, question: str = "") -> str | None:
    """`yes` or `no`, said outright or by restating the question. A caption about something else is neither."""
    text = re.sub(r"^\W+", "", tidy(reply.strip().replace("\n", ". ")).casefold())
    if re.match(r"(?:yes|no) ?(?:or|and|/) ?(?:yes|no)\b|no (?:idea|way to)", text):
        return None
    for start in (0, *(found.end() for found in re.finditer(rf"{_LEAD}\W*", text))):
        for answer, pattern in (("no", _NO), ("yes", _YES)):
            if re.match(pattern, text[start:]):
                return answer
    sentence = re.split(r"[.!。]", text)[0]
    if "?" in sentence or _UNSURE.search(sentence):
        return None
    asked = re.split(r"[?\n]", unicodedata.normalize("NFKC", question).replace("<image>", "").strip().casefold())[0]
    subject = _content(asked)
    if subject.strip() and not _NEGATION.search(re.sub("有没有|是不是", "", asked)):
        for clause in re.split(r"[,;]| but | and |但", sentence):
            # With more words than the question, a negation may be about those: "a dog with no collar".
            if subject == _content(clause) and _VERB.search(clause):  # A bare "Dog." is no statement.
                return "no" if _NEGATION.search(clause) else "yes"
    return None


def _content(text: str) -> str:
    return " ".join(re.findall(rf"[{_CJK}]|[^\W{_CJK}]+", _FILLER.sub(" ", text)))


def read_choice(reply: str, options: Sequence[str]) -> int | None:
    """The index of the option that a reply names, by its letter or by its text."""
    text = tidy(reply.strip().replace("\n", " ; "))
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"[: len(options)]
    if not letters:
        return None
    alone = re.fullmatch(rf"\W*([{letters}])\W*", short_answer(reply).upper())
    if alone:
        return letters.index(alone[1])
    same_text = [at for at, option in enumerate(options) if option and bare(option) == short_answer(reply)]
    if len(same_text) == 1:
        return same_text[0]
    letter = rf"([{letters}])(?![A-Za-z0-9'-])"
    if re.search(rf"(?<![A-Za-z]){letter}\)? ?(?:or|and|,|/|、|或|和) ?\(?{letter}", text):
        return None
    # "A" and "I" before a word are an article and a pronoun.
    named = rf"(?![AI] (?!because|is\b|since)[A-Za-z]){letter}"
    for pattern in (
        rf"(?:(?i:{_LEAD})|(?<!不)选择?)[: ]*(?i:option |选项)?[(\[]?{named}",
        rf"(?:^|; )(?i:option |选项)?[(\[]?{letter} ?(?:[.:)\]、,。;]|$)",
        rf"^{named}",
        rf"\({letter}\)",
    ):
        found = set(re.findall(pattern, text))
        if found:
            return letters.index(found.pop()) if len(found) == 1 else None
    return None if _UNSURE.search(text.casefold()) else read_mention(reply, [(option,) for option in options])


def letters_in(text: str, count: int) -> str | None:
    """The letters of a text that is only a list of them, sorted: `C, A` and `A和C` are both `AC`."""
    letters = re.sub(r"\band\b|[\s,;、/|&+和与及()\[\]\"']", "", tidy(text)).rstrip(".。")
    known = set("ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:count])
    return "".join(sorted(letters)) if letters and set(letters) <= known and len(set(letters)) == len(letters) else None


def read_several(reply: str, options: Sequence[str]) -> str | None:
    """The letters that a reply gives where several options may be right."""
    lead = re.compile(rf"^(?:{_LEAD}|(?:the )?(?:correct )?(?:answers|options) are|[应故]?选择?)[: ]*", re.IGNORECASE)
    lines = [tidy(line) for line in reply.splitlines() if line.strip()]
    if not lines:
        return None
    # The options written out, one on each line; or bare letters, up to the end of the first sentence.
    openings = [re.match(r"\(?([A-Z])(?:[.:)、]|$)", line) for line in lines]
    written_out = [found[1] for found in itertools.takewhile(bool, openings) if found]
    if len(written_out) > 1:
        afterword = " ".join(lines[len(written_out) :])
        names_more = re.search(r"(?<![A-Za-z])[A-Z]+(?![a-z])", afterword)  # Then the list may be the question's.
        return None if names_more else letters_in("".join(written_out), len(options))
    first = lead.sub("", lines[0])
    if len(re.findall(r"(?<![A-Za-z])[A-Z][.)] ?\S", first)) > 1:
        return letters_in("".join(re.findall(r"(?<![A-Za-z])([A-Z])[.)]", first)), len(options))
    if listed := letters_in(re.split(r"[.。]", first)[0], len(options)):
        return listed
    # In a sentence, one option can be read. With a second letter there, it is unclear which are meant.
    index = read_choice(reply, options) if len(re.findall(r"(?<![A-Za-z])[A-Z]+(?![a-z])", reply)) <= 1 else None
    return None if index is None else chr(ord("A") + index)


def read_mention(reply: str, spellings: Sequence[Sequence[str]]) -> int | None:
    """The index of the only answer that the reply mentions, in any of its spellings, and does not deny."""
    found = {at: word for at, words in enumerate(spellings) for word in words if mentions(reply, word)}
    # "dark red" is not also a mention of "red".
    whole = [at for at, word in found.items() if not any(word != w and mentions(w, word) for w in found.values())]
    if len(whole) != 1:
        return None
    before = tidy(reply).casefold().partition(tidy(found[whole[0]]).casefold())[0]
    return None if _NEGATION.search(re.split(r"[.,;。]", before)[-1]) else whole[0]


def read_number(reply: str) -> str | None:
    """The only number in a reply, in digits, with its sign and percent mark."""
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", tidy(reply).casefold())
    found = re.findall(r"(?<![a-z\d.])-?(?:\d+(?:\.\d+)?|\.\d+)(?: ?%)?", text)
    found += [NUMBER_WORDS[word] for word in re.findall(r"[a-z]+", text) if word in NUMBER_WORDS]
    chinese = re.findall(f"[{''.join(_CHINESE_NUMBERS)}百千万]+", re.sub("一共|一些|一[张幅]图", "", text))
    found += [_CHINESE_NUMBERS.get(word) for word in chinese]
    numbers = {number and number.replace(" ", "") for number in found}
    return numbers.pop() if len(numbers) == 1 and not _UNSURE.search(text) else None
