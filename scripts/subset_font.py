"""Make vlmeval/reports/chinese.otf: the characters of GB 2312, from Noto Sans CJK SC.

python scripts/subset_font.py NotoSansCJK-Regular.ttc
"""

import contextlib
import sys

from fontTools import subset
from fontTools.ttLib import TTCollection

from vlmeval.reports.figures import FONT

NAME = "vlmeval Chinese"  # Its own, so that it does not hide the whole font where that is installed.


def characters():
    for first in range(0xA1, 0xF8):
        for second in range(0xA1, 0xFF):
            with contextlib.suppress(UnicodeDecodeError):
                yield bytes([first, second]).decode("gb2312")


def main(collection):
    font = next(one for one in TTCollection(collection) if one["name"].getDebugName(1) == "Noto Sans CJK SC")
    subsetter = subset.Subsetter(subset.Options(layout_features=[], hinting=False, name_IDs=[0, 1, 2, 4, 6, 13, 14]))
    subsetter.populate(text="".join(characters()))
    subsetter.subset(font)
    for record in font["name"].names:
        if record.nameID in (1, 4, 6):
            record.string = NAME.replace(" ", "") if record.nameID == 6 else NAME
    font.save(FONT)


if __name__ == "__main__":
    main(sys.argv[1])
