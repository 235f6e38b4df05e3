import io
import random
import weakref

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from vlmeval import Picture, Source
from vlmeval.data import arrow, pictures
from vlmeval.errors import ItemError
from vlmeval.models.opening import open_model
from vlmeval.settings import Settings

import harness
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
    with pytest.raises(ItemError, match="more than 1,000 pixels"):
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


@settings(max_examples=60)
@given(st.sampled_from(["RGB", "RGBA", "LA", "L", "P", "I;16"]), st.integers(1, 8), st.integers(1, 200), st.booleans())
def test_bands_give_the_pixels_of_the_whole(monkeypatch, mode, orientation, band, has_key):
    monkeypatch.setattr(pictures, "_BAND_PIXELS", band)
    noise = random.Random(band).randbytes(13 * 9 * 4)
    made = Image.frombytes("RGBA", (13, 9), noise).quantize(9) if mode == "P" else Image.frombytes(mode, (13, 9), noise)
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"transparency": made.getpixel((1, 1))} if has_key and mode in ("RGB", "L") else {}
    buffer = io.BytesIO()
    made.save(buffer, "PNG", exif=exif, **options)
    whole = ImageOps.exif_transpose(Image.open(buffer))
    if mode == "I;16":
        whole = Image.fromarray((np.asarray(whole).astype(int) // 257).astype(np.uint8))
    expected = Image.alpha_composite(Image.new("RGBA", whole.size, "white"), whole.convert("RGBA")).convert("RGB")
    image = pictures.open_picture(Picture("test", buffer.getvalue))
    assert (image.mode, image.size, image.tobytes()) == ("RGB", expected.size, expected.tobytes())


@pytest.mark.parametrize("size", [(15000, 11400), (20000, 20000)], ids=["by our limit", "by Pillow's too"])
def test_a_picture_over_the_limit_is_refused_by_its_header_before_the_model_loads(tmp_path, cli, size):
    (tmp_path / "huge.ppm").write_bytes(b"P6 %d %d 255\n" % size)
    (tmp_path / "damaged.png").write_bytes(b"That fails only its own item.")
    rows = [{"image": name, "question": "Is it?", "answer": "yes"} for name in ("damaged.png", "huge.ppm")]
    outcome = cli("run", "absent.pth", making.jsonl(tmp_path / "t.jsonl", rows))
    assert outcome.status == 2 and "huge.ppm has more than 170,000,000 pixels" in outcome.err
    assert "damaged" not in outcome.err


def test_the_header_is_read_with_the_digest():
    reads = []
    picture = Picture("test", lambda: reads.append(1) or making.png())
    assert pictures.too_large([picture, picture]) == []
    assert picture.digest == Picture("other", making.png).digest and len(reads) == 1


def test_a_batch_holds_one_decoded_picture_at_a_time(vlm, monkeypatch):
    decoded, alive = [], []

    def opening(picture):
        alive.append(sum(one() is not None for one in decoded))
        image = pictures.open_picture(picture)
        decoded.append(weakref.ref(image))
        return image

    monkeypatch.setattr("vlmeval.models.local.preparing.open_picture", opening)
    shown = [harness.picture("red"), Picture("damaged", bytes), harness.picture("blue"), harness.picture("green")]
    requests = [harness.rank("Is it?", " yes", pictures=(one,)) for one in shown]
    together = harness.ask(vlm, *requests)
    assert len(alive) >= 4 and not any(alive)
    for fast, plain in zip(together, harness.ask(vlm, *requests, plain=True), strict=True):
        assert fast.error == plain.error and fast.loglikelihoods == pytest.approx(plain.loglikelihoods, abs=1e-4)


def test_too_little_memory_is_said_of_the_picture(monkeypatch):
    def load(image):
        raise MemoryError

    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", load)
    with pytest.raises(ItemError, match=r"too little memory for the picture cat\.png"):
        pictures.open_picture(Picture("cat.png", making.png))


@pytest.mark.parametrize("options", [{}, {"resample": 3}, {"do_resize": False}, {"size": {"height": 64, "width": 96}}])
def test_resizing_before_minimind_vs_processor_changes_no_pixel(vlm, options):
    image = Image.frombytes("RGB", (611, 403), random.Random(0).randbytes(611 * 403 * 3))
    with open_model(vlm, Settings(processor=options)) as backend:
        tower = backend.model.vision_tower
        expected = tower.image_processor(images=image, return_tensors="pt")["pixel_values"]
        assert tower._inputs(image)["pixel_values"].equal(expected)
