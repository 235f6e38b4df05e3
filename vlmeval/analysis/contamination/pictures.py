"""Near-duplicate pictures, by a perceptual hash that survives resizing and recompression."""

import numpy as np
from PIL import Image
from scipy.fft import dctn

from vlmeval.data.pictures import open_picture
from vlmeval.records import Picture

NEAR = 20
"""Of 256 bits. Unrelated pictures differ in about half."""
_SIDE = 64
_FREQUENCIES = 16


def perceptual_hash(picture: Picture) -> np.ndarray | None:
    """Whether each of the 16 x 16 lowest frequencies is above their median. A flat picture has no hash."""
    image = open_picture(picture, at_least=2 * _SIDE).convert("L")
    grey = np.asarray(image.resize((_SIDE, _SIDE), Image.Resampling.LANCZOS), float)
    if grey.std() < 1:  # Its bits would be rounding noise.
        return None
    frequencies = dctn(grey)[:_FREQUENCIES, :_FREQUENCIES].ravel()
    bits: np.ndarray = frequencies > np.median(frequencies)
    return bits
