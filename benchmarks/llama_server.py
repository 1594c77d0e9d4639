"""Runs llama.cpp's `llama-server` on loopback, and searches for its fastest options."""

import socket
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import httpx2
import tenacity
import torch

START_TIMEOUT_S = 120


@dataclass(frozen=True)
class ServerOptions:
    weight_type: str = "Q8_0"
    slots: int = 8
    unified_cache: bool = False
    """The slots use one buffer. Each still has its own copy of the demonstrations' keys and values."""
    flash_attention: bool = False
    draft_tokens: int = 0
    """The length of the drafts of n-gram speculative decoding, or 0 for none."""

    def __str__(self) -> str:
        features = {
            "unified cache": self.unified_cache,
            "flash attention": self.flash_attention,
            f"drafts of {self.draft_tokens}": self.draft_tokens,
        }
        return ", ".join([self.weight_type, f"{self.slots} slots", *(name for name in features if features[name])])

    def build_arguments(self, sequence_length: int) -> list[str]:
        """Return the server's arguments for sequences of up to `sequence_length` tokens."""
        arguments = f"--parallel {self.slots} --ctx-size {sequence_length * self.slots} --cache-ram 0"
        arguments += f" --threads {torch.get_num_threads()} --flash-attn {'on' if self.flash_attention else 'off'}"
        arguments += " --kv-unified" if self.unified_cache else " --no-kv-unified"
        if self.draft_tokens:
            arguments += " --spec-type ngram-simple --spec-ngram-simple-size-n 2"
            arguments += f" --spec-ngram-simple-size-m {self.draft_tokens}"
        return arguments.split()


class LlamaServer:
    def __init__(self, client: httpx2.Client, slot_count: int) -> None:
        self.client = client
        self.slot_count = slot_count

    def cache_prefix(self, prefix: Sequence[int]) -> None:
        """Encode `prefix` once, and copy it to every slot."""
        self._post_completion({"prompt": prefix, "n_predict": 1, "id_slot": 0})
        for slot in range(self.slot_count):
            action = {"action": "restore" if slot else "save"}
            self.client.post(f"/slots/{slot}", params=action, json={"filename": "prefix"}).raise_for_status()

    def complete_prompts(self, prompts: Sequence[Sequence[int]], fields: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Return the greedy completion of each of `prompts`. `fields` are added to each request."""
        with ThreadPoolExecutor(2 * self.slot_count) as pool:  # a request is queued for each slot that becomes free
            return list(pool.map(lambda prompt: self._post_completion({"prompt": prompt, **fields}), prompts))

    def _post_completion(self, fields: Mapping[str, Any]) -> Any:
        greedy = {"samplers": ["top_k"], "top_k": 1}
        return self.client.post("/completion", json=greedy | dict(fields)).raise_for_status().json()


@contextmanager
def start_server(
    executable: Path, model_file: Path, options: ServerOptions, prefix: Sequence[int], suffix_length: int
) -> Iterator[LlamaServer]:
    """Yield a server whose slots all hold `prefix`, and have space for `suffix_length` more tokens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [executable, "--model", model_file, "--host", "127.0.0.1", "--port", str(port), "--log-verbosity", "1"]
    command += ["--slot-save-path", model_file.parent]
    with (
        subprocess.Popen([*command, *options.build_arguments(len(prefix) + suffix_length)]) as process,
        httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False) as client,
    ):
        try:
            stop = tenacity.stop_after_delay(START_TIMEOUT_S)
            tenacity.Retrying(stop=stop, wait=tenacity.wait_fixed(0.1))(
                lambda: client.get("/health").raise_for_status()
            )
            server = LlamaServer(client, options.slots)
            server.cache_prefix(prefix)
            yield server
        finally:
            process.kill()


def search_options(
    choices: Mapping[str, Sequence[Any]], measure_time: Callable[[ServerOptions], float]
) -> ServerOptions:
    """Return the options with the least `measure_time`, by trying the `choices` of one field after another."""
    best = ServerOptions(**{name: values[0] for name, values in choices.items()})
    times: dict[ServerOptions, float] = {}
    for name, values in choices.items():
        if len(values) == 1:
            continue
        for options in [best, *(replace(best, **{name: value}) for value in values)]:
            if options not in times:
                times[options] = measure_time(options)
                print(f"  llama-server, {options}: {times[options]:.0f} s per 500 dev samples", flush=True)
        best = min(times, key=times.__getitem__)
    return best
