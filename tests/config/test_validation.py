"""An invalid config is rejected before anything runs."""

from pathlib import Path

import pytest

RUN = '[run]\nmodels = ["pf"]\ntasks = ["demo-coarse"]\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[rnu]", "unknown key 'rnu'. Did you mean 'run'?"),
        (RUN + "seed = [1]", "Did you mean 'seeds'?"),
        (RUN + "seeds = []", "seeds: List should have at least 1 item"),
        (RUN + 'device = "gpu"', "unknown device 'gpu'"),
        (RUN + 'precision = "bfloat"', "Did you mean 'bfloat16'?"),
        (RUN.replace("pf", "pvml"), "unknown model 'pvml'. Did you mean 'pvlm'?"),
        (RUN.replace("demo-coarse", "mvsa_s"), "Did you mean 'mvsa-s'?"),
        (RUN + "[models.mspa]\nepochs = 1", "Did you mean 'msap'?"),
        (RUN + "[tasks.twiter15]\nsplit = 'full'", "Did you mean 'twitter15'?"),
        (
            RUN + "[models.pf]\nlearning_rte = 1",
            "[models.pf]: unknown key 'learning_rte'. Did you mean 'learning_rate'?",
        ),
        (RUN + "[models.pf]\nepochs = 'many'", "epochs: Input should be a valid integer"),
        (RUN + "[models.pf]\ntemplate = 'PF3'", "unknown template 'PF3'"),
        (RUN + "[models.pf]\ntemplate = '{txt} {mask}'", "Did you mean 'text'?"),
        (RUN + "[models.pf]\nsearch = { epoch = [1] }", "Did you mean 'epochs'?"),
        (RUN + "[models.pf]\nsweep = { epochs = [] }", "at least 1 item"),
        (RUN + "[models.pf]\nsweep = { epochs = [1] }\nsearch = { epochs = [1] }", "both `sweep` and `search`"),
        (RUN + "[models.pf.per_task.tumemmo]\nepochs = 1", "Did you mean 'tumemo'?"),
        (RUN + "[models.pf]\ncheckpoint = './nowhere'", "nowhere does not exist"),
        (RUN + "[tasks.demo-coarse]\nkind = 'aspect'", "cannot be overridden"),
        (RUN + "[tasks.demo-coarse]\nlabel_words = { postive = 'good' }", "Did you mean 'positive'?"),
        (RUN + "[models.pf]\nuse = 'absent.py:Mine'", "cannot import"),
        (RUN.replace("pf", "msap") + "[models.msap]\ncorpus = 'pretrain_small'", "Did you mean 'pretrain-small'?"),
        (RUN.replace("pf", "msap") + "[models.msap]\ncorpus = 'demo'\npretraining.epoch = 1", "Did you mean 'epochs'?"),
        (RUN.replace("pf", "msap"), 'corpus = "pretrain-small"'),
        (RUN.replace("pf", "up-mpf"), "bench data fetch pretrain-small"),
        (RUN.replace("pf", "gpt-3.5"), "set `model`"),
        (RUN.replace("coarse", "mabsa"), "none of the models (pf) supports the kind"),
        ("[run]\nmodels = [pf]", "not valid TOML: Invalid value (at line 2"),
        (RUN + 'out = "data\\runs"', "Write a Windows path with /"),
        (RUN + "limit = “5”", "Use straight quotes."),
        ("", "no models to run"),
    ],
)
def test_invalid_config_is_rejected_before_any_run(run_cli, content, message):
    Path("bench.toml").write_text(content)
    assert message in run_cli("run", code=2).err
    assert not Path("runs").exists()
