"""Decoding the files of a webdataset sample by their extensions. Nothing is ever unpickled."""

import io
import json
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch

from .errors import FormatError

Decoder: TypeAlias = Callable[[bytes], object]

# Pillow tells these from the content, which is often not what the extension says.
_IMAGE_FORMATS = "JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM"
_IMAGE_EXTENSIONS = "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "pbm"
_PHOTO_EXTENSIONS = "jpg", "jpeg"
"""No mask is given such a name, so a palette under it holds colours."""


def _image(read: Callable[[Any], torch.Tensor], data: bytes) -> torch.Tensor:  # Any: Pillow's image
    try:
        from PIL import Image
    except ImportError as error:
        raise ImportError("decoding an image needs Pillow: pip install pillow") from error
    with Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
        # A camera's JPEG may hold a preview as its second frame.
        if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
            raise ValueError("it has several frames, so give this extension a decoder")
        return read(image)


def _colours(image: Any) -> torch.Tensor:
    """Always RGB, so that the odd grey or CMYK photo fits its batch."""
    if image.mode.startswith(("I", "F")):
        raise ValueError('it has over 8 bits a pixel, so give this extension "labels" or a decoder')
    image.info.pop("transparency", None)  # Pillow would warn that RGB drops it.
    return torch.as_tensor(np.array(image.convert("RGB"))).permute(2, 0, 1).contiguous()


def _colours_unless_mask(image: Any) -> torch.Tensor:
    if image.mode.startswith("P"):
        raise ValueError(
            "it has a palette, so it may be a picture or a mask: give decode() this extension "
            'with "rgb" for its colours, or with "labels" for its indices'
        )
    return _colours(image)


def _labels(image: Any) -> torch.Tensor:
    if len(image.getbands()) > 1 or image.mode == "F":
        raise ValueError(f'"labels" needs one whole number for each pixel, but it is {image.mode}')
    # NumPy's copy of a one-bit image is of bools whose bytes are 255.
    numbers = np.array(image.convert("L")) > 0 if image.mode == "1" else np.array(image)
    return torch.as_tensor(numbers.astype(np.int64))


def _text(data: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()


def _class_number(data: bytes) -> int:
    if not re.fullmatch(r"[-+]?[0-9]+", text := _text(data).strip()):
        raise ValueError(f"{text[:40]!r} is not a whole number")
    return int(text)


def _array(data: bytes) -> object:
    return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)


_BY_NAME: dict[str, Decoder] = {
    "rgb": partial(_image, _colours),
    "labels": partial(_image, _labels),
}
_BUILT_IN: dict[str, Decoder] = {
    **dict.fromkeys(_IMAGE_EXTENSIONS, partial(_image, _colours_unless_mask)),
    **dict.fromkeys(_PHOTO_EXTENSIONS, _BY_NAME["rgb"]),
    "txt": _text,
    "cls": _class_number,
    "json": json.loads,
    "npy": _array,
}


class Decode:
    """`decode`: a sample to one with its values decoded. The longest matching extension counts."""

    def __init__(self, decoders: Mapping[str, Decoder | str]) -> None:
        if not hasattr(decoders, "items") or not all(
            type(name) is str and (callable(decoder) or decoder in [*_BY_NAME])
            for name, decoder in decoders.items()
        ):
            wanted = 'extensions to functions, "rgb" or "labels"'
            raise TypeError(f"decoders must map {wanted}, not {decoders!r:.80}")
        self.added = {name.lower().lstrip("."): each for name, each in decoders.items()}
        self._decoders = _BUILT_IN | {
            name: _BY_NAME[each] if isinstance(each, str) else each
            for name, each in self.added.items()
        }

    # Any: the extensions decide what the values are.
    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        if not hasattr(sample, "items"):
            kind = type(sample).__name__
            raise TypeError(f"decode takes samples as webdataset() gives them, not a {kind}")
        key = sample.get("__key__", "")
        return {
            name: value if name.startswith("__") else self._decode(key, name, value)
            for name, value in sample.items()
        }

    def _decode(self, key: str, name: str, value: Any) -> object:
        data = value.read() if hasattr(value, "read") else value
        parts = name.lower().lstrip(".").split(".")
        endings = (".".join(parts[start:]) for start in range(len(parts)))
        decoder = next((self._decoders[each] for each in endings if each in self._decoders), None)
        if decoder is None or not isinstance(data, bytes | str):
            return data
        try:
            return decoder(data.encode() if isinstance(data, str) else data)
        except ImportError:
            raise
        except Exception as error:
            cause = f"it cannot be decoded ({type(error).__name__}: {error})"
            raise FormatError(f"{key}.{name.lstrip('.')}", cause) from error
