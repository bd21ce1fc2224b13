import os
import platform
import subprocess
import sys

import pytest

from skforest._kernels.common import cpu


def test_the_processor_has_vectors():
    second = {"x86_64": "SSE42", "aarch64": "NEON", "arm64": "NEON"}.get(platform.machine())
    if second is None:
        pytest.skip("Only plain C is known to run here.")
    assert cpu.PATHS[:2] == ("plain", second)


def test_a_disabled_feature_takes_the_wider_ones_with_it():
    assert cpu.best_path_without("") == cpu.PATHS[-1]
    assert cpu.best_path_without("avx2") == cpu.PATHS[:2][-1]
    assert cpu.best_path_without("NEON, SSE42") == "plain"


def test_an_unknown_feature_is_refused():
    with pytest.raises(ValueError, match=r"SKFOREST_DISABLE_CPU_FEATURES .* has 'AVX'"):
        cpu.best_path_without("AVX2 AVX")


def test_the_environment_chooses_the_path():
    code = "from skforest._kernels.common import cpu; print(cpu.get_path())"
    environment = os.environ | {"SKFOREST_DISABLE_CPU_FEATURES": "SSE42,NEON"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.strip() == "plain"
