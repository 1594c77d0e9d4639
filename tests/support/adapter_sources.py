"""Source code of user adapters that several test modules write to mine.py."""

MINIMAL_ADAPTER = """
import random
from bench.contracts import Aspect, Model, Needs, Prediction

class Mine(Model):
    kinds = frozenset({"coarse"})
    def needs(self, brief):
        return Needs(device=False)
    def fit(self, train, dev, context):
        self.label = "positive"
    def predict(self, samples):
        for index, sample in enumerate(samples):
            yield Prediction(sample.id, self.label)
"""

# Predicts the `label` setting, and logs each call. The marker files "crash-LABEL", "kill" and "outage" inject faults.
CONSTANT_ADAPTER = """
import os
from pathlib import Path

from bench.contracts import Example, Failure, Model, Needs, Prediction
from bench.settings import Settings


class ConstantSettings(Settings):
    transport_fields = frozenset({"workers"})
    label: str = "positive"
    workers: int = 1


class Constant(Model):
    settings_type = ConstantSettings

    def needs(self, brief):
        return Needs(device=False)

    def fit(self, train, dev, context):
        log_call("fit", *(example.id for example in (*train, *dev)))
        if Path(f"crash-{self.settings.label}").exists():
            raise RuntimeError("boom")

    def predict(self, samples):
        for index, sample in enumerate(samples):
            assert not isinstance(sample, Example)
            if index == 10 and Path("kill").exists():
                os._exit(9)
            log_call("predict", sample.id)
            if sample.id == "test-3" and Path("outage").exists():
                yield Failure(sample.id, "no route")
            else:
                yield Prediction(sample.id, self.settings.label, answer=sample.text)


class Resumable(Constant):
    resumable = True


def log_call(*words):
    with open("calls", "a", errors="replace") as file:
        print(*words, file=file)
"""

# Predictions depend on random state from `fit`, so a fit that is lost or seeded differently changes the results.
# Seed 666 crashes the process. The file "preempt" holds a signal number, which the process sends itself once.
RANDOM_ADAPTER = """
import os, random, time
from pathlib import Path
from bench.contracts import Model, Needs, Prediction, Pretraining


class LoggedPretraining(Pretraining):
    directory: str

    def list_checkpoints(self):
        return ()

    def train_weights(self, weights_file, runtime):
        log_call("pretrain")
        weights_file.write_text("weights")
        return {}


class Slow(Model):
    kinds = frozenset({"coarse"})

    def needs(self, brief):
        return Needs(images=False, device=False, pretrained=True)

    def get_pretraining(self):
        return LoggedPretraining(directory=str(Path(__file__).parent))

    def fit(self, train, dev, context):
        log_call(f"fit {type(self).__name__} {context.seed} {os.getpid()}")
        if context.seed == 666:
            os._exit(3)
        self.salt = str(random.random())
        self.labels = context.brief.labels
        time.sleep(0.02)

    def predict(self, samples):
        for index, sample in enumerate(samples):
            if index == 20 and Path("preempt").exists():
                os.kill(os.getpid(), int(Path("preempt").rename("preempted").read_text()))
            time.sleep(0.002)
            yield Prediction(sample.id, random.Random(self.salt + sample.id).choice(self.labels))


class Saving(Slow):
    def save(self, directory):
        (directory / "salt").write_text(self.salt)
        time.sleep(0.02)

    def load(self, directory, train, context):
        self.salt = (directory / "salt").read_text()
        self.labels = context.brief.labels


class Resumable(Slow):
    resumable = True


def log_call(line):
    with open(Path(__file__).with_name("calls"), "a") as file:
        print(line, file=file)
"""
RANDOM_MODELS = {name.lower(): {"use": f"mine.py:{name}"} for name in ("Slow", "Saving", "Resumable")}
