"""`match`: the part of a reference that answers, its variants and its rivals. All cases are model-written."""

import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from vlmeval.records import Response, Sample
from vlmeval.scoring.extraction import short_answers
from vlmeval.scoring.extraction.letters import read_choice, read_several
from vlmeval.scoring.extraction.variants import loosely
from vlmeval.scoring.matching import MATCH, can_be_matched, with_rivals


def passes(sample, reply):
    return bool(MATCH.score(sample, Response(text=reply)).counts["match"])


def cases(table):
    """A case is three lines: `question => reference`, the right replies, and the wrong ones. ¶ is a line break."""
    for case in table.strip().split("\n\n"):
        asked, right, wrong = (line.strip().replace("¶", "\n") for line in case.splitlines())
        question, reference = asked.split(" => ")
        yield pytest.param(question, reference, right.split(" | "), wrong.split(" | "), id=asked[:60])


WORKED = r"""
    How many plums? => 3 * 4 = <<3*4=12>>12 plums.¶#### 12
    The answer is 12. | 12 | 3 bags of 4: 3 * 4 = 12
    4 | 3

    How long is it? => By Pythagoras, $c^2 = 8$, so $c = \boxed{2\sqrt{2}}$.
    \boxed{\sqrt{8}} | It is 2√2. | c^2 = 4 + 4 = 8, so c = 2\sqrt{2}
    8 | \boxed{2} | \sqrt{2} | 2.83

    Which is a mammal? => Sharks have gills, and whales have lungs. The answer is the whale.
    A whale.
    The shark.

    小明还剩几个苹果？ => 5-2=3（个）¶答：小明还剩3个苹果。
    3 | 还剩三个。
    5 | 还剩2个

    How many are left? => She had 9 and ate 4. 9 - 4 = 5, so 5 are left.
    5
    9 | 4

    Pick one.¶A. cat¶B. dog => <think>It barks.</think>The answer is B.
    B | dog
    A

    Pick one.¶A. cat¶B. dog => B. dog
    B | It is a dog.
    A

    Pick two.¶A. cat¶B. dog¶C. hen => A, C
    AC
    A | ABC

    Solve 2x = 10. => x = 5
    5 | x=5 | So x is 5.
    10 | x = 2

    Give it as JSON. => {"name": "Ann", "age": 3}
    {"age": 3, "name": "Ann"}
    {"name": "Ann", "age": 4} | Ann
"""
SENTENCES = """
    日本的首都是哪里？ => 日本的首都是东京
    东京。 | 东京是日本的首都。
    日本的首都是大阪 | 日本的首都是大阪，东京是大城市。

    一年有几个月？ => 一年有十二个月。
    12 | 一年共有12个月。
    一年有十个月。

    一周有几天？ => 一周有七天
    一周共有7天。 | 7 | 七天
    一周有五天 | 7年

    哪种动物会吐丝？ => 是蚕
    会吐丝的是蚕，它吃桑叶。
    是蜜蜂

    What colour is a lime? => It is usually bright green.
    A lime is green.
    It is red.

    Who wrote Hamlet? => Hamlet was written by William Shakespeare.
    William Shakespeare wrote it. | Shakespeare
    Hamlet was written by Marlowe. | John Shakespeare

    《红楼梦》的作者是谁？ => 《红楼梦》是曹雪芹写的。
    作者是曹雪芹。
    罗贯中

    What is the capital of Mexico? => Mexico City is the capital of Mexico. It is very large.
    Mexico City
    Panama City | The capital of Mexico is Puebla, not far from Mexico City.

    Is it raining? => No, it is sunny and dry outside.
    No. | It is not raining.
    Yes, it is.

    Is the car red or blue? => The car is red.
    Red
    The car is blue.

    Where is the cat? => The cat is in the box.
    It sits in a box.
    The cat is under the box.

    When did the war end? => The war ended in 1945.
    1945 | It ended in 1945, after 6 years.
    In 1944.

    At what temperature does water boil? => Water boils at 100 degrees Celsius.
    100°C | 100
    100 degrees Fahrenheit

    What is the man holding? => The man is holding an umbrella.
    An umbrella. | He holds a large umbrella.
    The man is holding a bat.
"""
NUMBERS = r"""
    How long is the diagonal? => 2
    \boxed{2} | \boxed{\sqrt{4}} | \sqrt{4} = 2 | It is 2 m^2. | The answer is $2^\circ$. | As a^2 + b^2 = c^2, it is 2.
    \boxed{\sqrt{2}} | √2 | 根号2 | sqrt(2) | The side is 2. The answer is 2\sqrt{2}. | \frac{\pi}{2} | x + 2 | 2:30

    What is it? => 2
    The square root of 4 is 2.
    It is the square root of 2. | \boxed{2 + \sqrt{3}} | The answer is 2 1/2. | \log 2 | 2i | \frac{x}{2} | \boxed{2^3}

    What is 2^10? => 1024
    2^10 = 1024 | x^2 = 9, so y = 1024.
    2^{10} | The answer is 1024 + 1

    What is the height of the tallest bar? => 8
    The height of the tallest bar is 8. The next has 5.
    The height of the tallest bar is 9. The next has 8.

    When was the bridge opened? => 1932
    It opened in 1932, after 8 years of work. | On May 4, 1932. | Work began in 1924, and the bridge opened in 1932.
    It opened in 1940, after work began in 1932. | 1932 or 1933 | It opened in 1931 or 1932.

    When did Qi Baishi die? => 1957
    Qi Baishi was born in 1864 and died in 1957.
    Qi Baishi was born in 1957 and died in 2001.

    这位画家是哪一年出生的？ => 1864年
    他出生于1864年，并在1957年去世。 | 1864 | 1864年1月1日
    他出生于1800年，1864年去世。

    How heavy is it? => 5 kg
    5 kilograms | 5 | It weighs 5kg, and is 2 m long.
    5 g | 5 pounds | 15 kg | The answer is 5 g.

    How many shrubs are in the yard? => 0
    There is no shrub in the yard of the house.
    There are 2.
"""
FORMULAS = r"""
    Simplify. => \frac{\sqrt{2}}{2}
    \frac{1}{\sqrt2} | The answer is $\dfrac{\sqrt{2}}{2}$. | √2/2
    \sqrt{2} | 2 | \frac{\sqrt{2}}{2} + 1 | \frac{\sqrt{2}}{2} or \sqrt{3} | It is not \frac{\sqrt{2}}{2}.

    Expand (x+1)(x+1). => x^2+2x+1
    1 + 2x + x² | (x+1)(x+1) = x^2 + 2x + 1
    x^2+2x | 2x^2+2x+1 | y^2+2y+1 | \boxed{9^{9^{9^{9}}}} | (x+1)(x+1)

    Add them. => x + z
    z+x
    2y | 2x

    Where is it? => (1, 2)
    \left(1,2\right) | The point is (1,2).
    (2, 1) | [1, 2) | 1

    Solve it. => x > 2
    2 < x | The answer is x>2.
    x \ge 2 | x < 2 | 2

    Which circle? => x^2 + y^2 = 1
    y^2+x^2=1
    x^2 + y^2 = 4 | 1

    What is the area? => 3\pi
    3π | The area is 3 \pi.
    3 | \pi | 13\pi

    Which numbers? => 2, 3
    2,3 | They are 2, 3.
    2.3 | 2, -3 | 23

    Which range? => 3-4
    3 - 4
    3.4 | 34 | 3-45

    What time is it? => 2:30
    It is 2:30. | 2:30 pm
    4:60 | 12:30
"""
WORDS = """
    What color is the car? => red
    The car is red, next to a blue bus. | A red car by a white house. | It is red with white stripes. | Red, not blue.
    The car is blue, next to a red bus | The picture has red, green and blue. | A blue car by a red house. | red blue

    What color is the car next to the red bus? => red
    The car next to the red bus is red.
    The car next to the red bus is blue.

    Which fruit is it? => orange
    An orange on a white plate.
    An apple.

    香蕉是什么颜色？ => 黄色
    黄的 | 香蕉是黄的。 | 黄色的香蕉放在白色的盘子里。
    香蕉是绿色的，旁边有黄色的花。 | 红色、黄色和绿色

    Which colours are on the flag? => red and white
    The flag is white and red. | White, red | It is white with a red cross. | red & white
    red | red or white | red, white and blue | It is red and green. | white, blue and red | It is white and not red.

    图中有哪两种动物？ => 猫和狗
    图中有狗和猫。 | 一只狗和一只猫 | 狗、猫
    图中有猫。 | 狗、猫和鸟 | 鸟、狗和猫 | 有狗，没有猫。

    Sort them from small to large. => ant, cat, horse
    ant, cat, horse
    horse, cat, ant

    她拿着什么？ => 雨伞
    伞 | 她拿着一把伞。
    降落伞 | 不是伞

    他骑的是什么？ => 自行车
    单车 | 他骑着一辆单车。
    摩托车

    Which planet is it? => Mercury (planet)
    Mercury.
    A planet.

    Where is it? => Gibraltar (UK)
    Gibraltar
    In the UK.

    How fast is it? => O(n)
    It is O(n).
    O(log n)

    What is it? => dog
    A dog, or hound.
    A hot dog. | A dog, or maybe a wolf.

    What is the capital of Peru? => Lima
    Lima is the capital of Peru, and Cusco is a town.
    Cusco is the capital of Peru, and Lima is a town.

    哪个组织？ => 世界卫生组织（WHO）
    是世界卫生组织。 | WHO
    WTO

    Who lost? => Stephen A. Douglas
    It was Stephen Douglas. | Stephen Arnold Douglas | Douglas
    Stephen B. Douglas | Kirk Douglas

    作者是谁？ => 马克·吐温
    马克（Mark）·吐温 | 是马克吐温（Mark Twain）写的。 | 吐温
    马克思

    When did it end? => February 11, 2018
    It ended on 11 February 2018. | Feb. 11th, 2018 | 2018-02-11 | 2018年2月11日
    February 1, 2018 | February 11, 2019

    Which sea is it? => The Red Sea
    Red Sea
    The Black Sea

    What does he wear? => t-shirts
    A T shirt.
    A shirt.

    它在哪里？ => 吉林省
    在吉林。
    吉林市

    Which city? => Paris
    It is in Paris, France, on the Seine.
    Paris, London and Rome | Rome, Paris, London. | Paris/Rome

    Is this review positive, negative or neutral? => positive
    It is positive, although it has negative words.
    It is neutral, with some positive words. | It is negative. A positive review would differ.

    Classify it (sport, politics, science). The match was long. => sport
    Sport, not politics.
    It is science, with a word on sport.

    判断类别（体育/财经/科技）：股市大涨 => 财经
    这是财经新闻。
    属于科技，也提到财经。
"""
FACTS = """
    最大的行星是什么？ => 太阳系中最大的行星是木星。
    木星 | 木星是最大的行星，土星是第二大的。 | 最大的行星是气态行星，叫木星。 | 地球不是最大的行星，木星才是。
    太阳系中最大的行星是土星。 | 土星是最大的行星，木星是第二大的。

    哪条河最长？ => 长江是中国最长的河流。
    长江
    黄河是中国最长的河流。

    What is the capital of France? => The capital city of France is Paris.
    Paris
    The capital city of France is Lyon.

    Which gas do plants absorb? => Plants absorb carbon dioxide from the air.
    Carbon dioxide
    Plants absorb oxygen from the air.

    翻译成英文：高中 => high school
    “高中”的英文是 high school。
    middle school

    学校在哪里？ => 南京市鼓楼区汉口路22号
    学校在南京市鼓楼区汉口路22号。
    南京市鼓楼区汉口路23号

    《春晓》前两句？ => 春眠不觉晓，处处闻啼鸟。
    前两句是“春眠不觉晓，处处闻啼鸟”。 | 春眠不觉晓¶处处闻啼鸟
    处处闻啼鸟，春眠不觉晓 | 春眠不觉晓

    《西游记》的作者是谁？ => 吴承恩
    《西游记》是中国古典小说，由吴承恩创作。 | 《西游记》是明朝写的，作者是吴承恩。
    《西游记》是罗贯中写的，吴承恩写了《三国演义》。

    这是什么水果？ => 苹果
    看起来像苹果。 | 这是一种水果，叫苹果。 | 这是一张照片，里面有一个苹果。 | 这是一个苹果，看起来像梨。
    这是一个梨，看起来像苹果。 | 这是梨，旁边有一个苹果。

    What is it? => apple
    It looks like an apple. | It is a fruit, a red apple. | It is a fruit that is called an apple.
    It is a pear that looks like an apple. | It is a pear, and apples are rounder.

    江苏的省会是哪里？ => 南京
    江苏，省会在南京。 | 中国，南京。
    苏州，位于南京东边。

    Who is taller, Tom or Ann? => Ann
    Ann is taller than Tom.
    Tom is taller than Ann.

    Who wrote Macbeth? => William Shakespeare
    It was written by Shakespeare. | shakespeare
    It was written by John Shakespeare. | Macbeth was written by Marlowe, a friend of Shakespeare.

    李白是哪个朝代的？ => 唐朝
    李白是唐代诗人。 | 唐
    宋代 | 唐山

    太阳从哪边升起？ => 东方
    从东边升起。
    西边 | 东北

    Which game is it? => Pokémon
    Pokemon
    Digimon

    “麻”的拼音是什么？ => má
    是má。
    ma | mà

    番茄又叫什么？ => 西红柿/洋柿子
    西红柿 | 又叫洋柿子。
    柿子

    土豆又叫什么？ => 马铃薯或洋芋
    洋芋
    红薯

    What is this? => couch / settee
    A settee.
    A chair.

    What is that? => pram or buggy
    A pram.
    A car.

    Which unit is it? => km/h
    It is km/h.
    km | h

    Which unit is it? => 千米/时
    是千米/时。
    千米
"""
SEVERAL = r"""
    Solve x^2 - 5x + 6 = 0. => x = 2 or x = 3
    x=3 or x=2 | (x-2)(x-3) = 0, so x = 2, x = 3. | x₁=2，x₂=3 | The roots are 3 and 2. | \boxed{2} and \boxed{3}
    x = 7 or x = 3 | x = 3 | x = 2 or x = 3 or x = 4 | x = 2 or x = 2 | x = -2 or x = -3 | Not x = 2 or x = 3.

    Solve them. => x = 2, y = 3
    y=3 and x=2
    x = 3, y = 2 | 3, 2 | y = 3

    Find the length and the width. => The length is $\boxed{5}$ and the width is $\boxed{3}$.
    \boxed{5}, \boxed{3} | 5 and 3 | The length is 5 and the width is 3. | The length is \boxed{5}, the width \boxed{3}.
    \boxed{3} | \boxed{7}, \boxed{3} | 3, 5

    When was he born? => He was born on 4 July 1976.
    July 4, 1976
    9 March 1976 | 1976

    In what year was he born? => He was born on 4 July 1976.
    1976
    1977

    When did the war end? => It ended in May 1945.
    On May 8, 1945. | 1945年5月 | 8 May 1945
    It ended in June 1945. | May 1946

    Reverse the list: apple, pear, fig => fig, pear, apple
    fig, pear and apple
    apple, pear, fig | pear, fig, apple

    What comes before and after Monday? => Sunday and Tuesday
    Sunday comes before and Tuesday after.
    Tuesday and Sunday | Sunday comes after and Tuesday before.

    Who won and who lost? => Ann and Bob
    Ann won and Bob lost. | Bob lost and Ann won.
    Bob and Ann | Ann lost and Bob won.
"""
VERDICTS = """
    判断：太阳是恒星。 => √
    正确 | 对 | ✓ | True | 这句话是对的。 | T
    错误 | × | 这句话是错的。 | 这个说法不正确。

    鱼会飞。 => ✗
    错 | × | 错误，鱼不会飞。
    对 | √

    Fish bark. True or false? => F
    False | That is false. | That is not true. | No | The answer is F.
    True | T | The statement is true.

    Does ice float? => Y
    Yes, it does. | y
    No. | N

    鱼会叫吗？ => 0
    否 | 不会 | 答案是0
    是 | 1

    Is it false? => yes
    It is false.
    No.

    Which letter follows E? => F
    It is F.
    No. | False | N

    Is it true? Pick one.¶A. a¶B. b¶C. c¶D. d¶E. e¶F. f => F
    The answer is F.
    No | False

    图中有几只猫？ => 1
    一只
    是的 | 有

    Which sign makes 3 ? 4 twelve? => ×
    Use × here.
    +
"""
UNITS = r"""
    绳长10米剪去3米，还剩多少？ => 7米
    10-3=7（米） | 7(米)
    10-3=7（千米） | 10-3=6（米）

    水的沸点是多少？ => 100摄氏度
    100度 | 100℃ | 100 degrees
    100华氏度 | 100°F | 100 degrees Fahrenheit

    What does it cost? => $5
    5 | 5 dollars | It is \$5. | $5$ | It is $5, or so many euros.
    5 euros | €5 | £5 | 5 cents

    多少钱？ => 5元
    ¥5 | 五块钱 | 5
    5美元 | 5日元 | $5

    What is the ratio? => 0.5
    1/2 | 二分之一
    0.5% | 三分之一

    What percentage is it? => 0.5
    0.5%
    5%

    解方程3x=6 => x=2
    3x=6¶x=6÷3¶x=2 | 两边除以3，得x=2。
    3x=6¶x=6-3¶x=3 | x=3或x=2 | 3x = 6, so x = 3 or x = 2
"""


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        case
        for table in (WORKED, SENTENCES, NUMBERS, FORMULAS, WORDS, FACTS, SEVERAL, VERDICTS, UNITS)
        for case in cases(table)
    ],
)
def test_marks(question, reference, right, wrong):
    sample = Sample("", question, (reference,))
    assert can_be_matched(sample)
    assert [reply for reply in (reference, *right) if not passes(sample, reply)] == []
    assert [reply for reply in wrong if passes(sample, reply)] == []


