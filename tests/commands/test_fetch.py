"""`bench data fetch`."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from helpers import load_datasets, write_config
from servers import serving

from bench.data.download import download_files
from bench.planning.inputs import select_prior_samples
from bench.tasks import downloads


def test_fetch_reports_failed_downloads(run_cli):
    with serving(lambda _: (404, b"")) as url:
        result = run_cli("data", "fetch", "masad", "--data", "data", "--mirror", url, code=1)
    assert "404" in result.err
    assert "0 of 7 files" in result.out
    assert "DrJZhou/MASAD" in result.out


@pytest.mark.parametrize(
    ("task_settings", "options", "expected"),
    [
        ({}, [], 1656),
        ({}, ["--all-images"], 3502),
        ({"split": "full"}, [], 3502),
        ({"shots": 4}, [], 3502),
        ({"images": "captions"}, [], 0),
    ],
)
def test_fetch_selects_images_for_the_task(run_cli, monkeypatch, task_settings, options, expected):
    requested = []
    monkeypatch.setattr("bench.commands.fetch.download_files", lambda downloads, *_: requested.extend(downloads) or [])
    write_config(tasks={"twitter15": task_settings})
    run_cli("data", "fetch", "twitter15", *options)
    assert sum(download.path.parent.name == "images" for download in requested) == expected


@pytest.mark.parametrize("name", ["mvsa-s", "twitter15", "twitter17"])
@pytest.mark.parametrize("split", ["few1", "few2"])
def test_default_downloads_cover_a_few_shot_run(real_data, name, split):
    dataset = load_datasets({name: {"split": split}}, data=real_data)[1]
    splits = [dataset.training.train, dataset.training.dev, dataset.load_held_out_dev(), dataset.test]
    images = {sample.image for samples in (*splits, select_prior_samples(dataset)) for sample in samples}
    assert images <= {download.path for download in downloads.list_downloads(name, real_data)}


@pytest.mark.parametrize("name", ["twitter15", "mvsa-s", "pretrain-small"])
def test_real_files_match_their_pinned_checksums(real_data, name):
    """Images that are not in the data directory are skipped."""
    present = [download for download in downloads.list_downloads(name, real_data) if download.path.exists()]
    files = {urlsplit(download.url).path: download.path for download in present}
    copies = [replace(download, path="data" / download.path.relative_to(real_data)) for download in present]
    with serving(lambda request: (200, files[request.path].read_bytes())) as url:
        assert download_files(copies, Path("data"), url) == []
    assert copies
    assert all(download.path.exists() for download in copies)
