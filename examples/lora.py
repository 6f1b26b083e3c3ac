"""Train a classifier with PEFT's LoRA, without the eccdnamamba package.

It writes the small adapter to OUTPUT/adapter, and a whole model, with the adapter merged in, to OUTPUT/merged.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import transformers
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

COMPLEMENT = str.maketrans("ACGTU", "TGCAA")  # the tokenizer reads every other base as N


def read_table(path: Path) -> list[tuple[str, str]]:
    csv.field_size_limit(2**31 - 1)
    with path.open(newline="") as lines:
        return [(row["sequence"].upper(), row["label"]) for row in csv.DictReader(lines, delimiter="\t")]


def training_rows(tokenizer: Any, circles: list[tuple[str, str]], classes: list[str]) -> Any:
    """Both strands of each circle, since the pipeline and `predict` read both."""
    return [
        {"input_ids": tokenizer(strand).input_ids, "label": classes.index(label)}
        for sequence, label in circles
        for strand in (sequence, sequence.translate(COMPLEMENT)[::-1])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a pre-trained model's folder or Hub id, whose code is run")
    parser.add_argument("train", type=Path, help="a .tsv file with the columns sequence and label")
    parser.add_argument("test", type=Path, help="another, to score the model on")
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=float, default=1)
    parser.add_argument("--learning-rate", type=float, default=2e-3)
    options = parser.parse_args()

    transformers.set_seed(0)
    circles = read_table(options.train)
    classes = sorted({label for _, label in circles})
    tokenizer = AutoTokenizer.from_pretrained(options.model, trust_remote_code=True)
    base = AutoModelForSequenceClassification.from_pretrained(
        options.model, id2label=dict(enumerate(classes)), trust_remote_code=True
    )
    # With this task type, PEFT also trains and saves the new head.
    model: Any = get_peft_model(base, LoraConfig(task_type="SEQ_CLS", r=8, target_modules=["in_proj", "out_proj"]))
    model.print_trainable_parameters()

    arguments = transformers.TrainingArguments(
        str(options.output), num_train_epochs=options.epochs, learning_rate=options.learning_rate, save_strategy="no"
    )
    rows = training_rows(tokenizer, circles, classes)
    transformers.Trainer(model, arguments, DataCollatorWithPadding(tokenizer), rows).train()
    model.save_pretrained(options.output / "adapter")
    model.merge_and_unload().save_pretrained(options.output / "merged")
    tokenizer.save_pretrained(options.output / "merged")

    classify = transformers.pipeline("text-classification", str(options.output / "merged"), trust_remote_code=True)
    sequences, labels = zip(*read_table(options.test), strict=True)
    right = sum(call["label"] == label for call, label in zip(classify([*sequences]), labels, strict=True))
    print(f"Circles classified rightly: {right} of {len(labels)}")


if __name__ == "__main__":
    main()
