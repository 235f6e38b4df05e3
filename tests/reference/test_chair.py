"""Our reading of objects on people's captions, which make up next to nothing, and on those with an object planted."""

import random

import pytest

from vlmeval import Response, Sample, scorer

from making import read_jsonl

# Model-written, as a captioner might put it. Some of these names are not in the list.
PLANTS = {
    "person": "一位老奶奶 两个小男孩 一名工人",
    "bicycle": "一辆自行车 一辆旧单车 一辆山地车",
    "car": "一辆红色轿车 几辆汽车 一辆出租车",
    "motorcycle": "一辆摩托车 一台黑色摩托",
    "airplane": "一架飞机 一架客机 一架直升机",
    "bus": "一辆公交车 一辆双层巴士 一辆大巴",
    "train": "一列火车 一列高速列车",
    "truck": "一辆卡车 一辆大货车",
    "boat": "一艘小船 几条渔船 一艘游艇",
    "traffic light": "一个红绿灯 一盏交通信号灯",
    "fire hydrant": "一个消防栓 红色的消火栓",
    "stop sign": "一个停车标志 一块停止标志牌",
    "parking meter": "一个停车计时器 一台停车收费表",
    "bench": "一张长椅 一条木质长凳",
    "bird": "一只小鸟 几只海鸥 一只喜鹊",
    "cat": "一只猫 一只小花猫 两只猫咪",
    "dog": "一条狗 一只金毛犬 一只小狗",
    "horse": "一匹马 两匹白马 一匹骏马",
    "sheep": "一群羊 几只绵羊",
    "cow": "一头牛 几头奶牛 一头老黄牛",
    "elephant": "一头大象 一只小象",
    "bear": "一头熊 一只北极熊",
    "zebra": "一匹斑马 一群斑马",
    "giraffe": "一只长颈鹿 两头长颈鹿",
    "backpack": "一个背包 一个蓝色书包",
    "umbrella": "一把伞 一把黑色雨伞 一把遮阳伞",
    "handbag": "一个手提包 一只女式挎包",
    "tie": "一条领带 一条条纹领带",
    "suitcase": "一个行李箱 一只拉杆箱",
    "frisbee": "一个飞盘 一只黄色飞盘",
    "skis": "一副滑雪板 一对双板",
    "snowboard": "一块滑雪板 一块单板滑雪板",
    "sports ball": "一个足球 一颗网球 一个球",
    "kite": "一只风筝 几只彩色的风筝",
    "baseball bat": "一根棒球棒 一根球棍",
    "baseball glove": "一只棒球手套",
    "skateboard": "一块滑板 一个旧滑板",
    "surfboard": "一块冲浪板",
    "tennis racket": "一把网球拍 一支球拍",
    "bottle": "一个瓶子 一瓶矿泉水 几个啤酒瓶",
    "wine glass": "一只高脚杯 两个红酒杯",
    "cup": "一个杯子 一杯咖啡 一只马克杯",
    "fork": "一把叉子 一把银色餐叉",
    "knife": "一把刀 一把水果刀",
    "spoon": "一把勺子 一只汤匙",
    "bowl": "一个碗 一碗米饭 一只瓷碗",
    "banana": "一根香蕉 一串香蕉",
    "apple": "一个苹果 几个红苹果",
    "sandwich": "一个三明治 一个汉堡",
    "orange": "一个橙子 几个橘子",
    "broccoli": "一些西兰花 几朵西蓝花",
    "carrot": "一根胡萝卜 一些胡萝卜片",
    "hot dog": "一个热狗 两份热狗",
    "pizza": "一块披萨 一张比萨饼",
    "donut": "一个甜甜圈 一盒甜甜圈",
    "cake": "一块蛋糕 一个生日蛋糕",
    "chair": "一把椅子 几把木椅 一张办公椅",
    "couch": "一张沙发 一套皮沙发",
    "potted plant": "一个盆栽 一盆绿植 一盆绿萝",
    "bed": "一张床 一张双人床",
    "dining table": "一张餐桌 一张饭桌 一张桌子",
    "toilet": "一个马桶 一个坐便器",
    "tv": "一台电视 一台液晶电视机 一台显示器",
    "laptop": "一台笔记本电脑 一部手提电脑",
    "mouse": "一个鼠标 一只无线鼠标",
    "remote": "一个遥控器",
    "keyboard": "一个键盘 一把机械键盘",
    "cell phone": "一部手机 一台智能手机",
    "microwave": "一台微波炉",
    "oven": "一台烤箱 一个烤炉",
    "toaster": "一台烤面包机 一个多士炉",
    "sink": "一个水槽 一个洗手池",
    "refrigerator": "一台冰箱 一台电冰箱",
    "book": "一本书 几本书籍 一摞旧书",
    "clock": "一个时钟 一座钟 一个挂钟",
    "vase": "一个花瓶 一只陶瓷花瓶",
    "scissors": "一把剪刀 一把剪子",
    "teddy bear": "一只泰迪熊 一个毛绒玩具熊",
    "hair drier": "一个吹风机 一把电吹风",
    "toothbrush": "一把牙刷 一支电动牙刷",
}
SENTENCES = (
    "{caption}，旁边还有{}。",
    "{caption}。背景中可以看到{}，给画面增添了生气。",
    "在{}附近，{caption}",
    "{caption}，不远处的{}十分显眼",
    "{caption}。画面里没有文字，只有{}位于角落。",
    "除了{}以外，图中还有：{caption}",
)


def captions(shared, file, key, with_others):
    """Each caption with its picture's item. It is never among its own references."""
    for row in read_jsonl(shared / "data/original" / file):
        texts = row.get(key) or []
        for at, text in enumerate(texts):
            others = (*texts[:at], *texts[at + 1 :]) if with_others else ()
            yield Sample("0", "", others, extra={"objects": row["objects"]}), text


def chair_s(pairs):
    marks = [scorer("chair").score(sample, Response(text=text)).counts["chair_s"] for sample, text in pairs]
    return sum(marks) / len(marks)


def planted(pairs):
    """With the place of what was planted. Whether that is absent is told by the labels, and not by our reading."""
    generator = random.Random(0)
    for sample, text in pairs:
        absent = generator.choice([name for name in PLANTS if name not in sample.extra["objects"]])
        phrase = generator.choice(PLANTS[absent].split())
        before, after = generator.choice(SENTENCES).replace("{caption}", text.replace(" ", "")).split("{}")
        yield sample, before + phrase + after, range(len(before), len(before + phrase))


def share_caught(plants):
    """The mark must be on the planted words. That is stricter than chair_s, which a false alarm would also raise."""
    caught = [
        any(claim.span[0] in place for claim in scorer("chair").score(sample, Response(text=text)).made_up)
        for sample, text, place in plants
    ]
    return sum(caught) / len(caught)


@pytest.mark.parametrize(("with_others", "step"), [(False, 5), (True, 19)])
def test_chinese_captions_are_faithful_until_an_object_is_planted(shared, with_others, step):
    """Every fifth or nineteenth of the 6,033, for speed."""
    pairs = list(captions(shared, "coco-cn/test.jsonl", "references", with_others))[::step]
    assert chair_s(pairs) <= 0.10
    assert share_caught(planted(pairs)) >= 0.95


def test_english_captions_are_faithful(shared):
    assert chair_s(captions(shared, "coco-photos/photos.jsonl", "captions", with_others=False)) <= 0.10
