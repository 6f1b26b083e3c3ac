"""Train a token classifier to label each base, with transformers alone.

The labels are the letters' case, as in a soft-masked genome, where repeats are in lower case. The tokenizer ignores
case, so the model does not see them. For other labels, replace `base_labels`.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from transformers import AutoModelForTokenClassification, AutoTokenizer, DataCollatorForTokenClassification

CLASSES = {0: "other", 1: "repeat"}


def read_fasta(path: Path) -> list[str]:
    records = path.read_text().split("\n>")
    return ["".join(record.partition("\n")[2].split()) for record in records]


def base_labels(sequence: str) -> np.ndarray:
    return np.array([base.islower() for base in sequence], int)


def training_row(tokenizer: Any, sequence: str) -> dict[str, list[int]]:
    """From bases to tokens: a token gets its bases' commonest label, and `[CLS]`, which spans none, gets -100."""
    encoding, bases = tokenizer(sequence, return_offsets_mapping=True), base_labels(sequence)
    labels = [int(np.bincount(bases[start:end]).argmax()) if end else -100 for start, end in encoding.offset_mapping]
    return {"input_ids": encoding.input_ids, "labels": labels}


@torch.no_grad()
def predicted_labels(model: Any, tokenizer: Any, sequence: str) -> np.ndarray:
    """From tokens to bases: a base gets its token's label."""
    encoding = tokenizer(sequence, return_offsets_mapping=True)
    tokens = model(torch.tensor([encoding.input_ids], device=model.device)).logits[0].argmax(1)
    return np.repeat(tokens.tolist(), [end - start for start, end in encoding.offset_mapping])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a pre-trained model's folder or Hub id, whose code is run")
    parser.add_argument("train", type=Path, help="a soft-masked FASTA file")
    parser.add_argument("test", type=Path, help="another, to score the model on")
    parser.add_argument("output", help="the folder for the trained model")
    parser.add_argument("--epochs", type=float, default=2)
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    options = parser.parse_args()

    transformers.set_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(options.model, trust_remote_code=True)
    model = AutoModelForTokenClassification.from_pretrained(options.model, id2label=CLASSES, trust_remote_code=True)
    rows: Any = [training_row(tokenizer, sequence) for sequence in read_fasta(options.train)]
    arguments = transformers.TrainingArguments(
        options.output, num_train_epochs=options.epochs, learning_rate=options.learning_rate, save_strategy="no"
    )
    transformers.Trainer(model, arguments, DataCollatorForTokenClassification(tokenizer), rows).train()
    model.eval().save_pretrained(options.output)
    tokenizer.save_pretrained(options.output)

    sequences = read_fasta(options.test)
    true = np.concatenate([base_labels(sequence) for sequence in sequences])
    predicted = np.concatenate([predicted_labels(model, tokenizer, sequence) for sequence in sequences])
    commonest = np.bincount(true).max() / len(true)
    print(f"Bases labelled rightly: {np.mean(predicted == true):.3f}, against {commonest:.3f} for the commonest label")


if __name__ == "__main__":
    main()
