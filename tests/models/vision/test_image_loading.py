import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import ExifTags, Image

from bench import pictures


@pytest.mark.parametrize("mode", ["CMYK", "L", "P", "1", "RGBA", "LA", "I;16"])
def test_load_converts_any_mode_to_rgb(mode):
    Image.new(mode, (1, 1)).save("misnamed.jpg", "TIFF")
    assert pictures.load(Path("misnamed.jpg")).mode == "RGB"


def test_load_applies_exif_orientation():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (4, 2)).save("rotated.jpg", exif=exif)
    assert pictures.load(Path("rotated.jpg")).size == (2, 4)


def test_load_composites_transparency_on_white():
    Image.new("RGBA", (1, 1)).save("transparent.png")
    assert pictures.load(Path("transparent.png")).getpixel((0, 0))[0] == 255


def test_load_scales_16_bit_values():
    Image.new("I;16", (1, 1), 2**15).save("16-bit.png")
    assert pictures.load(Path("16-bit.png")).getpixel((0, 0))[0] == 128


def test_process_image_decodes_one_large_image_at_a_time(monkeypatch):
    monkeypatch.setattr(pictures, "MAX_CONCURRENT_PIXELS", 10)
    Image.new("RGB", (4, 4)).save("large.png")
    events = []

    def record_events(image):
        events.append("start")
        time.sleep(0.02)
        events.append("end")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(pictures.process_image, [Path("large.png")] * 3, [record_events] * 3))
    assert events == ["start", "end"] * 3
