import pytest
from task_files import load_adapter_dataset


@pytest.fixture(params=["demo-coarse", "demo-aspect", "demo-mabsa"])
def dataset(request):
    return load_adapter_dataset(request.param, {})


@pytest.fixture
def image_only_examples(dataset):
    return [example for example in dataset.test if example.part == "picture-only"]


def test_image_only_part_has_each_text_with_every_label(image_only_examples):
    pairs = {(example.text, example.label or example.aspects[0].label) for example in image_only_examples}
    texts = {example.text for example in image_only_examples}
    assert len(pairs) == len(image_only_examples) == 3 * len(texts) == 36


def test_image_only_part_has_distinct_images(image_only_examples):
    assert len({example.image.read_bytes() for example in image_only_examples}) == 36


def test_train_split_shares_no_text_with_test(dataset):
    assert not {example.text for example in dataset.training.train} & {example.text for example in dataset.test}
