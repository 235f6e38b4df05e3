"""Near-duplicate pictures, by a perceptual hash that survives resizing and recompression."""

import numpy as np
from PIL import Image
from scipy.fft import dctn

from vlmeval.data.pictures import open_picture
from vlmeval.records import Picture

NEAR = 20
"""Of 256 bits. Unrelated pictures differ in about half."""


def perceptual_hash(picture: Picture) -> np.ndarray | None:
    """Whether each of the 16 x 16 lowest frequencies is above their median. A flat picture has no hash."""
    grey = np.asarray(
        open_picture(picture, at_least=128).convert("L").resize((64, 64), Image.Resampling.LANCZOS), float
    )
    frequencies = dctn(grey)[:16, :16].ravel()
    return None if grey.std() < 1 else frequencies > np.median(frequencies)
