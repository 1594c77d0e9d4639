import pytest
import torch

from bench.models.common.batching import OutOfMemoryRetry, is_out_of_memory

MPS_ERROR = RuntimeError("MPS backend out of memory (MPS allocated: 9.0 GiB, max allowed: 9.1 GiB)")


def test_is_out_of_memory_recognizes_a_failed_cpu_allocation():
    with pytest.raises(RuntimeError) as error_info:
        torch.empty(2**60, dtype=torch.uint8)
    assert is_out_of_memory(error_info.value)


@pytest.mark.parametrize("error", [RuntimeError("shape mismatch"), ValueError("out of memory")])
def test_out_of_memory_retry_propagates_other_errors(error):
    def process(chunk):
        raise error

    with pytest.raises(type(error)):
        OutOfMemoryRetry()(process, [1, 2])


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), MPS_ERROR])
def test_out_of_memory_retry_halves_batch_until_it_fits(error):
    def process(chunk):
        yield chunk[0]
        if len(chunk) > 2:
            raise error
        yield from chunk[1:]

    retry = OutOfMemoryRetry()
    assert retry(process, list(range(9))) == list(range(9))
    assert retry.get_facts() == {"batch_halved_to": 2}
