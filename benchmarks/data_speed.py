"""`embed` on real circles, beside the peer."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from measure import print_table, seconds
from peer import Peer

import eccdnamamba
from eccdnamamba.data.tokens import StrandEncoder
from eccdnamamba.inference.checkpoint import load_network, load_tokenizer


@torch.no_grad()
def _peer_embed(peer: Peer, circles: Any, output: Path, budget: int | None) -> None:
    """With `budget`, length-sorted batches of about that many tokens; otherwise plain batches of 32."""
    records = list(eccdnamamba.read_circles(circles))
    strands = StrandEncoder(load_tokenizer(None), stranded=False)([circle.sequence for circle in records])
    rows = [torch.from_numpy(row).long() for strand in strands for row in strand]
    batches: list[list[int]] = [[]]
    for index in sorted(range(len(rows)), key=lambda i: len(rows[i])) if budget else range(len(rows)):
        full = (len(batches[-1]) + 1) * len(rows[index]) > budget if budget else len(batches[-1]) == 32
        if full and batches[-1]:
            batches.append([])
        batches[-1].append(index)
    vectors = torch.empty(len(rows), peer.embeddings.embedding_dim)
    for batch in batches:
        for index, states in zip(batch, peer([rows[i] for i in batch]), strict=True):
            vectors[index] = states[1 : len(rows[index])].mean(0)
    np.savez(output, ids=[circle.id for circle in records], embeddings=vectors.view(2, len(records), -1).mean(0))


def _embed_rows(data: Path, folder: Path) -> Iterator[list[object]]:
    whole, start, model = data / "dev.tsv.gz", folder / "start.fa", load_network(None, topology="wrap").backbone
    # The peer has no ring or pooler. It is checked against our `wrap`, and timed against the bundled model as it is.
    model.pooler, model.config.embedding_size = None, 0
    peer, wrapped = Peer(model).eval(), folder / "wrap"
    model.save_pretrained(wrapped)
    load_tokenizer(None).save_pretrained(wrapped)
    circles = list(eccdnamamba.read_circles(whole))
    eccdnamamba.extract(circles[:384], start)  # plain batches take the peer many minutes on the whole file
    own_file, peer_file, sample = folder / "own_file.npz", folder / "peer_file.npz", circles[:48]
    eccdnamamba.embed(sample)
    peer.tune(partial(_peer_embed, peer, sample, peer_file, 1024))
    budget = min((512, 1024, 2048, 4096), key=lambda size: seconds(partial(_peer_embed, peer, sample, peer_file, size)))
    for name, source, size in ((f"length-sorted, {budget:,} tokens", whole, budget), ("plain, 32 rows", start, None)):
        chunk = peer.tune(partial(_peer_embed, peer, sample if size else sample[:16], peer_file, size))
        own = seconds(partial(eccdnamamba.embed, source, own_file))
        taken = seconds(partial(_peer_embed, peer, source, peer_file, size))
        eccdnamamba.embed(source, own_file, model=wrapped, cut="known")
        vectors = np.load(own_file)["embeddings"]
        np.testing.assert_allclose(vectors, np.load(peer_file)["embeddings"], atol=1e-3)
        yield [f"{len(vectors):,}", name, f"{own:.1f}", f"{taken:.1f} ({chunk})", f"{taken / own:.1f}"]


def embed(data: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            ["circles", "the peer's batches", "s", "peer s (chunk)", "x faster"], _embed_rows(data, Path(folder))
        )
