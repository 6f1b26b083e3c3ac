"""Run by test_hub_files.py as `without_package.py MODEL SCRATCH BLOCKED...`, with those modules made unimportable."""

import sys

source, scratch, *blocked = sys.argv[1:]
sys.modules.update(dict.fromkeys(blocked))

import torch  # noqa: E402
import transformers as tf  # noqa: E402

remote = {"trust_remote_code": True}
assert tf.AutoConfig.from_pretrained(source, **remote).hidden_size >= 128
tokenizer = tf.AutoTokenizer.from_pretrained(source, **remote)
assert type(tokenizer).__name__ == "EccDNATokenizer"

alu = "GGCCGGGCGCGGTGGCTCACGCCTGTAATCCCAGCACTTTGGGAGGCCGAGGCGGGCGGATCACGAGGTCAGGAGATCGAGACCATCCTGGCTAACACGGTGAAACCCC"
tokens = tokenizer.tokenize(alu)
filled = tf.pipeline("fill-mask", source, **remote)("".join([*tokens[:5], "[MASK]", *tokens[6:]]))
assert alu in [guess["sequence"] for guess in filled], filled
features = tf.pipeline("feature-extraction", source, **remote)([alu, alu[:30].lower()], batch_size=2)
assert torch.tensor(features[0]).shape == (1, len(tokens) + 1, 128)
assert tf.pipeline("text-classification", source, **remote)(alu)[0]["label"] in ("LABEL_0", "LABEL_1")

for kind in (
    tf.AutoModel,
    tf.AutoModelForMaskedLM,
    tf.AutoModelForTokenClassification,
    tf.AutoModelForSequenceClassification,
):
    model = kind.from_pretrained(source, **remote)
    model.save_pretrained(f"{scratch}/{kind.__name__}")
    before, after = model.state_dict(), kind.from_pretrained(f"{scratch}/{kind.__name__}", **remote).state_dict()
    assert before.keys() == after.keys() and all(torch.equal(before[name], after[name]) for name in before)
    encoder = tf.AutoModel.from_pretrained(f"{scratch}/{kind.__name__}", **remote)
    states, pooled = encoder(**tokenizer(alu, return_tensors="pt"), return_dict=False)
    torch.testing.assert_close(states, torch.tensor(features[0]), atol=1e-4, rtol=1e-4)
    assert pooled.shape == (1, 128 if "Classification" in kind.__name__ else 512)

texts = [(("ATTTAAT", "GCCGGC")[i % 2] * 9)[i % 5 : 25 + i] for i in range(32)]
data = [{**tokenizer(text), "label": i % 2} for i, text in enumerate(texts)]
arguments = tf.TrainingArguments(scratch, num_train_epochs=3, learning_rate=1e-3, report_to="none", use_cpu=True)
collator = tf.DataCollatorWithPadding(tokenizer)
trainer = tf.Trainer(model, arguments, collator, train_dataset=data, processing_class=tokenizer)
trainer.train()
assert trainer.predict(data).predictions.argmax(1).tolist() == [i % 2 for i in range(32)]
trainer.save_model(f"{scratch}/tuned")
calls = tf.pipeline("text-classification", f"{scratch}/tuned", **remote)(texts[:2])
assert [call["label"] for call in calls] == ["LABEL_0", "LABEL_1"]
print("fused" if any(name.endswith(".fused_eccdnamamba") for name in sys.modules) else "plain", tf.__version__)
