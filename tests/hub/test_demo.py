import json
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
from eccdnamamba.commands.demo_app import views
from eccdnamamba.commands.demo_app.inputs import file_circles, pasted_circles
from eccdnamamba.commands.demo_app.results import EXAMPLES, Models

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 844}


@pytest.mark.parametrize(
    ("text", "sequences"),
    [
        ("acgt\nAC\n", ["ACGTAC"]),
        ("ACGT\r\n \r\nGGCC\r\nGG", ["ACGT", "GGCCGG"]),
        (">a\n\nACGT\n\n>b\nAC", ["ACGT", "AC"]),
        ("ORIGIN\n 1 acgtacgtac\n11 gg\n//", ["ACGTACGTACGG"]),
        ("id\tsequence\na\tACGTACGTACGT", ["ACGTACGTACGT"]),
    ],
)
def test_pasted_sequences_are_kept_apart(text, sequences):
    assert [circle.sequence for circle in pasted_circles(text)] == sequences


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (str(ROOT / "examples"), "^pasted text, line 1"),
        (">a\nACGT\n>b\nAC\n>c\nNN", r"c \(line 5, all N\)"),
        ("ACGT\n\nAC!GT", r"line 3 \(pasted_2\): '!' at base 3"),
        (">a\nACGT\n\nGGCC", "line 4: these bases follow a blank line"),
        ("ACGT\nGGCCGG", "one sequence or several"),
        ("chr1\t100\t300\nchr1\t400\t900", "coordinates, not sequences. The app takes sequences"),
        (">a\nNNNN", "all N"),
        (" ", "Paste"),
    ],
)
def test_a_bad_record_is_named_without_advice_on_flags(text, cause):
    with pytest.raises(InputError, match=cause) as error:
        pasted_circles(text)
    assert " --" not in str(error.value)


@pytest.mark.slow
def test_a_users_classifier_is_introduced_and_may_abstain(tmp_path, tiny_classifier):
    models = Models(eccdnamamba.load(), classifier := eccdnamamba.load(tiny_classifier))
    verdict = json.loads((tiny_classifier / "metrics.json").read_text())["verdict"]
    assert f"tells apart cancer and healthy. {verdict}" in views.introduction(classifier).unescape()
    circles = pasted_circles("GCCGGCGACG" * 15 + "\n\n" + "GCCA" * 500)
    results = models.run("x", circles, tmp_path / "p.tsv", tmp_path / "e.tsv")
    assert "1 predicted cancer, 1 with no prediction" in views.summary(results, classifier.classes)
    assert views.overview(results, classifier.classes).count("<circle") == 2 + len(file_circles(EXAMPLES))
    with pytest.raises(InputError, match=r"pasted_2 gets no prediction.*2,000 bp"):
        models.explain(results, 1)


@pytest.mark.slow
def test_a_regression_model_is_shown_by_its_value(tmp_path):
    kind = {"id2label": {0: "value"}, "label2id": {"value": 0}, "problem_type": "regression", "class_weights": None}
    network = eccdnamamba.BiMambaForSequenceClassification(eccdnamamba.BiMambaConfig.from_preset("tiny", **kind))
    model = eccdnamamba.load(network, tokenizer=eccdnamamba.load().tokenizer)
    models = Models(eccdnamamba.load(), model)
    results = models.run("x", pasted_circles("GCCGGCGACG" * 9), tmp_path / "p.tsv", tmp_path / "e.tsv")
    value = f"{results.rows[0]['value']:.4g}"
    assert "predicts a number. It has no record" in views.introduction(model)
    assert value in views.overview(results, model.classes)
    assert f"Predicted value: {value[:-1]}" in views.plot(models.explain(results, 0), None)


@pytest.fixture
def page(tmp_path):
    """The app, served from the folder that `demo --space` writes."""
    assert main(["demo", "--space", str(tmp_path / "space")]) == 0
    port = free_port()
    environment = {**os.environ, "GRADIO_SERVER_PORT": str(port), "GRADIO_TEMP_DIR": str(tmp_path / "gradio")}
    environment["ECCDNAMAMBA_BACKEND"] = "torch"  # this copy of the package would compile its kernels anew
    options = {"cwd": tmp_path / "space", "env": environment, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-u", "app.py"], **options) as server, sync_playwright() as playwright:
        try:
            address = f"http://127.0.0.1:{port}"
            assert any(address in line for line in server.stdout)
            page = playwright.chromium.launch(executable_path=BROWSER, args=QUIET).new_page(
                viewport=LAPTOP, reduced_motion="reduce"
            )
            page.route(lambda url: not url.startswith(address), lambda route: route.abort())
            expect.set_options(timeout=240_000)
            page.set_default_timeout(240_000)
            page.goto(address)
            yield page
        finally:
            server.kill()


@pytest.mark.skipif(BROWSER is None, reason="needs Chromium")
@pytest.mark.slow
def test_the_app_in_a_browser(page, tmp_path):
    def press(name):
        page.get_by_role("button", name=name, exact=True).click()

    def plot_of(name):
        return page.get_by_alt_text(f"{name}: Predicted")

    def downloaded(name):
        with page.expect_download() as download:
            page.get_by_text(name).click()
        return download.value.path()

    status, box, rows = page.locator("#status"), page.get_by_label("Circles"), page.locator("#overview tbody tr")
    expect(page.locator("#introduction")).to_contain_text("AUROC")
    for part in (plot_of("real_1"), page.locator(".map"), page.get_by_text("Download predictions")):
        expect(part).to_be_in_viewport(ratio=1)

    shutil.copy(EXAMPLES, tmp_path / "mine.fa")
    page.locator("input[type=file]").set_input_files(tmp_path / "mine.fa")
    expect(status).to_contain_text("30 circles from mine.fa")
    press("control_15")
    expected = eccdnamamba.predict(EXAMPLES)
    expect(page.get_by_alt_text(f"control_15: Predicted {expected[-1]['label']}")).to_be_visible()
    assert "control_15" in downloaded("Download the plot").read_text()
    table = pd.read_table(downloaded("Download predictions"))
    np.testing.assert_allclose(table.p_eccdna, [row["p_eccdna"] for row in expected], atol=1e-5)
    table = pd.read_table(downloaded("Download embeddings"), index_col="id")
    np.testing.assert_allclose(table.iloc[:, :-2], eccdnamamba.embed(EXAMPLES).embeddings, atol=1e-5)

    box.fill("ACGT<b>")
    for part in (plot_of("control_15"), rows.first, page.get_by_text("Download embeddings")):
        expect(part).to_be_hidden()
    for _ in range(2):  # the same answer twice must show too
        press("Classify")
        expect(page.get_by_role("alert").filter(has_text="(pasted_1): '<' at base 5")).to_be_visible()
    expect(rows).to_have_count(0)

    page.set_viewport_size(PHONE)
    name = "<i>${1+1}{{x}}`</i>"
    box.fill(f">{name}\n{'GCCGGTGACA' * 12}\n>second\n{'GATTACAGCC' * 12}")
    press("Classify")
    expect(status).to_be_in_viewport()
    expect(rows.first).to_contain_text(name)
    expect(plot_of(name)).to_be_visible()
    page.locator("circle[data-index='1']").click()
    expect(plot_of("second")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    press("Example: one circle")
    expect(plot_of("real_1")).to_be_visible()
    expect(box).to_have_value(re.compile("^>real_1"))
    page.get_by_text("Fill a mask").click()
    press("Fill")
    expect(page.get_by_text(re.compile(r"The likeliest bases are [ACGT]+ \(\d"))).to_be_visible()
