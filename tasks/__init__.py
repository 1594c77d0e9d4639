"""The built-in tasks and pre-training corpora. Their adapters are imported on use."""

from bench.registry import FILE_TASK_PRESET, Preset


def _create_catalogue_preset(dataset: str, kind: str, summary: str) -> Preset:
    return Preset(
        f"{__name__}.catalogue:CatalogueTask",
        f"{kind}: {summary}",
        {"dataset": dataset, "kind": kind, "split": "full" if kind == "mabsa" else "few1"},
        fixed=("dataset", "kind"),
        published=f"{__name__}.published:ROWS",
    )


def _create_demo_preset(kind: str) -> Preset:
    return Preset(
        f"{__name__}.demo.task:DemoTask",
        f"{kind}: the embedded, model-labelled demo set",
        {"kind": kind},
        fixed=("kind",),
    )


PRESETS = {
    "mvsa-s": _create_catalogue_preset("mvsa-s", "coarse", "MVSA-Single tweets, three polarities"),
    "mvsa-m": _create_catalogue_preset("mvsa-m", "coarse", "MVSA-Multiple tweets, three polarities"),
    "tumemo": _create_catalogue_preset("tumemo", "coarse", "TumEmo Tumblr posts, seven emotions"),
    "twitter15": _create_catalogue_preset("twitter15", "aspect", "Twitter-15, the polarity of a given aspect"),
    "twitter17": _create_catalogue_preset("twitter17", "aspect", "Twitter-17, the polarity of a given aspect"),
    "masad": _create_catalogue_preset("masad", "aspect", "MASAD Flickr posts, two polarities"),
    "twitter15-mabsa": _create_catalogue_preset("twitter15", "mabsa", "Twitter-15, aspects and their polarities"),
    "twitter17-mabsa": _create_catalogue_preset("twitter17", "mabsa", "Twitter-17, aspects and their polarities"),
    "demo-coarse": _create_demo_preset("coarse"),
    "demo-aspect": _create_demo_preset("aspect"),
    "demo-mabsa": _create_demo_preset("mabsa"),
    FILE_TASK_PRESET: Preset(f"{__name__}.file_task:FileTask"),
}

CORPORA = {
    "pretrain-small": Preset(
        f"{__name__}.small_corpus:SmallCorpus", "2,140 images that substitute for ImageNet, DomainNet and SBU"
    ),
    "demo": Preset(f"{__name__}.demo.corpus:DemoCorpus", "a few generated drawings, for the demo grid"),
}
