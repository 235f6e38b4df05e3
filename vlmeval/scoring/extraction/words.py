"""Each language's words for extraction. A field is a regular expression, matched without regard to case."""

import re
from dataclasses import dataclass, fields


@dataclass(frozen=True)
class Words:
    # What is cut
    greeting: str
    question_label: str
    """Before a colon, it opens a question."""

    # What stands before a candidate
    answer_label: str
    """A field that is there for the answer."""
    declares: str
    option: str
    """A word for an option, which may also follow its letter."""
    denies: str
    """Denies just what follows it."""
    negates: str
    """Denies what follows within a few words."""
    supposes: str
    """Makes the rest of its clause no claim."""
    concedes: str
    """Its clause is not what the reply stands by."""
    doubts: str
    concludes: str
    """Opens a clause."""
    in_total: str

    # What stands after it, or between two
    approves: str
    rejects: str
    retracts: str
    """Takes back what has just been said."""
    corrects: str
    """An answer that is declared after it replaces those before."""
    reason: str
    either: str
    both: str
    all_are: str
    """Shows that a list, and not its last member alone, is the subject."""

    # Questions
    asks_for_the_wrong_one: str
    asks_how_many: str
    asks_when: str
    asks_how_much: str
    asks_for_a_name: str
    asks_colour: str
    asks_for_order: str
    asks_for_prose: str
    asks_for_translation: str
    asks_for_wording: str
    """Only the very words answer it, however many they are."""
    asks_for_spelling: str
    """Its accents matter."""
    asks_yes_or_no: str
    asks_true_or_false: str
    question_word: str

    # Numbers
    there_are: str
    nothing: str
    """Says that a count is zero."""
    no_amount: str
    """A number after it is a bound, a whole or a name."""
    counter: str
    """A word that follows a count, and adds nothing to it."""
    unit: str
    """It may share a word with its numeral too, but it matters: 三天 is not 三年."""
    measure: str
    """A unit that is a word of its own."""
    pronoun: str
    """A "one" that counts nothing."""
    operator: str
    equals: str

    # Yes and no
    yes: str
    no: str
    yes_alone: str
    """Says yes only as a clause of its own."""
    no_alone: str
    judges: str
    """Before "true" or "false", it makes a verdict of it."""
    negation: str
    verb: str
    filler: str
    """Says nothing of what a question is about."""
    describer: str
    """Before a noun, it leaves it the same thing."""
    goes_on: str
    """After a noun, it says more of it, where another noun would make it something else."""

    # Sentences
    copula: str
    frame: str
    """A word that makes a sentence of an answer, and adds nothing to it."""

    # Replies that were not read
    caption: str


_BE = r"(?:is|are|was|(?:would|should|will|must|may|might|could) be|(?:seems|appears) to be)"
_SURELY = r"(?: (?:therefore|thus|then|also|indeed|clearly|definitely|actually|probably|(?:most )?likely))?"
_RIGHT = r"(?:correct|right|best|final|closest|true|appropriate|most \w+)"

