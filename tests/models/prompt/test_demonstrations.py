from helpers import fit_model


def test_find_candidates_returns_half_of_each_label_without_query(tiny_settings):
    model, _ = fit_model("lm-bff", tiny_settings("lm-bff"))
    sampler = model.classifier.demonstration_sampler
    query = sampler.pool[0]
    (candidates,) = sampler.find_candidates([query])
    labels = [{example.label for example in examples} for examples in candidates]
    assert labels == [{"negative"}, {"neutral"}, {"positive"}]
    assert [len(examples) for examples in candidates] == [6, 6, 6]
    assert query not in candidates[2]
