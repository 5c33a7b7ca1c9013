"""Decoding a picture file into what a person would see."""

import contextlib
import io
from pathlib import Path

import numpy as np
import pi_heif
from PIL import Image, ImageCms, ImageOps

from mmkg.errors import InputError, first_line

pi_heif.register_heif_opener()

# Named, because some other formats that Pillow knows (EPS) run an outside program.
FORMATS = ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM", "ICO")
LONGEST_SIDE = 768


def read_picture(path: Path | str) -> Image.Image:
    """The picture upright, in sRGB, on white, and at most `LONGEST_SIDE` pixels long."""
    try:
        with Image.open(path, formats=FORMATS) as stored:
            stored.draft(None, (LONGEST_SIDE // 2, LONGEST_SIDE // 2))
            upright = ImageOps.exif_transpose(stored)
        picture = _as_srgb(_in_eight_bits(upright))
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{path}: not a picture in a known format") from error
    except Exception as error:  # Decoders raise errors of every class on damaged files.
        raise InputError(f"{path}: {first_line(error)}") from error
    return shrunk(picture, LONGEST_SIDE)


def shrunk(picture: Image.Image, side: int) -> Image.Image:
    """At most `side` pixels long, and at least one wide. The `picture` itself may change."""
    # From version 13 on, Pillow's thumbnail rounds such a strip down to nothing.
    if min(picture.size) * side < max(picture.size):
        return picture.resize((side, 1) if picture.width > picture.height else (1, side))
    picture.thumbnail((side, side))
    return picture


def on_white_square(picture: Image.Image) -> Image.Image:
    """Pad to a square, so that an encoder's centre crop cuts nothing off."""
    side = max(picture.size)
    square = Image.new("RGB", (side, side), "white")
    square.paste(picture, ((side - picture.width) // 2, (side - picture.height) // 2))
    return square


def _in_eight_bits(picture: Image.Image) -> Image.Image:
    """Pillow clips deep greys at 255 when it converts, which would turn them white."""
    if not picture.mode.startswith(("I", "F")):
        return picture
    levels = np.nan_to_num(np.asarray(picture, dtype=np.float32))
    peak = float(levels.max())
    if picture.mode.startswith("I;16"):
        white = 65535.0
    else:
        white = next((top for top in (1.0, 255.0, 65535.0) if peak <= top), peak)
    if "transparency" in picture.info:
        levels[levels == picture.info["transparency"]] = white
    return Image.fromarray((levels.clip(0) * (255 / white)).round().astype(np.uint8))


def _as_srgb(picture: Image.Image) -> Image.Image:
    profile = picture.info.get("icc_profile")
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    if profile and picture.mode in ("RGB", "CMYK"):
        # Viewers ignore a profile that is damaged or of another colour space.
        with contextlib.suppress(ImageCms.PyCMSError):
            srgb = ImageCms.createProfile("sRGB")
            converted = ImageCms.profileToProfile(
                picture, io.BytesIO(profile), srgb, outputMode="RGB"
            )
            picture = converted or picture
    return picture.convert("RGB")
