"""Which objects a text names."""

import random

import pytest

from vlmeval.scoring.objects.mentions import mentions
from vlmeval.scoring.objects.names import chinese_names, coco, own_list


def named(text, known=None):
    return [mention.objects[0] for mention in mentions(text, known or coco())]


@pytest.mark.parametrize(
    ("text", "objects"),
    [
        ("马路边的马桶旁有一匹马和斑马", "toilet horse zebra"),
        ("人行道上，穿牛仔裤的男孩在喝牛奶", "person"),
        ("一 只 猫 在 马 路 上", "cat"),
        ("橙色的书架给人一种温暖的感觉", ""),
        ("熊形状的蛋糕", "cake"),
        ("棒球运动员在棒球场上", "person"),
        ("图中没有狗。", ""),
        ("没有猫或狗，只有一只鸟", "bird"),
        ("没有看到任何树木、汽车和行人", ""),
        ("这不是猫而是狗", "dog"),
        ("没有叶子的树和一只狗", "dog"),
        ("天上没有云，一只狗在跑", "dog"),
        ("空无一人的房间里有张床", "bed"),
        ("没戴领带的男人", "person"),
        ("狗并不在画面中", ""),
        ("Two PUPPIES, the dog's knives and some women", "dog dog knife person"),
        ("A category of carpet, scattered", ""),
        ("There is no dog, but a cat.", "cat"),
        ("There are no cats, dogs, or birds.", ""),
        ("I don’t see any trees or cars", ""),
        ("With no cars, people walk freely.", "person"),
        ("No dog and a cat", "cat"),
        ("Not only a dog", "dog"),
        ("A no parking sign and cars", "car"),
        ("The dog is not visible.", ""),
        ("An orange cat and an orange and white bus", "cat bus"),
        ("An orange on a plate, and two oranges", "orange orange"),
        ("一台ＴＶ和一只dog", "tv dog"),
    ],
)
def test_what_is_named(text, objects):
    assert named(text) == objects.split()


def test_each_object_is_found_in_its_place_and_not_when_denied():
    generator = random.Random(0)
    assert len(chinese_names()) == 80
    for english, chinese in chinese_names().items():
        opening = "".join(generator.choices("🙂İß…\n 天", k=generator.randrange(9))) + "。"
        for name, said, denied in ((chinese, "那里有", "那里没有"), (english, "I see the ", "I see no ")):
            [mention] = mentions(f"{opening}{said}{name}.", coco())
            start = len(opening + said)
            assert english in mention.objects and mention.span == (start, start + len(name))
            assert coco().labelled(name) == (english,)
            assert not mentions(f"{opening}{denied}{name}.", coco())


@pytest.mark.parametrize(
    "text",
    [
        "叉车, forklift, !叉车道\n马",
        "# 我的物体\n\n1. 叉车：Forklift；！叉车道\n2、马  # 动物\n",
        "- 叉车（forklift） !叉车道\n- 马，\n",
        "叉车\tforklift\t!叉车道\r\n马\t\t",
    ],
)
def test_a_list_as_people_type_it(text):
    known = own_list(text)
    assert list(known.names) == ["叉车", "马"]
    assert named("叉车道上有狗、马桶、叉车。Forklifts and a pony.", known) == ["叉车", "叉车", "马"]


def test_a_users_own_names_stand_over_cocos():
    assert named("一只金毛和一只小狗吃热狗", own_list("狗\n金毛")) == ["金毛", "狗"]
