import json
import re

import numpy as np
import pytest
from scipy.special import expit

from eccdnamamba.evaluation.wording import calibration_verdict
from eccdnamamba.reports.score_report import _roc_plot, score_report


@pytest.mark.parametrize(
    ("circles", "truth", "words"),
    [
        (500, lambda logit: logit, "are well calibrated"),
        (500, lambda logit: logit / 4, "poorly calibrated.*overconfident"),
        (500, lambda logit: 1.6 * logit, "only roughly calibrated.*underconfident"),
        (500, lambda logit: logit - 1, "those of cancer are too high"),
        (4, lambda logit: logit / 2, "too few circles"),
    ],
)
def test_calibration_is_put_into_words(circles, truth, words):
    bins = [{"circles": circles, "predicted": expit(x), "observed": expit(truth(x))} for x in np.linspace(-2, 2, 6)]
    assert re.search(words, calibration_verdict({"calibration": bins, "classes": ["healthy", "cancer"]}))


@pytest.mark.slow
def test_the_report_draws_each_baselines_curve_and_still_reads_older_records(tiny_classifier):
    run = json.loads((tiny_classifier / "metrics.json").read_text())
    _, *lines = _roc_plot(run, next(iter(run["roc"]))).axes[0].lines
    areas = [np.trapezoid(line.get_ydata(), line.get_xdata()) for line in lines]
    assert areas == pytest.approx([scores["auroc"] for scores in (run["test"], *run["baselines"].values())], abs=0.02)
    del run["baseline_roc"]
    assert calibration_verdict(run) in score_report(run)
