from collections import Counter
from pathlib import Path

import pytest
from helpers import load_datasets, write_config, write_samples
from task_files import get_ids, load_file_task, load_from_content

from bench import BenchError
from bench.contracts import Example
from bench.data.splits import exclude_examples, split_dev

TWO_ASPECTS_CSV = "text,aspect,label\n" + "".join(
    f"text {index},{term},{'good' if index % 5 else 'bad'}\n" for index in range(100) for term in "xy"
)


def count_labels(examples):
    return Counter(example.label for example in examples)


def load_aspect_dataset(seed=1):
    return load_from_content(TWO_ASPECTS_CSV, train_content=TWO_ASPECTS_CSV, kind="aspect", seed=seed)


def load_two_seeds(settings):
    return load_datasets({"custom": settings}, seeds=[1, 2]).values()


@pytest.fixture
def single_file_settings():
    return write_samples("samples.csv", 300)


@pytest.fixture
def folds():
    return load_datasets({"custom": write_samples("samples.csv", 100) | {"folds": 4, "group": "Author"}}, seeds=[13])


def test_dev_split_is_independent_of_the_seed():
    assert load_aspect_dataset(seed=1).training == load_aspect_dataset(seed=2).training


def test_dev_split_is_stratified():
    assert count_labels(load_aspect_dataset().training.dev) == {"good": 16, "bad": 4}


def test_dev_split_shares_no_text_with_train():
    training = load_aspect_dataset().training
    assert not {example.text for example in training.train} & {example.text for example in training.dev}


def test_single_file_split_is_independent_of_the_seed(single_file_settings):
    first, second = load_two_seeds(single_file_settings)
    assert first.test == second.test


def test_single_file_split_is_stratified(single_file_settings):
    assert count_labels(load_file_task(single_file_settings).test) == {"yes": 40, "no": 20}


def test_single_file_split_covers_every_row(single_file_settings):
    dataset = load_file_task(single_file_settings)
    assert len(get_ids([*dataset.training.train, *dataset.training.dev, *dataset.test])) == 300


def test_single_file_split_is_independent_of_row_order(single_file_settings):
    expected_ids = get_ids(load_file_task(single_file_settings).test)
    header, *rows = Path("samples.csv").read_text().splitlines()
    Path("samples.csv").write_text("\n".join([header, *reversed(rows)]))
    assert get_ids(load_file_task(single_file_settings).test) == expected_ids


def test_single_file_split_depends_on_split_seed(single_file_settings):
    default_ids = get_ids(load_file_task(single_file_settings).test)
    assert get_ids(load_file_task(single_file_settings | {"split_seed": 1}).test) != default_ids


def test_folds_replace_the_seeds(folds):
    assert list(folds) == [1, 2, 3, 4]


def test_folds_test_each_row_once(folds):
    assert sorted(int(example.id) for fold in folds.values() for example in fold.test) == list(range(100))


def test_folds_keep_each_group_in_one_split(folds):
    for fold in folds.values():
        splits = (fold.training.train, fold.training.dev, fold.test)
        assert sum(len({int(example.id) // 5 for example in split}) for split in splits) == 20


def test_folds_are_stratified(folds):
    for fold in folds.values():
        assert 7 <= count_labels(fold.test)["no"] <= 10


def test_shots_sets_the_count_of_each_label(single_file_settings):
    training = load_file_task(single_file_settings | {"shots": 4}).training
    assert count_labels(training.train) == count_labels(training.dev) == {"yes": 4, "no": 4}


def test_few_shot_draw_is_a_subset_of_a_larger_draw(single_file_settings):
    smaller, larger = (load_file_task(single_file_settings | {"shots": shots}) for shots in (4, 8))
    assert get_ids(smaller.training.train) < get_ids(larger.training.train)


def test_few_shot_seed_changes_only_the_training_data(single_file_settings):
    first, second = load_two_seeds(single_file_settings | {"shots": 4})
    assert get_ids(first.training.train) != get_ids(second.training.train)
    assert first.test == second.test


def test_few_shot_draw_keeps_the_majority_label_of_the_pool(single_file_settings):
    assert load_file_task(single_file_settings | {"shots": 4}).brief.majority_label == "yes"


def test_train_share_is_stratified(single_file_settings):
    training = load_file_task(single_file_settings | {"train_share": 0.125}).training
    assert count_labels(training.train) == {"yes": 18, "no": 9}


def test_shots_sweep_gives_a_row_for_each_value(run_cli, single_file_settings):
    tasks = {"custom": single_file_settings | {"sweep": {"shots": [2, 4]}}, "demo-mabsa": {"shots": 2}}
    write_config(tasks=tasks, seeds=[1, 2])
    rows = run_cli("run", "--format", "json").json
    expected = [("custom", "2 per class"), ("custom", "4 per class"), ("demo-mabsa", "2 per class")]
    assert [(row["task"], row["training"]) for row in rows] == expected
    assert all(row["seeds"] == [1, 2] for row in rows)


def test_shots_above_the_label_count_is_rejected(single_file_settings):
    with pytest.raises(BenchError, match="only 72 rows of 'no'"):
        load_file_task(single_file_settings | {"shots": 100})


def test_split_dev_keeps_case_and_spacing_variants_together():
    examples = [Example(text, text, label="yes") for n in range(20) for text in (f"post {n}", f"POST  {n}")]
    train, dev = ({example.text.split()[1] for example in split} for split in split_dev(examples, 0.5, 0))
    assert (len(train), len(dev), train & dev) == (10, 10, set())


def test_exclude_examples_ignores_case_and_spacing():
    assert not exclude_examples([Example("1", "A  post")], [Example("2", "a post")])


def test_exclude_examples_keeps_other_image_only_samples():
    first, second = (Example(name, "", Path(name)) for name in ("a.png", "b.png"))
    assert exclude_examples([first, second], [first]) == [second]
