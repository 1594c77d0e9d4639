"""A mock of the chat completions endpoint, for the tests of API models."""

import copy
import json
import threading
from collections import Counter
from pathlib import Path

from helpers import write_config
from servers import completion

from bench.contracts import Brief, Context, Example, Sample
from bench.models.llm.api.settings import ApiSettings
from bench.models.llm.api_model import ApiModel

API_KEY = "sk-dummy-0123456789"
PRICES = {"input": 1000, "output": 2000}  # each of the mock's completions costs 0.12
DEFAULT_RESPONSE = object()
LABELS = ("negative", "positive")
TRAIN = [Example(f"train-{index}", f"post {index}", label=LABELS[index % 2]) for index in range(4)]


def build_samples(*texts):
    return [Sample(str(index), text) for index, text in enumerate(texts)]


def build_error(status, message="no", **fields):
    return status, {"error": {"message": message, **fields}}


def build_completion(content="positive", **fields):
    """Return a valid response whose top-level `fields` are replaced."""
    return 200, completion(content)[1] | fields


class MockApi:
    """Records requests, and responds with `get_response(request_count)`.

    That returns a response for `servers.serving`, or `DEFAULT_RESPONSE` for a valid completion.
    """

    def __init__(self):
        self.base_url = None
        self.requests = []
        self.billed_bodies = Counter()
        self.get_response = lambda request_count: DEFAULT_RESPONSE
        self._lock = threading.Lock()

    def handle_request(self, request):
        with self._lock:
            self.requests.append(copy.copy(request))  # a keep-alive connection reuses the handler object
            request_count = len(self.requests)
        response = self.get_response(request_count)
        if response is DEFAULT_RESPONSE:
            is_extraction = "Assess the opinions" in str(request.body) or "Targets:" in str(request.body)
            text = '{"aspects": [{"term": "the", "label": "neutral"}]}' if is_extraction else "Positive."
            response = completion(text)
        if response and response[0] == 200 and isinstance(response[1], dict) and response[1].get("choices"):
            with self._lock:
                self.billed_bodies[json.dumps(request.body)] += 1
        return response

    def override_responses(self, responses_by_count):
        """Give the nth request, counted from 1, `responses_by_count[n]`. The others get a valid completion."""
        self.get_response = lambda request_count: responses_by_count.get(request_count, DEFAULT_RESPONSE)

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def respond_by_body(self, get_response):
        """Respond with `get_response(body)`."""
        self.get_response = lambda request_count: get_response(self.requests[request_count - 1].body)

    def fit_model(self, seed=1, kind="coarse", train=TRAIN, **settings):
        """Return a zero-shot model of this server, as a new command would create it in the working directory."""
        model = ApiModel(ApiSettings(**{"model": "m", "base_url": self.base_url, "shots": 0} | settings))
        brief = Brief(kind, LABELS, dict(zip(LABELS, LABELS, strict=True)), None, LABELS[0], "none")
        model.fit(train, [], Context(brief, seed, output_directory=Path()))
        return model

    def predict_texts(self, *texts, **settings):
        """Return the results of a new model with `settings` for `texts`, in order."""
        return sorted(self.fit_model(**settings).predict(build_samples(*texts)), key=lambda result: result.id)

    def write_config(self, tasks=None, run=None, **settings):
        """Write bench.toml with the `openai` preset, whose `base_url` is this server."""
        defaults = {"model": "m", "base_url": self.base_url, "shots": 2, "picture": "native", "max_image_size": 32}
        write_config({"openai": defaults | settings}, tasks, **run or {})
