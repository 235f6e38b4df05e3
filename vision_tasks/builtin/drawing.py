"""Draw shapes, bars and text. Everything is drawn double size and scaled down, for smooth edges."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

SIDE = 256
INKS = {
    "red": (220, 30, 30),
    "green": (20, 160, 50),
    "blue": (30, 70, 225),
    "yellow": (245, 210, 0),
    "purple": (140, 40, 185),
    "black": (15, 15, 15),
}
_FONT = Path(__file__).with_name("font.otf")
_SCALE = 2


class Canvas:
    """Positions and sizes are fractions of the side."""

    def __init__(self, paper: tuple[int, int, int] = (255, 255, 255)) -> None:
        self._side = SIDE * _SCALE
        self._image = Image.new("RGB", (self._side, self._side), paper)
        self._draw = ImageDraw.Draw(self._image)

    def shape(self, kind: str, colour: str, x: float, y: float, radius: float) -> None:
        x, y, radius = x * self._side, y * self._side, radius * self._side
        if kind == "circle":
            self._draw.circle((x, y), radius * 0.9, INKS[colour])
            return
        corners, turn = {"square": (4, math.pi / 4), "triangle": (3, 0), "star": (10, 0)}[kind]
        points = []
        for corner in range(corners):
            is_notch = kind == "star" and corner % 2 == 1
            reach = radius * 0.42 if is_notch else radius
            angle = turn + 2 * math.pi * corner / corners
            points.append((x + reach * math.sin(angle), y - reach * math.cos(angle)))
        self._draw.polygon(points, INKS[colour])

    def bars(self, bars: Sequence[tuple[str, int]], top: int, labelled: bool) -> None:
        """A chart of colours and their values, in which the value `top` has the full height."""
        side = self._side
        slot = 0.8 / len(bars)
        for at, (colour, value) in enumerate(bars):
            middle = 0.12 + slot * (at + 0.5)
            height = 0.7 * value / top
            box = (middle - slot / 3, 0.88 - height, middle + slot / 3, 0.88)
            self._draw.rectangle([edge * side for edge in box], INKS[colour])
            if labelled:
                self.text(str(value), 0.1, middle, 0.81 - height)
        axes = [(0.1 * side, 0.08 * side), (0.1 * side, 0.88 * side), (0.94 * side, 0.88 * side)]
        self._draw.line(axes, "grey", 4)

    def text(
        self, text: str, size: float, x: float = 0.5, y: float = 0.5, colour: str = "black", tilt: float = 0
    ) -> None:
        """It shrinks, if it must, to fit the picture."""
        font = ImageFont.truetype(_FONT, round(size * self._side))
        shrink = min(1, 0.84 * self._side / font.getlength(text))
        font = font.font_variant(size=int(font.size * shrink))
        centre = (x * self._side, y * self._side)
        layer = Image.new("L", self._image.size)  # Pillow cannot draw tilted text, but it can turn a mask.
        ImageDraw.Draw(layer).text(centre, text, 255, font, anchor="mm")
        self._image.paste(INKS[colour], mask=layer.rotate(tilt, Image.Resampling.BICUBIC, center=centre))

    def png(self) -> bytes:
        buffer = io.BytesIO()
        image = self._image.reduce(_SCALE)
        image = image.quantize(48, dither=Image.Dither.NONE)  # Few colours keep the shipped files small.
        image.save(buffer, "PNG", optimize=True)
        return buffer.getvalue()
