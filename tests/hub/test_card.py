import json
import runpy

import pytest
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt
from support import ROOT, code_blocks

import eccdnamamba
from eccdnamamba import Circle


@pytest.fixture(params=["tiny_model", "tiny_classifier", "bundled"])
def folder(request):
    return ROOT if request.param == "bundled" else request.getfixturevalue(request.param)


@pytest.mark.slow
def test_the_widget_output_is_what_the_endpoint_handler_gives(folder):
    data = ModelCard.load(folder / "README.md").data
    assert (data.library_name, data.license) == ("transformers", "apache-2.0")
    handler = runpy.run_path(str(folder / "handler.py"))["EndpointHandler"](str(folder))
    assert handler.answer.task == data.pipeline_tag
    (example,) = data.widget
    results = handler({"inputs": example["text"], "parameters": {"top_k": len(example["output"])}})
    for result, recorded in zip(results, example["output"], strict=True):
        assert result.get("token_str", result.get("label")) == recorded["label"]
        assert result["score"] == pytest.approx(recorded["score"], abs=2e-4)
    assert len(handler({"inputs": "AC", "task": "feature-extraction"})[0][0]) in (32, 128)
    with pytest.raises(ValueError, match="give 'inputs'"):
        handler({"inputs": "AC", "task": "translation"})


@pytest.mark.slow
def test_a_classifiers_card_has_its_run_and_its_code_runs(tiny_classifier, monkeypatch, capsys):
    card, run = (
        ModelCard.load(tiny_classifier / "README.md"),
        json.loads((tiny_classifier / "metrics.json").read_text()),
    )
    indexed = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert indexed == pytest.approx(run["test"], abs=1e-4)
    assert f"| boosted trees on length | {run['baselines']['length']['accuracy']:.3f} |" in card.text
    for phrase in (run["verdict"], "128 train", "| learning_rate | 0.005 |", "research use only", "about 5 bases"):
        assert phrase in card.text
    assert card.data.base_model is None  # it was a local folder
    monkeypatch.chdir(tiny_classifier)
    exec(code_blocks(card.text, "python")[0], {})
    assert "'label'" in capsys.readouterr().out


def test_labels_stay_text(tmp_path, labelled_table, tiny_model):
    labels = {"cancer": "<img src=x> | **b** `c`", "healthy": "[link](x): --- _y_"}
    circles = [Circle(c.id, c.sequence, labels[c.label]) for c in eccdnamamba.read_circles(labelled_table)]
    eccdnamamba.finetune(circles, tmp_path, model=tiny_model, max_steps=1)
    card = ModelCard.load(tmp_path / "README.md")
    assert {output["label"] for output in card.data.widget[0]["output"]} == set(labels.values())
    (paragraph,) = [token for token in MarkdownIt().parse(card.text) if "Classes" in token.content]
    assert {child.type for child in paragraph.children} == {"text"}
    assert all(label in paragraph.children[0].content for label in labels.values())
