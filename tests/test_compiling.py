import numba
import pytest
from support import run_python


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
