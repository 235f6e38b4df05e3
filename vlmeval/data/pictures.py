"""The one place where pictures are decoded."""

import io
import warnings

from PIL import Image, ImageOps

from vlmeval.errors import ItemError, first_line
from vlmeval.records import Picture

MAX_PIXELS = 170_000_000  # Above a 150-megapixel medium-format photograph, and below Pillow's own refusal.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".ppm", ".avif")


def open_picture(picture: Picture, at_least: int = 0) -> Image.Image:
    """Upright and RGB, with transparency over white. `at_least` lets a JPEG decode smaller, and faster."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The size is checked below, and odd metadata does no harm.
            Image.init()
            image = Image.open(io.BytesIO(picture.read()), formats=[name for name in FORMATS if name in Image.OPEN])
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"it has {image.width} x {image.height} pixels, and the limit is {MAX_PIXELS:,}")
            if at_least:
                image.draft(None, (at_least, at_least))
            image.load()
            return _rgb(ImageOps.exif_transpose(image))
    except Image.UnidentifiedImageError as error:
        raise ItemError(f"The picture {picture.name} is not a {', '.join(FORMATS)} file.") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ItemError(f"The picture {picture.name} cannot be read: {first_line(error)}.") from error


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Converting would clip 16-bit greys to white.
        image = image.convert("I").point(lambda value: value * (1 / 257)).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def encode(image: Image.Image, format: str = "PNG", **options: int) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def thumbnail(picture: Picture, side: int = 224) -> bytes:
    image = open_picture(picture, at_least=side)
    image.thumbnail((side, side))
    return encode(image, "JPEG", quality=70)


BLANK = Picture("blank", lambda: encode(Image.new("RGB", (512, 512), (128, 128, 128))))
"""Stands in for every picture in the blind control."""