ENGLISH = Words(
    greeting=r"hello|hi|hey|hmm+|sure|ok(?:ay)?|well|certainly|of course|thanks|thank you|(?:good|great) question"
    r"|(?:i can|i'd be happy to|happy to) help(?: you)?(?: with that)?|let me see|assistant",
    question_label=r"question|q|hint|user|human|problem",
    answer_label=r"(?:(?:^|[\n.] ?)[-#> ]*(?:correct |the )?|final )answer ?:|final answer is|<answer>|\\boxed ?\{"
    r"|\"answer\" ?:|(?:^|\n| )####",
    declares=rf"\b(?:answers?|result)(?: (?:option|choice|letter)| (?:to|for|of)(?: [\w']+){{1,4}}| here)?"
    rf"(?: {_BE}{_SURELY}| ?[:=])"
    rf"|\b{_RIGHT} (?:option|choice)s?(?: \w+){{0,3}}?(?: {_BE}{_SURELY}|:)"
    rf"|(?:\bthe |\bmy |^)(?:option|choice)(?: letter)?(?: {_BE}{_SURELY}|:)"
    rf"|\b{_RIGHT} (?:one|letter|statement|response) {_BE}|\bi(?: would| will|'d|'ll)? (?:choose|pick|select|go with)",
    option=r"\b(?:options?|choices?|letter)\b",
    denies=r"(?:\bnot|n't|\bcannot|\bnever|\bneither|\bnor|\brather than|\binstead of|\beliminates?|\brules? out)"
    r"(?: (?:be|choose|pick|select))?(?: (?:an?|the|any))?",
    negates=r"(?:\bnot(?! only| just)|n't|\bcannot|\bnever)(?: (?!but\b|so\b|and\b|it\b)[\w']+){0,3}"
    r"|\b(?:no|without)(?: (?!it\b|its\b)\w+)?|\bthan",
    supposes=r"\b(?:if(?! i | you )|whether|unless|suppose|assuming)\b|(?:\bnot|n't) (?:think|believe|know|sure|say)\b"
    r"|\b(?:people|some|many|others|might|may) (?:think|say|guess|choose)\b",
    concedes=r"\b(?:(?:al)?though|despite|in spite of|unlike)\b",
    doubts=r"\b(?:not sure|unsure|unclear|no idea|no way to|maybe|perhaps|possibly|might)\b|(?:\bnot|n't) know\b"
    r"|\b(?:cannot|can't|can not|(?:unable|impossible|not possible|hard|difficult) to) (?:\w+ly )?"
    r"(?:tell|say|determine|answer|be det)",
    concludes=r"\b(?:so|therefore|thus|hence|in conclusion|(?:that|which|this) (?:makes|gives|leaves))\b",
    in_total=r"\b(?:in total|altogether|a total of)\b",
    approves=rf"{_BE}{_SURELY} (?:the |my )?(?:{_RIGHT}(?! angle| tri)|answer)\b|(?:fits|matches) best",
    rejects=rf"{_BE}{_SURELY}(?: both| all)? (?:wrong|incorrect|false|ruled out|eliminated)\b"
    rf"|(?:is|are|can|could|would)(?: ?not|n't|'t)(?: be)? (?:the |an? )?(?:{_RIGHT}|answer|it)\b",
    retracts=r"no,? wait|wait,? no|scratch that",
    corrects=r"\b(?:wait|sorry|oops|correction)[,:.!]|\b(?:i made a mistake|let me correct|on second thought)",
    reason=r"\b(?:because|since|as)\b",
    either=r"\b(?:or|nor|to)\b|[/~–-]",
    both=r"\band\b|[,&]",
    all_are=r"\b(?:are|were|both|all)\b",
    asks_for_the_wrong_one=r"\b(?:incorrect|false|wrong|except|not (?:true|correct))\b",
    asks_how_many=r"\b(?:how many|number of)\b",
    asks_when=r"^when\b(?!.*\b(?:how|what)\b)|\b(?:what|which) year\b",
    asks_how_much=r"\bhow (?:much|old|long|far|tall)\b",
    asks_for_a_name=r"\b(?:whom?|where|which|name|capital)\b",
    asks_colour=r"\bcolou?rs?\b",
    asks_for_order=r"\b(?:order|sort|rank|arrange|sequence|respectively|left to right|first.* (?:second|then|last)"
    r"|reversed?|backwards?|before and after|previous and|wh(?:o|at|ich|ere|en)\b.*\band wh(?:o|at|ich|ere|en))\b",
    asks_for_prose=r"^(?:please )?(?:describe|explain|why|write|summari[sz]e|caption|tell me about)\b"
    r"|\b(?:description|caption|how (?:to|do i|can i))\b",
    asks_for_translation=r"^(?:please )?translate\b",
    asks_for_wording=r"\bwhat (?:does|do) .{1,40} (?:say|read|stand for)\b"
    r"|\b(?:is written|(?:next|first|last|opening) lines?|title|transcribe|recite|(?:the|'s) (?:address|motto))\b",
    asks_for_spelling=r"\b(?:spell|accent|pinyin|translat|in (?-i:[A-Z])\w+(?:ish|ch|an|ese)\b)",
    asks_yes_or_no=r"^(?:is|are|was|were|does|do|did|has|have|can|could|will|would|should)\b(?! you)",
    asks_true_or_false=r"\b(?:true(?: or |/)false|yes(?: or |/)no|t/f|y/n)\b",
    question_word=r"\b(?:which|what|who|where|when|why|how|many|much|one|following)\b",
    there_are=r"\b(?:there(?: are| is| were| was|'s)|i (?:can )?(?:see|count))"
    r"(?: only| exactly| just| a total of)?",
    nothing=r"^none\b|\bthere (?:are|is) (?:none|no)\b",
    no_amount=r"\b(?:than|at least|at most|above|below|over|under|exceed(?:s|ing)?|up to|out of(?: the)?|of the"
    r"|step|figure|fig\.|table)",
    counter=r"\b(?:dollars?|euros?|yuan|times)\b(?! \d)",
    unit=r"(?!)",
    measure=r"[kcm]?m|[km]?g|ml|mph|km/h|m/s|°[cf]?|degrees?(?: celsius| fahrenheit)?"
    r"|(?:kilo|centi|milli)?(?:met(?:er|re)|gram|lit(?:er|re))s?"
    r"|(?:second|minute|hour|day|week|month|mile|pound|cent)s?|years?(?: old)?|inch(?:es)?|feet",
    pronoun=r"\b(?:the|this|that|no|each|every|any|which|other|another|some|an?)(?: [a-z]+)? one\b"
    r"|\bone (?:of|another|can)\b",
    operator=r"[-+*/×÷]|\\times|\\div|\\cdot|\b(?:x|plus|minus|times|divided by)\b",
    equals=r"=|\bequals?(?: to)?\b",
    yes=r"(?:yes|yeah|yep)\b",
    no=r"(?:no|nope)\b(?![ -](?!(?:there|it|its|the|this|that|i|he|she|they|because|not|no|or|and)\b)[a-z]|\. ?\d)",
    yes_alone=r"true|correct|[√✓✔✅]\ufe0f?",
    no_alone=r"false|incorrect|not (?:really|true|correct)|not|none|[×✗✘✖❌]\ufe0f?",
    judges=r"\b(?:that|this|it|statement|claim)(?: is|'s) ",
    negation=r"\b(?:no|not|never|without|cannot|zero|0)\b|n't\b",
    verb=r"\b(?:is|are|was|were|has|have|does|do|no|not|shows?|contains?|see)\b|n't\b|'s\b",
    filler=r"\b(?:(?:is|are|was|were|does|do|did)(?:n't)?|can(?:not|'t)?|there(?:'s)?|it(?:'s)?|an?|the|any|this|that"
    r"|in|of|image|imange|picture|photo|no|not|zero|0|i|you|see|shows?|contains?|visible|present|indeed)\b",
    describer=r"\b(?:one|two|three|four|five|six|seven|eight|nine|ten|[1-9]\d*|some|several|many|small|little|large|big"
    r"|young|old|black|white|red|green|blue|yellow|brown|gr[ae]y)\b",
    goes_on=r"\b(?:(?!paint|draw|build|carv|cloth)[a-z]{2,}ing|on|at|near|next|by|with|under|behind|beside|inside|which|who|parked|placed|located)\b",
    copula=r"\b(?:is|are|was|were|has|have|had)\b|\b(?:it|that|there|s?he)'s\b",
    frame=r"is|are|was|were|has|have|had|do|does|did|can|s|it|its|i|they|their|he|his|she|her|there|this|that|these"
    r"|the|an?|of|called|named|image|picture|photo|shows?|see|usually|mainly|about|approximately|located",
    caption=r"(?:in )?(?:the|this) (?:image|picture|photo\w*|scene)\b|(?:this is |there (?:is|are) )?(?:an?|two|some) ",
)

