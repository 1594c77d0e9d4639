import pytest
from task_files import CLEAN_CSV, load_from_content

from bench import BenchError


def test_mistyped_training_label_is_rejected():
    with pytest.raises(BenchError, match=r"line 7: the label 'goood'.*Did you mean 'good'"):
        load_from_content(CLEAN_CSV, train_content=CLEAN_CSV + "x,goood\n")


@pytest.mark.parametrize(("label", "copy_count"), [("-100", 1), ("unsure", 5)])
def test_outlier_training_label_is_rejected(label, copy_count):
    content = "text,label\n" + f"x,{label}\n" + "a,good\nb,bad\n" * 2 * copy_count
    with pytest.raises(BenchError, match=rf"train\.txt, line 2: the label '{label}' occurs in 1 of"):
        load_from_content(CLEAN_CSV, train_content=content)


@pytest.mark.parametrize(("label", "settings"), [("neutral", {}), ("unsure", {"labels": ["good", "bad", "unsure"]})])
def test_rare_standard_or_listed_label_is_accepted(label, settings):
    content = f"text,label\nx,{label}\n" + "".join(f"a{index},good\nb{index},bad\n" for index in range(10))
    assert label in load_from_content(CLEAN_CSV, train_content=content, **settings).brief.labels
