"""The command-line options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

ConfigFile = Annotated[
    Path | None,
    Option("--config", "-c", metavar="FILE", help="The config file. Default: ./bench.toml, else the built-in demo."),
]
Models = Annotated[list[str] | None, Option("--model", "-m", help="Overrides the config's models. Repeatable.")]
Tasks = Annotated[list[str] | None, Option("--task", "-t", help="Overrides the config's tasks. Repeatable.")]
Seeds = Annotated[list[int] | None, Option("--seed", help="Overrides the config's seeds. Repeatable.")]
Model = Annotated[str | None, Option("--model", "-m", help="The model. Default: the config's, if it has only one.")]
Task = Annotated[str | None, Option("--task", "-t", help="The task. Default: the config's, if it has only one.")]
Seed = Annotated[
    int | None, Option("--seed", min=0, max=2**32 - 1, help="The seed or fold number. Default: the config's first.")
]
On = Annotated[
    Literal["test", "dev"],
    Option("--on", help="The scored split. dev is the dev rows that selection does not use; it is not ranked."),
]
Limit = Annotated[int | None, Option("--limit", min=1, metavar="N", help="Use a fixed random subset of N samples.")]
Data = Annotated[
    Path | None,
    Option("--data", metavar="DIR", help="The data directory. Default: the config's, else BENCH_DATA, else the cache."),
]
Out = Annotated[
    Path | None, Option("--out", metavar="DIR", help="The output directory. Default: runs/ beside the config.")
]
Device = Annotated[str | None, Option("--device", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str | None, Option("--precision", help="auto, float32, bfloat16, float16 or, on a CPU, int8.")]
Refresh = Annotated[bool, Option("--refresh", help="Update checkpoints to their latest Hub revisions.")]
Format = Annotated[Literal["markdown", "json"], Option("--format", help="The output format.")]