CHINESE = Words(
    greeting=r"[你您]好|好的|好问题|嗯|当然|谢谢(?:[你您]的?(?:提问|问题))?|没问题|让我看看|助手",
    question_label=r"问题?|题目|提问|用户|下一题",
    answer_label=r"[【\[](?:正确|参考)?答案[】\]]|(?:^|[\n。] ?)[-#> ]*(?:正确|参考)?答案 ?:|最终答案[是为:]",
    declares=r"(?:答案|回答|(?:正确|合适|恰当|符合题意|最佳)的?(?:选项|选择|一项)|正确的|符合题意的)"
    r"(?:应该|应当|应|就|只能|可能|大概)?[是为选:]|(?:^|\n)答:|(?<![不能可])(?:应该|应当)?选择?(?!项)",
    option=r"选项|项",
    denies=r"(?:不(?:[会能]|可能|应该?)?(?:是|为|选择?|等于)?|[并而绝]非|没有?|排除)(?:一[个只张条辆])?",
    negates=r"(?:不(?:是|在|像|算|属于|存在|包含)|没有|[没未][看见发]|看不[到见])[^\W而但是]{0,4}|比",
    supposes=r"如果|假如|假设|是否|是不是|有没有|不(?:认为|觉得)|有的?人(?=[选认说觉])",
    concedes=r"虽然|虽说|尽管|即使",
    doubts=r"不知道|不确定|不清楚|看不清|无法(?:\w{0,2}(?:确定|判断|回答|得知|识别|看))|不能确定|(?<!不)可能|也许|不一定|难说",
    concludes=r"所以|因此|因而|综上|故(?![事障意乡宫])",
    in_total=r"[总一]共|[总合]计|(?<!\w)共(?![同和享产])",
    approves=r"(?:才?是|为)?(?:正确|对的|对(?!\w)|答案|最?符合题[意目]|最(?:合适|恰当|符合|佳)|当选)",
    rejects=r"[都均也]?(?:是|为)?(?:错误|错的|错(?!\w)|不对|不正确|不是(?:正确|答案|对的)|不符合|不合题意|不选|排除)",
    retracts=r"等等,? ?不对|说错了",
    corrects=r"[更纠]正(?:一下)?[,:。]|等等,|[说算搞]错了",
    reason=r"因为|由于",
    either=r"或者?|还是|[到至、]",
    both=r"以及|[和与及]",
    all_are=r"[都均]",
    asks_for_the_wrong_one=r"错误|不正确|不对|有误|不(?:恰当|合理|准确)",
    asks_how_many=r"多少|几(?!何|乎)",
    asks_when=r"哪一?年|何[年时]|什么时[候间]|年份",
    asks_how_much=r"多[大长远高重久]",
    asks_for_a_name=r"谁|哪|名[字称]|首都",
    asks_colour=r"颜色|什么色",
    asks_for_order=r"顺序|排[序列]|依次|分别|从.到.|[倒逆]序|[倒反]过来|反转|颠倒|前.*后|谁.*谁|哪.*哪",
    asks_for_prose=r"描述|介绍|解释|为什么|总结|概括|(?<!默)写一|如何|怎[么样]",
    asks_for_translation=r"翻译",
    asks_for_wording=r"[上下]一?句|写[着的了]|全称|填空|背诵|默写"
    r"|(?:[前后首末][一两二四]?句|[名诗]句|[名格]言|[谚俗]语|校训|地址)诗?(?:是(?:什么|哪里)?)?\W*$",
    asks_for_spelling=r"拼|[读注]音|声调|怎么读|翻译",
    asks_yes_or_no=r"^(?!.*[你您]|.*[帮给]我).*(?:吗|是否|有没有|是不是|[会能对]不[会能对])",
    asks_true_or_false=r"判断题|判断 ?[:(]|对错|正误|对还是错|是或否|[√✓]",
    question_word=r"什么|下列|以下|多少|哪[里儿]|谁|[哪几]一?[个只项种些位]?",
    there_are=r"(?<!没)有|共|看到了?",
    nothing=r"一[个只][也都]没有|^没有|(?<=[中里上])并?没有",
    no_amount=r"[大小高低多少]于|超过|至少|至多|不到|第|步骤|图(?!\w)",
    counter=r"[个只条张辆本位名人头匹朵棵颗根支把块件座台架艘片双对种类次层排行列杯瓶盏扇枚幅面间道份岁元]|[美欧日港]元|英镑",
    unit=r"分钟|小时|公[斤里分]|厘米|千克|[天年月周季倍度点秒米克斤升吨页岁]",
    measure=r"世纪|摄氏度|千米|毫[米升克]|[平立]方[厘千]?米",
    pronoun=r"[这那每]是?一",
    operator=r"[加减]上?去?|[乘除]以?",
    equals=r"等于",
    yes=r"是的|对的(?!\w)",
    no=r"不是的",
    yes_alone=r"[是对有]的?|正确的?|存在|没错",
    no_alone=r"否|不是?的?|不对|没有?|无|错误?的?|不存在|不正确的?|不对的|并非如此|不是这样的?",
    judges=r"(?:这|这句话|说法|此题|这道题)是?",
    negation=r"没|不|并非|未",
    verb=r"[有是在不没会能]|可以|看到",
    filler=r"请问|[我你]|这[张幅]|图片|图像|照片|画面|图|并|确实|存在|任何|可以看到|看到|[中里上的吗有是没不否这]|一[个只辆张条]",
    describer=r"[一二两三四五六七八九十几\d]+[个只辆张条位名头匹]|一些|很多|[黑白红绿蓝黄灰棕花]色?|[小大老深浅]",
    goes_on=r"正?在|[坐躺站趴停放和与及]",
    copula=r"[是有在为叫]|位于|等于",
    frame=r"[这那它他她]们?[是有]?|我[是叫]?|[就都]?是|[总一]?共有?|[有在为叫的了由于所呢中]|叫做|位于|等于|正在|图[中片里]?"
    r"|[这那一][个只辆张幅条种位把]|通常|一般|主要|大?约",
    caption=r"这[是张幅]|图[中片像]|画面|照片|在这",
)

