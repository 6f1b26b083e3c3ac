"""Print the tables of docs/performance.md. Run it on an otherwise idle Linux machine.

python benchmarks/speed.py [PART ...] [--data FOLDER] [--plot FILE.png]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path


def main() -> None:
    import data_speed
    import interface_speed
    import length_speed
    import model_speed
    import motif_speed
    import torch
    import transformers

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="the tables to print (default: all)")
    parser.add_argument("--data", type=Path, help="a folder with train.tsv.gz and dev.tsv.gz of real, labelled circles")
    parser.add_argument("--plot", type=Path, help="where to draw time and memory against length")
    options = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "forward": model_speed.forward,
        "backward": model_speed.backward,
        "paper": model_speed.paper,
        "ring": model_speed.ring,
        "embed": partial(data_speed.embed, options.data),
        "length": partial(length_speed.length, options.plot),
        "paper-length": length_speed.paper_length,
        "startup": interface_speed.startup,
        "interfaces": interface_speed.interfaces,
        "long": interface_speed.long_circles,
        "motifs": motif_speed.discovery,
    }
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no part {unknown.pop()!r}; choose from {', '.join(parts)}")
    transformers.logging.set_verbosity_error()
    print(f"torch {torch.__version__}, transformers {transformers.__version__}, {torch.get_num_threads()} threads")
    for name in options.parts or parts:
        print(f"\n## {name}")
        if name == "embed" and options.data is None:
            print("\nNot run: it needs --data.")
        else:
            parts[name]()


if __name__ == "__main__":
    main()
