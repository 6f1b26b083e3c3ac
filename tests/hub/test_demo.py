import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT, free_port

import eccdnamamba
from eccdnamamba import InputError
from eccdnamamba.cli import main
from eccdnamamba.commands.demo import _circles

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]


def test_pasted_text_is_never_a_path_and_nothing_is_dropped():
    assert [circle.sequence for circle in _circles("acgt\nAC\n", None)] == ["ACGTAC"]
    for text, cause in [
        (str(ROOT / "examples"), "^pasted text, line"),
        (">a\nACGT\n>b\nAC\n>c\nNN", "all N"),
        ("", "paste"),
    ]:
        with pytest.raises(InputError, match=cause):
            _circles(text, None)


@pytest.fixture
def page(tmp_path, tiny_classifier):
    """The app, served from the folder that `demo --space` writes."""
    assert main(["demo", "--classifier", str(tiny_classifier), "--space", str(tmp_path / "space")]) == 0
    port = free_port()
    environment = {**os.environ, "GRADIO_SERVER_PORT": str(port), "GRADIO_TEMP_DIR": str(tmp_path / "gradio")}
    options = {"cwd": tmp_path / "space", "env": environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "app.py"], **options) as server, sync_playwright() as playwright:
        try:
            address = f"http://127.0.0.1:{port}"
            assert any(address in line for line in server.stdout)
            page = playwright.chromium.launch(executable_path=BROWSER, args=QUIET).new_page()
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            expect.set_options(timeout=60_000)
            page.goto(address)
            yield page
        finally:
            server.kill()


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
@pytest.mark.slow
def test_the_app_in_a_browser(page, tmp_path):
    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    def shown(text):
        expect(page.get_by_text(text).filter(visible=True).first).to_be_visible()

    box = page.get_by_label("One sequence, or FASTA")
    box.fill("ACGT<b>")
    press("Classify")
    shown("'<' at base 5 is not a DNA letter")
    box.fill("><i>rich</i>\n" + "GCCGGCGACG" * 15)
    press("Classify")
    shown("<i>rich</i>")
    shown("p_cancer")
    press("Explain")
    expect(page.get_by_alt_text("Attributions on <i>rich</i>")).to_be_visible()
    page.screenshot(path=tmp_path / "explain.png", full_page=True)

    box.fill("")
    page.locator("#upload input[type=file]").set_input_files(ROOT / "examples/plasmids.fa.gz")
    expect(page.locator("#upload a[download]")).to_be_visible()
    press("Embed")
    with page.expect_download(timeout=120_000) as download:
        page.locator("a[download='embeddings.tsv']").click(timeout=120_000)
    table, expected = pd.read_table(download.value.path(), index_col="id"), eccdnamamba.embed(ROOT / "examples")
    assert table.index.tolist() == expected.ids
    np.testing.assert_allclose(table.iloc[:, :-2], expected.embeddings, atol=1e-5)
    page.screenshot(path=tmp_path / "embed.png", full_page=True)

    page.get_by_role("tab", name="Fill a mask").click()
    press("Fill")
    expect(page.get_by_text(re.compile(r"^\s*0\.\d+\s*$")).filter(visible=True).first).to_be_visible()
    page.screenshot(path=tmp_path / "fill.png", full_page=True)
