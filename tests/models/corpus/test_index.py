import tracemalloc
from contextlib import closing
from pathlib import Path

import pytest

from bench.models.corpus import index as corpus_index
from bench.models.corpus.discovery import CorpusImage


@pytest.fixture(autouse=True)
def skip_decoding(monkeypatch):
    monkeypatch.setattr(corpus_index, "_is_decodable", bool)


@pytest.fixture
def index():
    """Two objectives with 30 images each. Every image has three texts, and so three items."""

    def iterate_images(objective):
        for image_index in range(30):
            name = f"{objective}-{image_index}.jpg"
            yield from (CorpusImage(name, Path(name), f"text {text_index}") for text_index in range(3))

    images = {objective: iterate_images(objective) for objective in ("caption", "class")}
    corpus_index.build_index(Path("index.sqlite"), images, dev_share=0.3, seed=0)
    index = corpus_index.CorpusIndex(Path("index.sqlite"))
    with closing(index.database):
        yield index


def list_caption_splits(index):
    return [
        [item for item in items if item.objective == "caption"]
        for items in (index.iterate_train_items("0"), index.iterate_dev_items())
    ]


def test_index_assigns_each_image_to_one_split(index):
    train_names, dev_names = ({item.name for item in items} for items in list_caption_splits(index))
    assert train_names
    assert dev_names
    assert train_names.isdisjoint(dev_names)


def test_sample_negative_returns_other_image_of_same_split(index):
    for items in list_caption_splits(index):
        names = {item.name for item in items}
        assert all(index.sample_negative(item, "0").name in names - {item.name} for item in items)


def test_index_memory_is_independent_of_corpus_size():
    def measure_peak_bytes(image_count):
        tracemalloc.start()
        images = (CorpusImage(f"{i}.jpg", Path(f"{i % 2}.jpg"), "text") for i in range(image_count))
        index_file = Path(f"{image_count}.sqlite")
        corpus_index.build_index(index_file, {"caption": images}, dev_share=0.1, seed=0)
        index = corpus_index.CorpusIndex(index_file)
        assert sum(1 for _ in index.iterate_train_items("0")) + sum(1 for _ in index.iterate_dev_items()) == image_count
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(1000) * 1.5 > measure_peak_bytes(10_000)
