"""Renders the demo images. Each is determined by its path, and is written to the cache once."""

import math
import random
from pathlib import Path
from typing import Literal

lazy from PIL import Image, ImageDraw, ImageFilter, ImageOps

from bench.system.files import get_cache_directory, write_atomically

Motif = Literal["sun", "storm", "house", "pattern"]
Style = Literal["real", "sketch", "painting"]

IMAGE_SIZE = 224

# Both palettes are keyed by `held_out`: test images have colours and offsets that no training image has. Within a
# split, all motifs share the backgrounds, so the background is independent of the label.
_BACKGROUNDS = {False: ["#cfe8fa", "#f4efe2", "#dfe9dc", "#e6e0f0"], True: ["#bfe0e6", "#f6e3e0", "#e9e9e9", "#d5dcf5"]}
_COLORS = {
    "sun": {False: ["#ffd21f", "#ffb81f", "#f7e03c"], True: ["#ff9f2e", "#f2c14e", "#ffe75e"]},
    "storm": {False: ["#4a4f59", "#5c6370", "#363b44"], True: ["#474066", "#3d5561", "#6b6660"]},
    "house": {False: ["#b5835a", "#a9a9a0", "#c9766b"], True: ["#8fa37e", "#c2a878", "#9c8bb0"]},
    "pattern": {False: ["#7aa6c2", "#c27a9e", "#8fbf8f"], True: ["#b08fd0", "#5fb3b3", "#d0a070"]},
}


def get_image_directory() -> Path:
    """Return the cache directory of the demo images."""
    return get_cache_directory() / "demo-1"  # increment the suffix when the images change


def ensure_image(relative_path: str, motif: Motif, *, held_out: bool = False, style: Style = "real") -> Path:
    """Return the cached image at `relative_path`. If it does not exist, it is rendered with `motif` and `style`.

    `relative_path` seeds the random generator. `held_out` selects the test split's colours and offsets.
    """
    path = get_image_directory() / relative_path
    if not path.exists():
        image = _render_image(motif, style, held_out, random.Random(relative_path))
        with write_atomically(path) as temporary_path:
            image.save(temporary_path, "PNG")
    return path


def _render_image(motif: Motif, style: Style, held_out: bool, rng: random.Random) -> Image.Image:
    image = Image.new("RGB", (IMAGE_SIZE, IMAGE_SIZE), rng.choice(_BACKGROUNDS[held_out]))
    canvas = ImageDraw.Draw(image)
    canvas.rectangle((0, rng.randint(190, 205), IMAGE_SIZE, IMAGE_SIZE), fill="#86a876")
    offset = rng.uniform(16, 34) if held_out else rng.uniform(0, 15)
    x = IMAGE_SIZE / 2 + rng.choice((-1, 1)) * offset
    y = rng.uniform(85, 115)
    draw_motif = {"sun": _draw_sun, "storm": _draw_storm, "house": _draw_house, "pattern": _draw_pattern}[motif]
    draw_motif(canvas, x, y, rng.uniform(34, 46), rng.choice(_COLORS[motif][held_out]), rng)
    if style == "sketch":
        return ImageOps.grayscale(image).filter(ImageFilter.CONTOUR)
    if style == "painting":
        return ImageOps.posterize(image.filter(ImageFilter.GaussianBlur(5)), 3)
    return image


def _draw_sun(canvas: ImageDraw.ImageDraw, x: float, y: float, radius: float, color: str, rng: random.Random) -> None:
    ray_count = rng.randint(10, 14)
    start_angle = rng.random()
    for ray_index in range(ray_count):
        angle = start_angle + ray_index * math.tau / ray_count
        dx, dy = radius * math.cos(angle), radius * math.sin(angle)
        canvas.line((x + 1.2 * dx, y + 1.2 * dy, x + 1.8 * dx, y + 1.8 * dy), fill=color, width=6)
    canvas.circle((x, y), radius, fill=color)


def _draw_storm(canvas: ImageDraw.ImageDraw, x: float, y: float, radius: float, color: str, rng: random.Random) -> None:
    for _ in range(22):
        left, top = x + rng.uniform(-1.4, 1.5) * radius, y + rng.uniform(0.2, 1.8) * radius
        canvas.line((left, top, left - 6, top + 16), fill="#3f6fb5", width=3)
    bolt = [(0.1, 0), (-0.3, 0.9), (0, 0.9), (-0.2, 1.7), (0.45, 0.65), (0.15, 0.65), (0.45, 0)]
    canvas.polygon([(x + dx * radius, y + dy * radius) for dx, dy in bolt], fill="white", outline="black")
    for dx, dy, scale in ((-1, -0.3, 0.55), (-0.35, -0.7, 0.75), (0.45, -0.55, 0.7), (1.05, -0.25, 0.5)):
        canvas.circle((x + dx * radius, y + dy * radius), scale * radius, fill=color)


def _draw_house(canvas: ImageDraw.ImageDraw, x: float, y: float, radius: float, color: str, rng: random.Random) -> None:
    canvas.rectangle((x - radius, y, x + radius, 205), fill=color)
    canvas.polygon([(x - 1.25 * radius, y), (x, y - radius), (x + 1.25 * radius, y)], fill="#7a4b3a")
    door_left = x + rng.uniform(-0.7, 0.2) * radius
    canvas.rectangle((door_left, 165, door_left + 20, 205), fill="#50382c")
    for left in (x - 0.7 * radius, x + 0.25 * radius):
        canvas.rectangle((left, y + 12, left + 18, y + 32), fill="white", outline="black")


def _draw_pattern(
    canvas: ImageDraw.ImageDraw, x: float, y: float, radius: float, color: str, rng: random.Random
) -> None:
    for _ in range(9):
        center = x + rng.uniform(-2, 2) * radius, y + rng.uniform(-1.6, 1.6) * radius
        canvas.regular_polygon((*center, 14), rng.randint(3, 6), rng.randrange(90), fill=color)
