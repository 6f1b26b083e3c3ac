import numpy as np
import onnxruntime
import pytest
import torch
from reference import scramble

from eccdnamamba import BiMambaConfig, BiMambaForSequenceClassification, BiMambaModel

TOKENS = {"input_ids": {1: torch.export.Dim("tokens", max=2**19)}}


def ids_of(length, vocabulary=50):
    return torch.randint(4, vocabulary, (1, length), generator=torch.Generator().manual_seed(length))


def build(kind=BiMambaModel, **settings):
    torch.manual_seed(0)
    return scramble(kind(BiMambaConfig.from_preset("tiny", vocab_size=50, num_hidden_layers=1, **settings)))


@pytest.mark.slow
@torch.no_grad()
def test_an_exported_classifier_gives_the_same_logits_at_any_length():
    model = build(BiMambaForSequenceClassification, topology="ring", pooling="mean")
    exported = torch.export.export(model, (ids_of(100),), dynamic_shapes=TOKENS)
    program = torch.onnx.export(exported, verbose=False)
    session = onnxruntime.InferenceSession(program.model_proto.SerializeToString())
    for length in (2, 3, 32, 65, 513, 40_000):
        ids = ids_of(length)
        expected = model(ids).logits
        np.testing.assert_allclose(exported.module()(ids).logits, expected, atol=1e-4)
        np.testing.assert_allclose(session.run(None, {"input_ids": ids.numpy()})[0], expected, atol=1e-4)


def test_an_export_that_would_ignore_padding_is_refused():
    with pytest.raises(ValueError, match="one sequence with no padding"):
        torch.export.export(build(), (ids_of(9), torch.ones(1, 9)))
