"""Turns untrusted images and PDFs into ones that every common model API takes.

An API that rejects one image rejects each later request of that conversation too. The decoders are
C libraries, so they run here, confined like the shell. One JSON request comes on stdin, and its
answer goes to stdout.
"""

import base64
import json
import math
import sys
from importlib import import_module
from io import BytesIO
from typing import Any, cast

import pypdfium2
from PIL import Image, ImageMath, ImageOps

from isolates import confine

Json = dict[str, Any]

_MEMORY_BYTES = 2 << 30
_MOST_PIXELS = 150_000_000
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "BMP", "TIFF", "ICO")
# Anthropic takes no longer side once a conversation has over 20 images. Others refuse tiny images.
_LONGEST, _SHORTEST = 2000, 32
# A request is at most 32 MB and 100 pages in all, so one call must take only a little of that.
_IMAGE_BYTES, _PDF_BYTES = 1_000_000, 4_000_000
_PARTS, _PAGES = 4, 20
_STRIP = 2.5  # An image that is this much longer than wide would be unreadable if scaled to fit.
_ORIENTATION = 0x112
_HUGE = 3e38


class Refused(Exception):
    pass


def _media(kind: str, data: bytes) -> list[str]:
    return [kind, base64.b64encode(data).decode()]


def _saved(image: Any, *arguments: Any, **options: Any) -> bytes:
    image.save(file := BytesIO(), *arguments, **options)
    return file.getvalue()


def _encoded(image: Image.Image, is_photo: bool) -> list[str]:
    image = image.crop((0, 0, *(max(side, _SHORTEST) for side in image.size)))  # type: ignore[arg-type]
    image.info.clear()
    if not is_photo and len(data := _saved(image, "PNG")) <= _IMAGE_BYTES:
        return _media("image/png", data)
    while len(data := _saved(image, "JPEG", quality=85)) > _IMAGE_BYTES:
        image = ImageOps.scale(image, 0.8)
    return _media("image/jpeg", data)


def _stretched(image: Image.Image, notes: list[str]) -> Image.Image:
    """Converting a deep image would clip it all to white. What is not a number becomes black."""
    deep = image.convert("F")
    is_finite = ImageMath.lambda_eval(lambda at: (abs(at["x"]) <= _HUGE) * 255, x=deep).convert("L")

    def filled(value: float) -> Image.Image:
        return Image.composite(deep, Image.new("F", deep.size, value), is_finite)

    low, high = (
        cast(float, filled(_HUGE).getextrema()[0]),
        cast(float, filled(-_HUGE).getextrema()[1]),
    )
    if low >= high:
        low, high = 0, 1 if image.mode == "F" else 65535
    notes.append(f"{low:g} is black, and {high:g} is white.")
    return filled(low).point(lambda value: (value - low) * (255.5 / (high - low)))


