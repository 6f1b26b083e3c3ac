"""Labels that belong to samples: cross-validation, calls, and what a classifier knows of its training."""

import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score
from support import random_dna

import eccdnamamba
from eccdnamamba import Circle, InputError
from eccdnamamba.evaluation.folds import make_plan
from eccdnamamba.io import Fragment, reverse_complement
from eccdnamamba.options import FinetuneOptions
from eccdnamamba.training import fitting
from eccdnamamba.training.trainer import StepTrainer

pytestmark = pytest.mark.slow


def cohort(seed, samples=12, size=30, signal=True, prefix="patient"):
    """A third of the cases' circles are GC-rich."""
    rng = random.Random(seed)
    return [
        Circle(
            f"c{index}",
            random_dna(rng, rng.randint(80, 160), 0.8 if signal and sample % 2 and index % 3 == 0 else 0.35),
            ["control", "case"][sample % 2],
            sample=f"{prefix}{sample}",
        )
        for sample in range(samples)
        for index in range(size)
    ]


@pytest.fixture(scope="module")
def validated(tmp_path_factory, tiny_model):
    folder, circles = tmp_path_factory.mktemp("validated") / "model", cohort(0, size=90)
    circles.append(replace(circles[1], sequence=reverse_complement(circles[1].sequence)[5:], sample="patient2"))
    return folder, circles, eccdnamamba.finetune(circles, folder, model=tiny_model, probe=True, folds=3)


def test_each_circle_is_predicted_by_a_model_that_never_saw_its_sample(validated):
    folder, circles, run = validated
    splits, predictions, samples = (
        pd.read_table(folder / f"{name}.tsv") for name in ("splits", "predictions", "samples")
    )
    assert predictions["sample"].tolist() == splits["sample"].tolist() == [circle.sample for circle in circles]
    assert set(splits.split) == {"train", "dev"} and (predictions.groupby("sample").fold.nunique() == 1).all()
    for fold in (1, 2, 3):
        roles = splits[f"fold_{fold}"]
        assert ((roles == "test") == (predictions.fold == fold)).all()
        assert set(roles.iloc[[1, -1]].fillna("")) in ({"test"}, {"test", ""}, {"train"}, {"dev"})
    assert run["test"]["auroc"] == pytest.approx(
        roc_auc_score(predictions.label == "case", predictions.p_case), abs=1e-4
    )
    means = predictions.groupby("sample", sort=False).p_case.mean()
    assert samples.p_case.tolist() == pytest.approx(means.tolist(), abs=1e-5) and (samples.call == samples.label).all()
    assert list(samples) == ["sample", "label", "circles", "call", "p_case", "p_control"]
    assert run["verdict"].startswith("The model predicts held-out samples better than chance (12 of 12 right")
    assert run["by_sample"]["baselines"]["GC"]["auroc"] == 1 and "sample sizes" in run["by_sample"]["baselines"]
    assert "patient1" not in (folder / "metrics.json").read_text() + (folder / "README.md").read_text()


def test_new_samples_are_called_and_training_circles_are_left_out(validated, tmp_path):
    folder, circles, _ = validated
    new = cohort(1, samples=8, size=90, prefix="new")
    calls = eccdnamamba.predict(new, model=folder, by_sample=True)
    assert [call["call"] for call in calls] == ["control", "case"] * 4
    reread = [replace(circle, sequence=circle.sequence[4:-3], sample="new0") for circle in circles[:9]]
    run = eccdnamamba.evaluate(new + reread, tmp_path / "out", model=folder)
    assert run["left_out"]["training_circles"] == 9 == len(pd.read_table(tmp_path / "out.skipped.tsv"))
    assert run["shared_samples"] == 0 and "8 of 8 right" in run["verdict"]
    assert pd.read_table(tmp_path / "out/samples.tsv").p_case.tolist() == pytest.approx(
        [call["p_case"] for call in calls]
    )
    assert "does not speak for new ones" in eccdnamamba.evaluate(cohort(2), model=folder)["verdict"]
    with pytest.raises(InputError, match="every circle was trained on"):
        eccdnamamba.evaluate(circles, model=folder)
    renamed = eccdnamamba.evaluate([replace(c, sample=f"{c.sample}_calls") for c in circles], model=folder, force=True)
    assert renamed["shared_samples"] == 12 and "scored because of --force" in renamed["verdict"]
    (shutil.copytree(folder, tmp_path / "published") / "training_record.npz").unlink()
    run = eccdnamamba.evaluate(circles, model=tmp_path / "published")
    assert run["left_out"]["training_circles"] is None and "It is unknown whether" in run["verdict"]