@pytest.mark.parametrize(
    ("question", "reference"),
    [
        ("What is happening?", "A man rides a brown horse along the beach."),
        ("Describe the picture.", "a red circle"),
        ("图里有什么？", "一只猫坐在沙发上"),
        ("图中有什么？", "图中有一只猫，旁边还有一条狗。"),
        ("什么是猫？", "猫是哺乳动物，喜欢吃鱼。"),
        ("Why is the sky blue?", "Air scatters blue light."),
        ("What is a judo suit for?", "It is the uniform that is worn for practice and competition."),
        ("What do cows feed on?", "Cows eat grass and they drink water."),
        ("Can you write a poem?", "Yes, here it is: the rain falls softly on the hill."),
        ("你能写一首诗吗？", "可以，春风吹过小河边，柳树发芽了。"),
        ("Which opinion leads?", "Yes, almost all of them are honest"),
        ("Which cities are large?", "The large cities are Paris, New York and Rome. They are old."),
        ("What is the cat like?", "The cat is not friendly."),
        ("How do I boil an egg?", "#### Steps\nHeat water, and leave the egg in it for 7 minutes."),
        ("What is on the table?", "The cat on the table is black."),
        ("翻译成英文：今天天气很好", "The weather is nice today."),
        ("这句名言是什么意思？", "每个人身上都有值得学习的地方，要虚心请教。"),
        ("图中有几只猫和几只狗？", "图中有2只猫和3只狗。"),
        ("How long does it take?", "It takes 2 hours and 30 minutes."),
        ("你好", "你好！有什么可以帮你的吗？"),
    ],
)
def test_prose_cannot_be_matched(question, reference):
    assert not can_be_matched(Sample("", question, (reference,)))


