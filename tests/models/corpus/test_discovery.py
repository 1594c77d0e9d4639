from pretraining_corpora import write_domainnet, write_imagenet, write_sbu

from bench.models.corpus import discovery


def test_class_images_map_wordnet_ids_to_names():
    class_names = {image.text for image in discovery.iterate_class_images(write_imagenet())}
    assert class_names == {"snail", "pizza", "lawn mower"}


def test_style_images_follow_domainnet_training_list():
    styles = [image.text for image in discovery.iterate_style_images(write_domainnet())]
    assert styles == ["real"] * 8 + ["sketch"] * 12 + ["painting"] * 12


def test_captioned_images_include_tar_members():
    images = list(discovery.iterate_captioned_images(write_sbu()))
    assert [image.text for image in images] == [f"a sun {index}" for index in (*range(12), 0, *range(12))]
    assert images[5].source.open().read() == images[18].source.read_bytes()