MODAL_VERBS = ("可以 能够 能 可能 行", "会", "需要 要 用 必须 应该", "在", "算", "属于")
"""Chinese says yes by repeating the question's verb. Those of one entry stand for each other."""
EMPHASIS = r"当然|确实|肯定|绝对|完全|并|[也都还]"
"""Before such a verb."""
SUFFIXES = r"(?:[们子儿咪朵色形市省县的上里中内字边面侧方类]|新闻|领域)"
"""After a Chinese word, these leave it the same thing: 猫咪, 红色, 北京市."""
_MISLEADING_COMPOUNDS = """
    熊猫 大熊猫 小熊猫 龙猫 热狗 走狗 河马 斑马 海马 罗马 宝马 木马 蜗牛 海牛 天牛 犀牛 吹牛 袋鼠 松鼠 壁虎
    马虎 长颈鹿 鲸鱼 鳄鱼 鱿鱼 章鱼 墨鱼 甲鱼 木鱼 海狮 海豹 海象 对象 现象 印象 形象 想象 气象 抽象 田鸡
    企鹅 恐龙 沙龙 雪花 棉花 烟花 火花 浪花 爆米花 秘书 证书 风车 水车 刹车 停车 地球 月球 眼球 全球 墨水
    香水 胶水 薪水 风水 口水 雪人 机器人 稻草人 电脑 粉红 粉红色 橙红色 紫红色 黄绿色 蓝绿色 长方形 椭圆 椭圆形
    半圆 半圆形 明星 卫星 火星 土豆 所有 拥有 只有 但是 还是 可是 于是 总是 现在 正在 机会 社会 可能 功能
    绝对 相对 反对 如果 结果 效果 开口 人口 出口 入口 东西 左右 上下 多少 大小 玉米 马上
"""
NOT_A_KIND_OF_ITS_END = frozenset(_MISLEADING_COMPOUNDS.split())
"""A Chinese compound is mostly a kind of its last part, as 汽车 is a 车 and 金鱼 a 鱼. These common ones are not."""
SINGULARS = {"people": "person", "men": "man", "women": "woman", "children": "child", "mice": "mouse", "feet": "foot"}

