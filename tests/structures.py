"""What the tests of pre-training's targets share."""

import numpy as np

from eccdnamamba.inference.checkpoint import load_tokenizer
from eccdnamamba.io import reverse_complement

STACKS = {"AA": 1.0, "AT": 0.88, "TA": 0.58, "CA": 1.45, "GT": 1.44}
STACKS |= {"CT": 1.28, "GA": 1.3, "CG": 2.17, "GC": 2.24, "GG": 1.84}
STACKS |= {reverse_complement(doublet): energy for doublet, energy in STACKS.items()}


def targets_of(kind, sequence, circular=True):
    tokenizer = load_tokenizer(None)
    return kind(tokenizer, circular)(np.array(tokenizer(sequence).input_ids))