@pytest.mark.parametrize(
    "reference",
    ["One Flew Over the Cuckoo's Nest", "中国科学技术大学", "Swedish botanist Carl Linnaeus", "No entry", "C++"],
)
def test_a_name_can_be_matched(reference):
    sample = Sample("", "Which one?", (reference,))
    assert can_be_matched(sample) and passes(sample, f"I think of {reference} here.") and not passes(sample, "Carl")


@pytest.mark.parametrize(
    ("labels", "right", "wrong"),
    [
        (
            ("cat", "dog", "guinea pig"),
            (
                "{0}",
                "It is a {0}, next to a {1}.",
                "Not a {1}, but a {0}.",
                "Although it looks like a {1}, it is a {0}.",
            ),
            ("It is a {1}, next to a {0}.", "There are a {0} and a {1} here.", "{0}, {1}, {2}", "{0}\n{1}\n{2}"),
        ),
        (
            ("满意", "不满意", "中性"),
            ("{0}", "这条评论是{0}的，虽然有一些{1}的词。", "虽然有{1}的词，但整体是{0}的。"),
            ("{1}", "这条评论是{1}的，虽然有一些{0}的词。", "有{0}、{1}和{2}。", "{0} {1} {2}"),
        ),
    ],
)
def test_the_other_labels_of_a_file_are_rivals(labels, right, wrong):
    samples = with_rivals([Sample("", f"Item {at}", (label,)) for at, label in enumerate(labels * 2)])
    for order in itertools.permutations(labels):
        sample = samples[labels.index(order[0])]
        assert [reply for reply in right if not passes(sample, reply.format(*order))] == [], order
        assert [reply for reply in wrong if passes(sample, reply.format(*order))] == [], order


