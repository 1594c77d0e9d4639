"""Writes small pre-training corpora in the layouts of the real ones."""

import io
import tarfile
from pathlib import Path

from PIL import Image

UNDECODABLE_IMAGE_COUNT = 3


def write_image(path, gray_level=0, mode="RGB", image_format="JPEG"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (20, 16), gray_level).convert(mode).save(path, image_format)


def write_imagenet():
    """Write three classes and one undecodable image. The class "lawn mower" is not a single token."""
    for index in range(12):
        for wordnet_id, mode in (("n01944390", "CMYK"), ("n07873807", "L"), ("n03649909", "RGB")):
            path = f"imagenet/train/{wordnet_id}/{wordnet_id}_{index}.JPEG"
            write_image(path, index, mode, "PNG" if mode == "L" else "JPEG")
        write_image(f"imagenet/val/{index}.JPEG")
    Path("imagenet/train/n01944390/broken.JPEG").write_bytes(b"<html>")
    return Path("imagenet")


def write_domainnet():
    """Write four styles of 12 images. A training list selects 8 images of the style "real"."""
    for index in range(12):
        for style in ("real", "sketch", "painting", "clipart"):
            write_image(f"domainnet/{style}/axe/{style}_{index}.jpg", index)
    Path("domainnet/real_train.txt").write_text("".join(f"real/axe/real_{index}.jpg 0\n" for index in range(8)))
    return Path("domainnet")


def write_sbu():
    """Write 12 captioned images as a directory and again as a tar shard, which also has one undecodable image."""
    for index in range(12):
        write_image(f"sbu/00000/{index:09}.jpg", index)
        Path(f"sbu/00000/{index:09}.txt").write_text(f"a sun {index}")
    with tarfile.open("sbu/00001.tar", "w") as shard:
        for file in sorted(Path("sbu/00000").iterdir()):
            shard.add(file, f"1{file.name}")
        shard.addfile(tarfile.TarInfo("9.jpg"), io.BytesIO())
        shard.add("sbu/00000/000000000.txt", "9.txt")
    return Path("sbu")


def write_photos():
    """Write 12 images without text, and one truncated image."""
    for index in range(12):
        write_image(f"photos/2020/{index}.png", index, image_format="PNG")
    Path("photos/truncated.png").write_bytes(Path("photos/2020/0.png").read_bytes()[:45])
    return Path("photos")
