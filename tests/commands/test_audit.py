import struct
import zlib
from pathlib import Path

import pytest
from helpers import write_config, write_samples
from PIL import Image
from task_files import write_overlapping_task


@pytest.fixture
def audit(run_cli):
    write_overlapping_task()
    return run_cli("data", "check", "custom", "--format", "json").json


def test_audit_counts_labels(audit):
    assert audit["splits"]["train"]["labels"] == {"no": 2, "yes": 4}


def test_audit_counts_duplicates_within_a_split(audit):
    train = audit["splits"]["train"]
    assert (train["duplicates"], train["conflicting_duplicates"]) == (2, 2)


def test_audit_counts_unreadable_images(audit):
    dev = audit["splits"]["dev"]
    assert (dev["missing_pictures"], dev["broken_pictures"]) == (1, 1)


def test_audit_counts_overlap_with_the_test_split(audit):
    expected = {"repeated_rows": 2, "same_text": 3, "same_picture": 2, "repeated_ids": ["test-1", "test-4"]}
    assert audit["overlap"]["train"] == expected


def test_audit_text_lists_a_broken_image(run_cli):
    write_overlapping_task()
    assert "broken.png" in run_cli("data", "check", "custom").out


def test_audit_finds_the_duplicates_in_masad(run_cli, real_data):
    overlap = run_cli("data", "check", "masad", "--data", real_data, "--format", "json").json["overlap"]
    assert (overlap["full train"]["repeated_rows"], overlap["train"]["repeated_rows"]) == (1660, 13)


@pytest.mark.parametrize("side_length", [16_000, 40_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_audit_rejects_an_image_whose_header_exceeds_the_pixel_limit(run_cli, side_length):
    Image.new("1", (1, 1)).save("0.png")
    content = Path("0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side_length, side_length) + content[24:29]
    Path("0.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    write_config(tasks={"custom": write_samples("samples.csv") | {"images": "{id}.png"}})
    assert "0.png has more than the limit of 250 million pixels" in run_cli("data", "check", "custom", code=2).err
