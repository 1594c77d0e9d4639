import torch

from bench.system.hardware import get_cpu_name


def test_get_cpu_name_distinguishes_generations_with_one_model_name(tmp_path):
    def write_cpuinfo(family, model):
        file = tmp_path / "cpuinfo"
        file.write_text(f"processor\t: 0\ncpu family\t: {family}\nmodel\t\t: {model}\nmodel name\t: AMD EPYC\n\n" * 2)
        return file

    assert get_cpu_name(write_cpuinfo(25, 1)) == "AMD EPYC family 25 model 1" != get_cpu_name(write_cpuinfo(26, 2))


def test_get_cpu_name_works_without_cpuinfo(tmp_path):
    assert get_cpu_name(tmp_path / "absent")


def test_torch_has_the_private_bfloat16_probe():
    """`detect_hardware` calls this private API to select the CPU precision, so a torch upgrade could break it."""
    assert isinstance(torch.cpu._is_avx512_bf16_supported(), bool)
