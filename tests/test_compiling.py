import shutil

import numba
import pytest
from support import ROOT, run_python

pytestmark = pytest.mark.slow


@pytest.mark.skipif(
    not hasattr(numba.config, "CACHE_LOCATOR_CLASSES"), reason="needs a numba whose cache can be denied"
)
def test_loops_compile_where_no_cache_can_be_written():
    program = """
import eccdnamamba.analysis.motif_kernels
from eccdnamamba.data.codes import base_codes
from eccdnamamba.training.objectives.structure import stems
print(stems(base_codes("GGCGCGAAAACGCGCC")).sum() > 0, stems.stats.cache_path)
"""
    assert run_python("-c", program, NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator").stdout.split() == [
        "True",
        "None",
    ]


def test_the_models_kernels_compile_once_for_all_copies_of_its_code_and_say_so(tmp_path):
    program = """
import torch
from copied.fused_eccdnamamba import fused_norm
print(float(fused_norm(torch.full((2, 16), 3.0), torch.ones(16), 0).mean()))
"""
    runs = []
    for name in ("first", "second"):
        (tmp_path / name / "copied").mkdir(parents=True)
        for source in ROOT.glob("*_eccdnamamba.py"):
            shutil.copy(source, tmp_path / name / "copied")
        runs.append(run_python("-c", program, cwd=tmp_path / name, NUMBA_CACHE_DIR=str(tmp_path / "cache")))
    assert [float(run.stdout) for run in runs] == pytest.approx([1, 1])
    assert ["Compiling the model's CPU kernels" in run.stderr for run in runs] == [True, False]