def test_a_circle_far_outside_the_training_range_gets_no_prediction(validated, tmp_path, caplog):
    folder, circles, _ = validated
    odd = ["A", "N" * 99 + "ACGT", "ACGT" * 1000, "A" * 100]
    rows = eccdnamamba.predict([*odd, circles[0].sequence], model=folder)
    assert [(row["label"], row["p_case"]) for row in rows[:4]] == [(None, None)] * 4
    assert "as their `reason` says: 4. They have no prediction" in caplog.text
    assert [str(row["reason"]).split(", and")[0] for row in rows] == [
        "1 bp",
        "96% ambiguous bases",
        "4,000 bp",
        "0% GC",
        "None",
    ]
    assert all(row["label"] and row["reason"] for row in eccdnamamba.predict(odd, model=folder, force=True))
    eccdnamamba.predict(odd, tmp_path / "out.parquet", model=folder)
    assert pq.read_schema(tmp_path / "out.parquet").field("p_case").type == "double"
    calls = eccdnamamba.predict([Circle("x", "A", sample="odd"), *circles[:5]], model=folder, by_sample=True)
    assert [(call["circles"], bool(call["call"])) for call in calls] == [(0, False), (5, True)]
    with pytest.raises(InputError, match="every circle is outside the model's training range"):
        eccdnamamba.explain("A", model=folder)


def test_predictions_as_bed(validated, tmp_path):
    folder, circles, _ = validated
    fragments = (Fragment("chr2", 5, 45, "-"), Fragment("chr1", 0, 40))
    located = [
        Circle("a b", circles[0].sequence[:80], fragments=fragments, sample="s"),
        Circle("x", "A", fragments=fragments[:1]),
    ]
    eccdnamamba.predict(located, tmp_path / "out.bed", model=folder)
    row = eccdnamamba.predict(located, model=folder)[0]
    cells = f"{row['label']}|a_b|s\t{round(1000 * max(row['p_case'], row['p_control']))}"
    expected = [f"chr2\t5\t45\t{cells}\t-", f"chr1\t0\t40\t{cells}\t+", "chr2\t5\t45\tunknown|x\t0\t-"]
    assert (tmp_path / "out.bed").read_text().splitlines() == expected and row[
        "location"
    ] == "chr2:6-45(-),chr1:1-40(+)"
    with pytest.raises(InputError, match="no genome coordinates"):
        eccdnamamba.predict(circles, tmp_path / "out.bed", model=folder)


def test_too_few_samples_are_refused_unless_the_user_says_otherwise(tmp_path, tiny_model):
    options = {"model": tiny_model, "max_steps": 1}
    with pytest.raises(InputError, match=r"'case' has only one.*--group-by none"):
        eccdnamamba.finetune(cohort(0, samples=3), tmp_path, **options)
    run = eccdnamamba.finetune(cohort(0, samples=3), tmp_path, group_by="none", **options)
    assert run["folds"] is None and "by_sample" not in run and "does not speak for new ones" in run["verdict"]


@pytest.mark.parametrize(("prefix", "words"), [("patient", "does not speak for new ones"), ("new", "permutation p")])
def test_the_users_own_splits(tmp_path, tiny_model, prefix, words):
    run = eccdnamamba.finetune(cohort(0), tmp_path, test=cohort(1, 6, prefix=prefix), model=tiny_model, max_steps=1)
    assert words in run["verdict"] and run["circles"]["test"] == len(pd.read_table(tmp_path / "predictions.tsv")) == 180


