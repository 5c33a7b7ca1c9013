import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmkg
from mmkg.encoders.batches import thumbnails
from mmkg.encoders.pictures import on_white_square, read_picture
from tests.graphs import SHOP, drawing, grouped_facts, write_rows


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def save_transparent(path):
    pixels = np.array(drawing().convert("RGBA"))
    pixels[(pixels == 255).all(2)] = 0
    Image.fromarray(pixels).save(path)


def save_turned(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    drawing().transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)


SAVERS = {
    "cmyk.jpg": lambda path: drawing().convert("CMYK").save(path),
    "palette.gif": lambda path: drawing().convert("P").save(path),
    "a.webp": lambda path: drawing().save(path),
    "a.avif": lambda path: drawing().save(path),
    "misnamed.jpg": lambda path: drawing().save(path, "PNG"),
    "transparent.png": save_transparent,
    "turned.jpg": save_turned,
    "turned.tif": save_turned,
    "phone.heic": lambda path: path.write_bytes(
        Path(__file__).with_name("drawing.heic").read_bytes()
    ),
}


@pytest.mark.parametrize("name", SAVERS)
def test_a_picture_is_read_as_a_person_sees_it(tmp_path, name):
    SAVERS[name](tmp_path / name)
    assert distance(read_picture(tmp_path / name), drawing()) < 4


@pytest.mark.parametrize(
    ("name", "kind", "white"),
    [("a.png", np.uint16, 65535), ("b.tif", np.int32, 65535), ("c.tif", np.float32, 1)],
)
def test_deep_greys_look_like_shallow_ones(tmp_path, name, kind, white):
    grey = drawing().convert("L")
    Image.fromarray((np.asarray(grey) / 255 * white).astype(kind)).save(tmp_path / name)
    assert distance(read_picture(tmp_path / name), grey.convert("RGB")) < 1


def test_transparency_in_deep_grey_is_white(tmp_path):
    Image.fromarray(np.array([[0, 30000]], np.uint16)).save(tmp_path / "a.png", transparency=0)
    assert np.asarray(read_picture(tmp_path / "a.png"))[0, :, 0].tolist() == [255, 117]


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 3000), (700, 1), (4000, 3000)])
def test_any_size_becomes_a_modest_square(tmp_path, size):
    Image.new("RGB", size, "black").save(tmp_path / "a.jpg")
    square = on_white_square(read_picture(tmp_path / "a.jpg"))
    assert square.width == square.height <= 768
    assert np.asarray(square).min() == 0
    (thumbnail,) = thumbnails([[str(tmp_path / "a.jpg")]])
    assert len(thumbnail)


def test_too_many_pixels_are_refused_before_decoding(tmp_path):
    (tmp_path / "a.ppm").write_bytes(b"P5 20000 20000 255\n")
    with pytest.raises(mmkg.InputError, match="exceeds limit"):
        read_picture(tmp_path / "a.ppm")


def picture_names(data, id_):
    return [Path(path).name for path in data.graph["entity"].pictures[data.graph.entities[id_]]]


def test_files_find_their_entities_and_the_rest_is_reported(tmp_path):
    write_rows(tmp_path / "triples.tsv", SHOP)
    images = tmp_path / "images"
    (images / "jug").mkdir(parents=True)
    decomposed = unicodedata.normalize("NFD", "Köln.png")
    for name in ("jug/a.png", "jug/b.png", "TRAY.JPG", decomposed, "stray.png"):
        drawing().save(images / name)
    for name in ("jug/Thumbs.db", ".DS_Store", "._tin.png"):
        (images / name).write_text("not a picture")
    (images / "tin.jpg").write_text("<html>")
    (images / "clay.jpg").write_bytes((images / "TRAY.JPG").read_bytes()[:-200])

    assert picture_names(mmkg.load_dataset(tmp_path), "jug") == ["a.png", "b.png"]
    about = mmkg.inspect(tmp_path)
    assert (about["with_image"], about["pictures"]) == (3, 4)
    assert [Path(path).name for path in about["unreadable_pictures"]] == ["clay.jpg", "tin.jpg"]
    assert about["warnings"][0] == "1 picture matching no entity: stray.png."


def test_a_table_names_pictures_by_path(tmp_path):
    write_rows(tmp_path / "triples.tsv", SHOP)
    (tmp_path / "images").mkdir()
    for name in ("a, b.png", "c.png", "d.png"):
        drawing().save(tmp_path / "images" / name)
    rows = [
        ("id", "photo"),
        ("jug", "images\\a, b.png"),
        ("tray", "https://example.org/a.png|c.png; d.png; gone.png"),
    ]
    write_rows(tmp_path / "entities.tsv", rows)
    data = mmkg.load_dataset(tmp_path)
    assert picture_names(data, "jug") == ["a, b.png"]
    assert picture_names(data, "tray") == ["c.png", "d.png"]
    assert data.warnings[0] == "1 picture named but not found: gone.png."
    assert "never fetched" in data.warnings[1]


def test_a_table_outranks_file_names(tmp_path):
    write_rows(tmp_path / "triples.tsv", [("1", "next", "2")])
    write_rows(tmp_path / "entities.tsv", [("id", "image"), ("1", "2.png"), ("2", "1.png")])
    (tmp_path / "images").mkdir()
    for name in ("1.png", "2.png"):
        drawing().save(tmp_path / "images" / name)
    assert picture_names(mmkg.load_dataset(tmp_path), "1") == ["2.png"]


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_a_path_leads_outside_only_where_allowed(tmp_path, way):
    folder, outside = tmp_path / "data", tmp_path / "private/a.png"
    outside.parent.mkdir()
    drawing().save(outside)
    write_rows(folder / "triples.tsv", SHOP)
    (folder / "link.png").symlink_to(outside)
    path = {"relative": "../private/a.png", "absolute": str(outside), "link": "link.png"}[way]
    write_rows(folder / "entities.tsv", [("id", "image"), ("jug", path)])
    with pytest.raises(mmkg.InputError, match=r"line 2: .*--allow-folder"):
        mmkg.load_dataset(folder, allow_folders=str(tmp_path / "elsewhere"))
    assert picture_names(mmkg.load_dataset(folder, allow_folders=[outside.parent]), "jug") == [
        "a.png"
    ]


def test_a_shared_placeholder_is_reported(tmp_path):
    write_rows(tmp_path / "triples.tsv", grouped_facts())
    (tmp_path / "images").mkdir()
    for item in range(12):
        drawing(offset=max(item, 5)).save(tmp_path / f"images/item{item}.bmp")
    (warning,) = mmkg.inspect(tmp_path)["warnings"]
    assert warning.startswith("6 entities share one picture")
