"""handler.py on a server whose libraries are too old for the model."""

import sys

import pytest

import eccdnamamba
from eccdnamamba import handler

CIRCLES = ["GCCGGCGACG" * 15, "ATTTAATACA" * 15, "ACGT"]


@pytest.mark.slow
def test_a_child_process_answers_as_predict_does(tiny_classifier, monkeypatch):
    monkeypatch.setattr(handler, "version", {"transformers": "5.27.1", "torch": "2.5.1+cu121"}.get)
    monkeypatch.setattr(handler, "_install", lambda folder: sys.executable)
    monkeypatch.setenv("PYTHONPATH", "the-server's")
    monkeypatch.setenv("ECCDNAMAMBA_BACKEND", "torch")
    endpoint = handler.EndpointHandler(str(tiny_classifier))
    with endpoint.answer.process as child:  # which ends when its input is closed
        with pytest.raises(ValueError, match="position 3"):
            endpoint({"inputs": "AC!T"})
        results = endpoint({"inputs": CIRCLES})
    assert child.returncode == 0
    for result, row in zip(results, eccdnamamba.predict(CIRCLES, model=tiny_classifier), strict=True):
        assert (result["label"], result.get("reason")) == (row["label"], row["reason"])
        assert result["score"] == pytest.approx(row.get(f"p_{row['label']}"), abs=1e-4)


def test_a_child_that_died_is_reported_and_started_again(tmp_path, monkeypatch):
    script = tmp_path / "once.py"
    script.write_text(
        """print('{"result": null}', flush=True)\nassert "fatal" not in input()\nprint('{"result": 7}')"""
    )
    monkeypatch.setattr(handler, "__file__", str(script))
    answer = handler.ChildProcess("model", sys.executable)
    with pytest.raises(RuntimeError, match="ended with status 1"):
        answer({"inputs": "fatal"})
    assert answer({"inputs": "ACGT"}) == 7
    answer.process.communicate()
