"""The one place where pictures are decoded."""

import contextlib
import functools
import io
import math
import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image, ImageChops, ImageOps

from vlmeval.errors import ItemError, first_line
from vlmeval.languages import enumerated, tr
from vlmeval.records import Picture, hashed_content

MAX_PIXELS = 170_000_000  # Above a 150-megapixel medium-format photograph, and below Pillow's own refusal.
_BAND_PIXELS = 1 << 20  # A conversion takes several copies of what it is given, so it gets this much at a time.
_SAME_SHADE = 12  # Of 255. Saving a picture again moves a patch's mean by less.
_OTHER_INK = 128  # Nor does it move one pixel by this much.
_MINIATURES = 8192  # How many are kept, at 6 KB each.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".ppm", ".avif")
_DAMAGED = (OSError, ValueError, SyntaxError)


class _TooLarge(ItemError):
    pass


def open_picture(picture: Picture, at_least: int = 0) -> Image.Image:
    """Upright and RGB, with transparency over white. `at_least` lets a JPEG decode smaller, and faster.

    A photograph takes hundreds of megabytes, so no step here copies one needlessly.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The size is checked, and odd metadata does no harm.
            image = _opened(hashed_content(picture), picture.name)
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            white = _deep_white(image)
            ImageOps.exif_transpose(image, in_place=True)
            return _rgb(image, white)
    except Image.UnidentifiedImageError as error:
        raise ItemError(
            "The picture {name} is not a {formats} file.", name=picture.name, formats=enumerated(FORMATS)
        ) from error
    except MemoryError as error:
        raise ItemError(
            "There is too little memory for the picture {name}. Scale it down.", name=picture.name
        ) from error
    except _DAMAGED as error:
        raise ItemError(
            "The picture {name} cannot be read: {error}.", name=picture.name, error=first_line(error)
        ) from error


def too_large(pictures: Iterable[Picture]) -> list[str]:
    """What is wrong with those over the limit, by their headers. The same reading gives each its digest."""
    problems = []
    seen = set()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for picture in dict.fromkeys(pictures):
            try:
                content = hashed_content(picture)
                if picture.digest not in seen:
                    seen.add(picture.digest)
                    _opened(content, picture.name)
            except _TooLarge as error:
                problems.append(str(error))
            except (ItemError, *_DAMAGED):  # Its item alone fails, and says why.
                continue
    return problems


def _opened(content: bytes, name: str) -> Image.Image:
    """Only its header has been read."""
    with contextlib.suppress(Image.DecompressionBombError):
        image = Image.open(io.BytesIO(content), formats=_formats())
        if image.width * image.height <= MAX_PIXELS:
            return image
    raise _TooLarge("The picture {name} has more than {limit:,} pixels. Scale it down.", name=name, limit=MAX_PIXELS)


@functools.cache
def _formats() -> list[str]:
    Image.init()
    return [name for name in FORMATS if name in Image.OPEN]


def _deep_white(image: Image.Image) -> int | None:
    """The value of white, in a grey picture of more than 8 bits. Pillow would clip such values, and not scale them."""
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PPM", "PNG")):
        return 65535
    if image.mode == "F" and all(0 <= extreme <= 1 for extreme in _extremes(image)):
        return 1
    if image.mode in ("I", "F"):
        least, greatest = _extremes(image)
        raise ValueError(
            tr(
                "its 32-bit values run from {least:g} to {greatest:g}, and nothing says which is white. "
                "Save it as a PNG",
                least=least,
                greatest=greatest,
            )
        )
    return None


def are_alike(one: Picture, other: Picture) -> bool:
    """Whether they are one picture, though perhaps saved in another format or size."""
    if one.digest == other.digest:
        return True
    try:
        first, second = _miniature(one), _miniature(other)
    except ItemError:
        return False
    return bool(np.abs(first - second).max() <= _SAME_SHADE) and not _differ_in_detail(one, other)


def prepare_to_compare(pictures: Sequence[Picture]) -> None:
    """Read them for `are_alike` in the data's order. In any other, each may cost a Parquet file's whole row group."""
    for picture in pictures[:_MINIATURES]:
        with contextlib.suppress(ItemError):
            _miniature(picture)


def _differ_in_detail(one: Picture, other: Picture) -> bool:
    """Two invoices differ only in a few digits. A resized copy cannot be held against its original so closely."""
    first, second = (open_picture(picture).convert("L") for picture in (one, other))
    return first.size == second.size and _extremes(ImageChops.difference(first, second))[1] > _OTHER_INK


@functools.lru_cache(maxsize=_MINIATURES)
def _miniature(picture: Picture) -> np.ndarray:
    return np.asarray(open_picture(picture, at_least=128).resize((32, 32), Image.Resampling.BOX), dtype=np.int16)


def _extremes(image: Image.Image) -> tuple[float, float]:
    values = np.asarray(image)  # Pillow's own would pass over a NaN.
    return float(values.min()), float(values.max())


def _in_eight_bits(image: Image.Image, white: int) -> Image.Image:
    return Image.fromarray((np.asarray(image, dtype=float) * 255 / white).astype(np.uint8))


def _rgb(image: Image.Image, white: int | None) -> Image.Image:
    if not white and not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    converted = Image.new("RGB", image.size)
    rows = max(_BAND_PIXELS // image.width, 1)
    for top in range(0, image.height, rows):
        band = image.crop((0, top, image.width, min(top + rows, image.height)))
        if white:
            band = _in_eight_bits(band, white)
        else:
            band = Image.alpha_composite(Image.new("RGBA", band.size, "white"), band.convert("RGBA"))
        converted.paste(band.convert("RGB"), (0, top))
    return converted


def encode(image: Image.Image, format: str = "PNG", **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def thumbnail(picture: Picture, side: int = 224) -> bytes:
    """It has about the area of a square with that side, so that a line of text keeps its height."""
    image = open_picture(picture, at_least=side)
    scale = min(side / math.sqrt(image.width * image.height), 4 * side / max(image.size))
    image.thumbnail((max(image.width * scale, 1), max(image.height * scale, 1)))
    return encode(image, "JPEG", quality=70)


BLANK = Picture("blank", lambda: encode(Image.new("RGB", (512, 512), (128, 128, 128))))
"""Stands in for every picture in the blind control."""