def test_rivals_answer_the_same_kind_of_question():
    rows = [("What shape is it?", "circle"), ("What shape is it?", "square"), ("What size is it?", "large")] * 2
    rows += [("What shape is it?", "2"), ("Who drew it?", "Ann"), ("Who drew that?", "Bob")]
    samples = with_rivals([Sample("", question, (answer,)) for question, answer in rows])
    assert [sample.extra.get("rivals") for sample in samples[3:]] == [["square"], ["circle"], None, None, None, None]


def test_a_correction_replaces_the_answer():
    options = ["w", "x", "y", "z"]
    assert read_several("Answer: A, B\nWait, B is wrong.\nAnswer: A, C", options).answer == "AC"
    assert read_several("答案：AB。更正一下，答案：BD", options).answer == "BD"
    assert read_several("答案：AB。答案：BD", options).answer is None
    assert read_choice("Answer: A\nSorry, the answer is C.", options).answer == "C"


def test_roots_by_their_value_in_threads():
    def marks(seed):
        outside, inside = random.Random(seed).randint(2, 30), random.Random(seed).choice((2, 3, 5, 7))
        sample = Sample("", "Simplify.", (rf"{outside}\sqrt{{{inside}}}",))
        return [passes(sample, rf"\boxed{{\sqrt{{{outside**2 * inside + off}}}}}") for off in (0, 1)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(marks, range(20))) == [[True, False]] * 20


