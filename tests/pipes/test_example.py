import pytest

import typedmp

example = pytest.importorskip("examples.tar_shards", reason="needs Pillow")


def test_each_image_arrives_once_with_its_label(tmp_path, capsys):
    example.write_shards(tmp_path)
    example.read(tmp_path)
    assert capsys.readouterr().out == "96 images in 6 batches\n"
    for batch in typedmp.DataLoader(example.batches(tmp_path), None, num_workers=2):
        assert batch.jpg.shape == (16, 3, 32, 32)
        assert batch.jpg[:, :, 0, 0].argmax(1).tolist() == batch.cls.tolist()
