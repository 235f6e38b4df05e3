import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from vlmeval import Picture, Source
from vlmeval.data import arrow, pictures
from vlmeval.errors import ItemError

import making


def opened(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return pictures.open_picture(Picture("test", buffer.getvalue))


def test_exif_orientation_is_applied():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert opened(Image.new("RGB", (40, 20)), "JPEG", exif=exif).size == (20, 40)


def test_transparency_is_over_white():
    image = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    image.putpixel((1, 0), (0, 0, 0, 255))
    for variant in (image, image.convert("LA"), image.quantize()):
        assert [opened(variant, "PNG").getpixel((x, 0)) for x in (0, 1)] == [(255, 255, 255), (0, 0, 0)]


@pytest.mark.parametrize(
    ("mode", "value", "format", "rgb"),
    [
        ("CMYK", (0, 255, 255, 0), "JPEG", (255, 0, 0)),
        ("L", 90, "JPEG", (90, 90, 90)),
        ("I;16", 32896, "PNG", (128, 128, 128)),
        ("I;16", 32896, "PPM", (128, 128, 128)),
        ("I;16B", 32896, "TIFF", (128, 128, 128)),
        ("F", 0.5, "TIFF", (128, 128, 128)),
    ],
)
def test_other_modes_keep_their_colours(mode, value, format, rgb):
    assert opened(Image.new(mode, (8, 8), value), format).getpixel((4, 4)) == pytest.approx(rgb, abs=2)


@pytest.mark.parametrize(
    "content", [b"", b"not a picture", making.png(size=(300, 300), format="JPEG")[:-400], making.png()[:60]]
)
def test_a_damaged_picture_is_an_error_that_names_it(content):
    with pytest.raises(ItemError, match=r"cat\.jpg"):
        pictures.open_picture(Picture("cat.jpg", lambda: content))


def test_a_ppm_of_twelve_bits():
    content = b"P5 1 1 4095\n" + (2048).to_bytes(2, "big")
    assert pictures.open_picture(Picture("test", lambda: content)).getpixel((0, 0)) == pytest.approx((128,) * 3, abs=1)


@pytest.mark.parametrize(("mode", "value"), [("I", 70000), ("I", 1), ("F", 300.0), ("F", -0.5), ("F", float("nan"))])
def test_deep_values_of_no_known_scale_are_refused(mode, value):
    with pytest.raises(ItemError, match="nothing says which is white"):
        opened(Image.new(mode, (8, 8), value), "TIFF")


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_PIXELS", 1000)
    with pytest.raises(ItemError, match="40 x 30 pixels"):
        pictures.open_picture(Picture("large", making.png))


@pytest.mark.parametrize("odd", [{"bytes": b"one", "path": None}, {"bytes": None, "path": "beside.png"}, None])
def test_each_row_of_a_parquet_file_has_its_own_picture(tmp_path, odd):
    (tmp_path / "beside.png").write_bytes(b"one")
    contents = [b"two", b"one", b"two", b"three", b"one", b"three", b"two"]
    cells = [{"bytes": content, "path": None} for content in contents]
    cells[4], contents[4] = odd, odd and b"one"
    pq.write_table(pa.table({"id": range(7), "image": cells}), tmp_path / "rows.parquet", row_group_size=3)
    parts = arrow.parts(tmp_path / "rows.parquet", Source("a/b", pictures=("image",)))
    assert [row["image"] and row["image"].read() for rows in parts for row in rows] == contents