ENGLISH_NUMBERS = {
    word: value
    for words, values in (
        ("zero one two three four five six seven eight nine ten eleven twelve", range(13)),
        ("thirteen fourteen fifteen sixteen seventeen eighteen nineteen", range(13, 20)),
        ("twenty thirty forty fifty sixty seventy eighty ninety", range(20, 100, 10)),
    )
    for word, value in zip(words.split(), values, strict=True)
}
CURRENCIES = (
    r"\$|dollar|usd|美[元金]",
    "€|eur|欧元",
    "£|pound|英镑",
    "¥|yuan|rmb|人民币|块|(?<![美欧日港])元",
    "¥|yen|日元",
    "港[元币]",
    "cent|美分|[角毛]",
)
ENGLISH_SCALES = {"hundred": 100, "thousand": 1000, "million": 10**6, "dozen": 12}


def _in_any_language(name: str) -> str:
    # `\b` would find no edge between a Latin word and a Chinese character, which is a letter too.
    english = re.sub(r"(?<!\\)\\b", r"(?a:\\b)", getattr(ENGLISH, name))
    return f"(?:{english}|{getattr(CHINESE, name)})"


ANY = Words(**{field.name: _in_any_language(field.name) for field in fields(Words)})
"""Replies mix their languages, so every step takes the words of all."""


def pattern(expression: str) -> re.Pattern[str]:
    return re.compile(expression, re.IGNORECASE)


# Those that several steps search for.
QUESTION_WORD = pattern(ANY.question_word)
DOUBTS = pattern(ANY.doubts)
COPULA = pattern(ANY.copula)
ASKS_YES_OR_NO = pattern(ANY.asks_yes_or_no)
ASKS_HOW_MANY = pattern(ANY.asks_how_many)
ASKS_COLOUR = pattern(ANY.asks_colour)
NEGATION = pattern(ANY.negation)