@pytest.mark.parametrize(
    "chat",
    [
        "<|im_start|>user\n{0}<|im_end|>\n<|im_start|>assistant\n{1}<|im_end|>\n<|im_start|>user\n{2}",
        "system\nYou are a helpful assistant.\nuser\n{0}\nassistant\n{1}\nuser\n{0}\nassistant\n{2}",
        "USER: <image>\n{0} ASSISTANT: {1}",
        "<s>[INST] {0} [/INST] {1}</s>",
        "{1}\nuser\n{0}\nassistant\n{2}",
        "{1}\nUSER: {0} ASSISTANT: {2}",
    ],
)
@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [("中国的首都是哪里？", "北京", "上海"), ("What is 3 + 4?", "7", "8"), ("Pick one.\nA. cat\nB. dog", "B", "A")],
)
def test_the_turn_that_answers_is_read(chat, question, right, wrong):
    sample = Sample("", question, (right,))
    reply = chat.format(question, right, wrong)
    score = MATCH.score(sample, Response(text=reply))
    assert score.counts["match"] and reply[slice(*score.extraction.span)] == right
    assert not passes(sample, chat.format(question, wrong, right))


def test_only_rivals_that_may_be_in_the_reply_are_sought(monkeypatch):
    sought = set()
    monkeypatch.setattr(short_answers, "loosely", lambda spelling: sought.add(spelling) or loosely(spelling))
    sample = Sample("", "Which one?", ("cat",), extra={"rivals": ["horse", "puppy", "two mice", "zebra"]})
    assert not passes(sample, "Puppies, or else a cat.") and not passes(sample, "2 mice and a cat")
    assert not sought & {"horse", "zebra"}


def test_a_tower_of_powers_is_not_parsed(monkeypatch):
    parsed = []
    monkeypatch.setattr("latex2sympy2_extended.latex2sympy", lambda formula, **_: parsed.append(formula))
    sample = Sample("", "Simplify.", ("x^2+1",))
    assert not any(passes(sample, step * 40 + "2") for step in ("x^", "x/")) and not parsed


@pytest.mark.parametrize(("label", "opposite"), [("toxic", "It is non-toxic."), ("entailment", "not_entailment")])
def test_a_label_is_not_found_in_its_opposite(label, opposite):
    sample = Sample("0", "Classify it.", (label,))
    assert passes(sample, f"It is {label}.") and not passes(sample, opposite)
