import io
import pickle
import sys
from typing import NamedTuple

import numpy as np
import pytest
import torch
from PIL import Image

from typedmp import DataLoader
from typedmp.pipes import FileLister, FormatError, IterableWrapper

from .helpers import tar_bytes

PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3) * 14


def image_bytes(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def npy_bytes(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


PNG = image_bytes(Image.fromarray(PIXELS))


def decoded(files, decoders=None):
    [sample] = IterableWrapper([{"__key__": "a.tar/7", **files}]).decode(decoders)
    return sample


def test_values_are_decoded_by_their_last_extension():
    pickled = pickle.dumps(1)
    files = {".seg.png": PNG, ".txt": "\ufeffé\r\n".encode(), ".cls": b" 3\n", ".json": b'{"a": 1}'}
    sample = decoded(files | {".npy": npy_bytes(np.arange(2.0)), ".pkl": pickled, ".txt.gz": b"x"})
    image, array = sample.pop(".seg.png"), sample.pop(".npy")
    assert (image.dtype, image.tolist()) == (torch.uint8, PIXELS.transpose(2, 0, 1).tolist())
    assert (array.tolist(), array.flags.writeable) == ([0, 1], True)
    expected = {".txt": "é\n", ".cls": 3, ".json": {"a": 1}, ".pkl": pickled, ".txt.gz": b"x"}
    assert sample == {"__key__": "a.tar/7", **expected}


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("P", "GIF"), ("1", "BMP"), ("RGB", "WEBP")],
)
def test_any_picture_is_rgb_whatever_its_name_says(mode, kind):
    data = image_bytes(Image.new("RGB", (5, 4), "white").convert(mode), kind)
    image = decoded({".jpg": data})[".jpg"]
    assert (image.shape, image.min().item() > 250) == ((3, 4, 5), True)


@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "TIFF"])
def test_a_palette_is_read_as_labels_or_colours_but_never_guessed(kind):
    mask = Image.fromarray(np.array([[0, 1, 2]], np.uint8))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    files = dict.fromkeys([f".seg.{kind}", f".{kind}"], image_bytes(mask, kind))
    with pytest.raises(FormatError, match='"rgb" for its colours, or with "labels"'):
        decoded(files)
    _, labels, colours = decoded(files, {f".seg.{kind}": "labels", kind: "rgb"}).values()
    assert (labels.dtype, labels.tolist()) == (torch.int64, [[0, 1, 2]])
    assert colours.tolist() == [[[0, 128, 0]], [[0, 0, 128]], [[0, 0, 0]]]


@pytest.mark.parametrize(("dtype", "label"), [(bool, 1), (np.uint8, 255), (np.uint16, 999)])
def test_labels_are_the_stored_numbers(dtype, label):
    data = image_bytes(Image.fromarray(np.array([[0, label]], dtype)))
    assert decoded({".png": data}, {".png": "labels"})[".png"].tolist() == [[0, label]]
    with pytest.raises(FormatError, match="one whole number for each pixel"):
        decoded({".png": PNG}, {".png": "labels"})


def test_added_decoders_come_first_and_the_longest_extension_wins():
    files = {".seg.png": PNG, ".png": PNG, ".wav": b"abc", ".cls": b"cat"}
    sample = decoded(files, {".seg.png": bytes, "WAV": len, ".cls": bytes.decode})
    assert (sample[".seg.png"], sample[".wav"], sample[".cls"]) == (PNG, 3, "cat")
    assert sample[".png"].shape == (3, 2, 3)


FRAMES = [Image.new("L", (2, 2), shade) for shade in (0, 255)]
DAMAGED = {
    "cut image": (".png", PNG[:50]),
    "no image": (".jpg", b"<html>"),
    "16 bits": (".png", image_bytes(Image.fromarray(np.full((2, 2), 999, np.uint16)))),
    "frames": (".gif", image_bytes(FRAMES[0], "GIF", save_all=True, append_images=FRAMES[1:])),
    "text": (".txt", b"caf\xe9"),
    "class": (".cls", b"1_2"),
    "json": (".json", b"{"),
    "cut array": (".npy", npy_bytes(np.arange(9))[:-1]),
    "pickled array": (".npy", npy_bytes(np.array([{}], object))),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_value_names_its_sample(name):
    extension, data = DAMAGED[name]
    with pytest.raises(FormatError, match=f"^a.tar/7{extension}: it cannot be decoded"):
        decoded({extension: data})


class Row(NamedTuple):
    png: torch.Tensor
    cls: int


@pytest.mark.parametrize("reads_first", [True, False])
def test_workers_skip_a_damaged_sample_and_convert_types_the_rest(tmp_path, reads_first):
    for shard in range(2):
        members = {}
        for number in range(shard * 3, shard * 3 + 3):
            members |= {f"{number}.png": PNG * (number != 4), f"{number}.cls": b"%d" % number}
        (tmp_path / f"{shard}.tar").write_bytes(tar_bytes(members))
    files = FileLister(tmp_path).open_files("b").load_from_tar()
    pipe = (files.read_from_stream() if reads_first else files).webdataset().decode().convert(Row)
    rows = list(DataLoader(pickle.loads(pickle.dumps(pipe)), None, num_workers=2, skip_errors=1))
    assert sorted(row.cls for row in rows) == [0, 1, 2, 3, 5]
    assert {row.png.shape for row in rows} == {(3, 2, 3)}


def test_misuse_is_named(monkeypatch):
    with pytest.raises(TypeError, match="extensions to functions"):
        IterableWrapper([]).decode({".png": "pil"})
    with pytest.raises(TypeError, match="webdataset"):
        list(IterableWrapper([("a.png", PNG)]).decode())
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(ImportError, match="pip install pillow"):
        decoded({".png": PNG})