def _flattened(image: Image.Image) -> Image.Image:
    """An API may drop transparency, which turns black text on nothing into a black square."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    clear = image.convert("RGBA")
    flat = Image.new("RGB", image.size, "#bbb")  # Both black and white show on it.
    flat.paste(clear, mask=clear)
    return flat


def _is_fit_as_it_is(image: Image.Image, data: bytes) -> bool:
    is_opaque = image.mode in ("RGB", "L") and not image.has_transparency_data
    if not (
        image.format in ("PNG", "JPEG")
        and (is_opaque or (image.mode == "RGBA" and image.getchannel("A").getextrema()[0] == 255))
        and not getattr(image, "is_animated", False)
        and image.getexif().get(_ORIENTATION, 1) == 1
        and _SHORTEST <= min(image.size) <= max(image.size) <= _LONGEST
        and len(data) <= _IMAGE_BYTES
    ):
        return False
    try:  # Decoding forgives bad checksums and a missing end, which an API may not.
        Image.open(BytesIO(data)).verify()
    except (OSError, SyntaxError):
        return False
    return True


def _image(data: bytes, first: int | None, count: int) -> Json:
    """With `first`, a long strip is cut into parts."""
    opened = Image.open(BytesIO(data), formats=_FORMATS)
    if math.prod(opened.size) > _MOST_PIXELS:
        raise Refused(f"it has over {_MOST_PIXELS} pixels")
    notes = ["Only its first frame is shown."] * getattr(opened, "is_animated", False)
    opened.load()
    whole = {"about": "{} by {} pixels".format(*opened.size), "notes": notes, "parts": 1}
    if _is_fit_as_it_is(opened, data):
        return whole | {"media": [_media(Image.MIME[str(opened.format)], data)], "shown": 1}
    is_photo = opened.format in ("JPEG", "MPO")
    ImageOps.exif_transpose(opened, in_place=True)
    image = _flattened(_stretched(opened, notes) if opened.mode[0] in "IF" else opened)
    whole["about"] = "{} by {} pixels".format(*image.size)
    short, long = sorted(image.size)
    is_strip = first is not None and long > _STRIP * max(short, _LONGEST / 2)
    if (scale := _LONGEST / (short if is_strip else long)) < 1:
        width, height = (max(round(side * scale), 1) for side in image.size)
        image = image.resize((width, height), Image.Resampling.LANCZOS, reducing_gap=2)
        notes.append(f"It is scaled to {width} by {height}.")
    elif long < _SHORTEST:
        image = ImageOps.scale(image, 2 * _SHORTEST // long, Image.Resampling.NEAREST)
        notes.append("It is scaled to {} by {}.".format(*image.size))
    width, height = image.size
    boxes = [
        (left, top, min(left + _LONGEST, width), min(top + _LONGEST, height))
        for top in range(0, height, _LONGEST)
        for left in range(0, width, _LONGEST)
    ]
    start = (first or 1) - 1 if boxes[1:] else 0
    media = [_encoded(image.crop(box), is_photo) for box in boxes[start:][: min(count, _PARTS)]]
    return whole | {"media": media, "parts": len(boxes), "shown": len(media)}


def _pdf(data: bytes, first: int, count: int) -> Json:
    try:
        source = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pypdfium2.raw.FPDF_ERR_PASSWORD:
            raise Refused("it needs a password") from None
        raise
    pages = list(range(len(source))[first - 1 :][: min(count, _PAGES)])
    whole = {"about": f"{len(source)} page{'s' * (len(source) > 1)}", "parts": len(source)}
    is_sound = pypdfium2.raw.FPDF_DocumentHasValidCrossReferenceTable(source)
    is_encrypted = pypdfium2.raw.FPDF_GetSecurityHandlerRevision(source) >= 0
    is_as_it_is = is_sound and not is_encrypted and len(pages) == len(source)
    while pages:
        if not (is_as_it_is and len(data) <= _PDF_BYTES):
            (part := pypdfium2.PdfDocument.new()).import_pages(source, pages)
            data, is_as_it_is = _saved(part), False
        if len(data) <= _PDF_BYTES:
            return whole | {"media": [_media("application/pdf", data)], "shown": len(pages)}
        if not (
            pages := pages[: len(pages) // 2]
        ):  # One page alone is too large, as a scan can be.
            page = source[first - 1]
            picture = page.render(scale=(_LONGEST - 1) / max(page.get_size())).to_pil()
            return whole | {"media": [_encoded(picture.convert("RGB"), True)], "shown": 1}
    return whole | {"media": [], "shown": 0}


def _answer(data: bytes, kind: str, first: int | None, count: int) -> Json:
    try:
        if kind == "application/pdf":
            return _pdf(data, first or 1, count)
        return _image(data, first, count)
    except Refused as refusal:
        return {"problem": str(refusal)}
    except MemoryError:
        return {"problem": "it needs too much memory"}
    except Exception:  # The decoders raise all kinds.
        return {"problem": "it is damaged or cut short"}


def main() -> None:
    # Nothing can be imported once the filter is on.
    Image.init()
    for name in ("copy", "PIL.ImageCms"):  # Pillow loads these late, for GIF and for Lab colours.
        import_module(name)
    Image.MAX_IMAGE_PIXELS = _MOST_PIXELS * 100  # The limit above gives a clearer error.
    confine.call_filter("shell")  # As nobody, it may be unable to read the library.
    confine.limit_process(_MEMORY_BYTES)
    confine.limit_calls("shell")
    jobs = json.load(sys.stdin.buffer)
    json.dump([_answer(base64.b64decode(data), *how) for data, *how in jobs], sys.stdout)


if __name__ == "__main__":
    main()
