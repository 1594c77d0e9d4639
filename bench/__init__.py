"""A benchmark harness for multimodal sentiment analysis.

`Bench` is the Python API. Adapters import from `bench.contracts` and `bench.settings`.
"""

from bench.errors import BenchError, RunsFailed
lazy from bench.api import Bench  # it imports pandas, which the command line does not need

__all__ = ["Bench", "BenchError", "RunsFailed"]