def test_a_patients_samples_stay_together_and_quantities_are_validated_too(tmp_path, tiny_model):
    circles = cohort(0)
    for circle in circles:
        number = int(circle.sample.removeprefix("patient"))
        circle.label, circle.group = str(number % 2 * 10 + number / 9), f"person{number // 2}"
    run = eccdnamamba.finetune(circles, tmp_path, model=tiny_model, probe=True, regression=True, folds=2)
    folds = pd.read_table(tmp_path / "predictions.tsv").fold
    assert (folds.groupby([circle.group for circle in circles]).nunique() == 1).all() and run["shared_samples"] == 0
    samples = pd.read_table(tmp_path / "samples.tsv")
    assert np.corrcoef(samples.label, samples.value)[0, 1] > 0.9


def test_folds_work_for_any_labels_and_a_probe_embeds_once(tmp_path, labelled_table, tiny_model, monkeypatch):
    rows, run_network = [], fitting.run_network
    monkeypatch.setattr(
        fitting, "run_network", lambda net, own, *rest: rows.extend(own) or run_network(net, own, *rest)
    )
    run = eccdnamamba.finetune(labelled_table, tmp_path, model=tiny_model, probe=True, folds=4)
    assert len(rows) == 2 * 160 and run["test"]["auroc"] > 0.95
    assert pd.read_table(tmp_path / "predictions.tsv").fold.value_counts().tolist() == [40] * 4


def test_a_cross_validation_resumes_in_its_fold(tmp_path, tiny_model, monkeypatch):
    def run(folder, circles=None):
        options = {"model": tiny_model, "folds": 2, "max_steps": 4, "save_steps": 2}
        return eccdnamamba.finetune(circles or cohort(0, 6), tmp_path / folder, **options)

    expected, step, done = run("straight"), StepTrainer.training_step, []

    def counted(self, *arguments):
        done.append(self.state.global_step)
        if len(done) == 8:
            raise KeyboardInterrupt
        return step(self, *arguments)

    monkeypatch.setattr(StepTrainer, "training_step", counted)
    with pytest.raises(KeyboardInterrupt):
        run("stopped")
    with pytest.raises(InputError, match="differs in samples or folds"):
        run("stopped", [replace(c, sample="patient0" if c.sample == "patient2" else c.sample) for c in cohort(0, 6)])
    assert json.dumps(run("stopped")) == json.dumps(expected) and done[8:] == [2, 3, 0, 1, 2, 3]
    assert not (tmp_path / "stopped/checkpoints").exists()


@pytest.mark.parametrize("group_by", [None, "sample", "batch"])
def test_patients_stay_together_whatever_else_is_grouped(tmp_path, group_by):
    rows = ["sample,label,patient,batch"]
    for number in range(12):  # the sample 1 has the label 1, and is a sample all the same
        eccdnamamba.extract([circle.sequence for circle in cohort(number, 1)], tmp_path / f"calls/{number}.fa")
        rows.append(f"{number},{number % 2},P{number // 2},B{(number + 1) // 2 if number < 3 else number}")
    (tmp_path / "sheet.csv").write_text("\n".join(rows))
    eccdnamamba.extract(tmp_path / "calls", tmp_path / "all.tsv", samples=tmp_path / "sheet.csv")
    sources = [
        (tmp_path / "calls", {"samples": tmp_path / "sheet.csv", "group_by": group_by}),
        (tmp_path / "all.tsv", {}),
    ]
    for source, options in sources:
        circles = list(eccdnamamba.read_circles(source, labelled=True, **options))
        plan = make_plan({"train": circles}, FinetuneOptions(train=None, output="", group_by=group_by), "")
        for fold in plan.folds:
            train, test = ({int(circles[index].sample) // 2 for index in side} for side in (fold.train, fold.test))
            assert test and not train & test
        assert len(plan.folds) == 5
