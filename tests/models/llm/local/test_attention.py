"""The private torch operators that shared-prefix attention calls. A torch release may change them without notice."""

import torch

from bench.models.llm.local import attention


def test_cpu_operator_returns_output_with_log_sum_exp():
    generator = torch.Generator().manual_seed(0)
    query = torch.randn(2, 3, 5, 8, generator=generator)
    key, value = torch.randn(2, 2, 3, 16, 8, generator=generator)
    bias = torch.full((2, 1, 5, 16), -torch.inf).triu(4)
    scores = 0.7 * query @ key.mT + bias
    expected = scores.softmax(-1) @ value, scores.logsumexp(-1)
    torch.testing.assert_close(attention._run_fused_attention(query, key, value, bias, 0.7), expected)


def test_cuda_operator_schema_accepts_our_arguments():
    arguments = torch.ops.aten._scaled_dot_product_efficient_attention.default._schema.arguments
    positional = [(argument.name, str(argument.type)) for argument in arguments if not argument.kwarg_only]
    assert positional[:5] == [
        ("query", "Tensor"),
        ("key", "Tensor"),
        ("value", "Tensor"),
        ("attn_bias", "Optional[Tensor]"),
        ("compute_log_sumexp", "bool"),
    ]
    assert all(argument.has_default_value() for argument in arguments[5:])
    defaults = {argument.name: argument.default_value for argument in arguments[5:]}
    assert defaults.items() >= {"dropout_p": 0, "is_causal": False, "scale": None}.items()


def test_cuda_operator_schema_returns_output_with_log_sum_exp():
    results = torch.ops.aten._scaled_dot_product_efficient_attention.default._schema.returns
    assert [(result.name, str(result.type)) for result in results[:2]] == [
        ("output", "Tensor"),
        ("log_sumexp", "Tensor"),
    ]
