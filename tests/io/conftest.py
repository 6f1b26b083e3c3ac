import os
from pathlib import Path

import pytest
from small_genome import GENOME, fasta


@pytest.fixture
def beside_genome(tmp_path, monkeypatch):
    """Work in an empty folder that holds the small genome as `genome.fa`."""
    monkeypatch.chdir(tmp_path)
    Path("genome.fa").write_text(fasta(**GENOME))


@pytest.fixture
def hg19():
    return os.environ.get("ECCDNAMAMBA_HG19") or pytest.skip("set ECCDNAMAMBA_HG19 to hg19's chr20 and chrX")
