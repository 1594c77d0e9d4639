"""Runs a decoder for the final states of some tokens only."""

from typing import Any

from torch import Tensor


def compute_final_states(transformer: Any, inputs: dict[str, Any], token_indices: Tensor) -> Tensor:
    """Return the [token_indices, hidden size] final states of `transformer` for the one packed sequence in `inputs`.

    No later layer reads the other tokens' output of the last feed-forward network, so it is not computed.
    """
    token_count = inputs["inputs_embeds"].shape[1]

    def scatter_rows(_module: Any, _arguments: Any, output: Tensor) -> Tensor:
        return output.new_zeros(1, token_count, output.shape[2]).index_copy_(1, token_indices, output)

    network = transformer.layers[-1].mlp
    with (
        network.register_forward_pre_hook(lambda _, arguments: arguments[0][:, token_indices]),
        network.register_forward_hook(scatter_rows),
    ):
        states: Tensor = transformer(**inputs).last_hidden_state[0, token_indices]
    return states
