"""Random circles of several fragments, written in every format and in invented ones, are read rightly or refused."""

import random
import re
from collections import Counter
from pathlib import Path

import pytest
from small_genome import GENOME, bases

from eccdnamamba.errors import InputError
from eccdnamamba.io import SkipLog, read_circles
from eccdnamamba.io.formats import FORMATS

pytestmark = pytest.mark.usefixtures("beside_genome")


def random_circles(rng, most_fragments=4, strands="+-", count=None):
    def fragment():
        start = rng.randrange(1, 19_000)
        return rng.choice([*GENOME]), start, start + rng.randint(40, 900), rng.choice(strands)

    return [[fragment() for _ in range(rng.randint(1, most_fragments))] for _ in range(count or rng.randint(2, 25))]


def size(circle):
    return sum(end - start for _, start, end, _ in circle)


def listed(circle, template="{c}:{a}-{b}", separator=",", first=0):
    return separator.join(template.format(c=c, a=a + first, b=b, s=s) for c, a, b, s in circle)


def text(header, rows, separator="\t"):
    lines = [header.split()] * bool(header) + [*rows]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def by_circle(header, row, separator="\t"):
    return lambda circles, rng: text(header, (row(n, circle, rng) for n, circle in enumerate(circles, 1)), separator)


def by_fragment(header, row, separator="\t"):
    def write(circles, rng):
        rows = (row(n, k, circle, *f) for n, circle in enumerate(circles, 1) for k, f in enumerate(circle, 1))
        return text(header, rows, separator)

    return write


def cycles(circles, rng):
    segments = sorted({fragment[:3] for circle in circles for fragment in circle})
    lines = [f"Segment\t{n}\t{c}\t{a}\t{b - 1}" for n, (c, a, b) in enumerate(segments, 1)]
    for n, circle in enumerate(circles, 1):
        walk = ",".join(f"{segments.index(fragment[:3]) + 1}{fragment[3]}" for fragment in circle)
        lines.append(f"Cycle={n};Copy_count=3.5;Length={size(circle)};CycleClass=ecDNA-like;Segments={walk}")
    return "List of cycle segments\n" + "\n".join(lines) + "\n"


def nanocircle(n, circle, rng):
    groups = [cell for c, a, b, _ in circle for cell in (c, a, b, b - a)] + ["."] * 4 * (5 - len(circle))
    return [*groups, size(circle), len(circle), rng.randint(1, 9), f"Chimeric_{n}"]


def sequences(template):
    return lambda circles, rng: "".join(
        template.format(n=n, s=bases(c), length=size(c), q="I" * size(c), start=bases(c)[:21])
        for n, c in enumerate(circles, 1)
    )


def numbered(sequence):
    blocks = [sequence[at : at + 10].lower() for at in range(0, len(sequence), 10)]
    return "".join(f"{10 * at + 1:>9} {' '.join(blocks[at : at + 6])}\n" for at in range(0, len(blocks), 6))


def genbank(circles, rng):
    locus = (
        "LOCUS       {:<16}{:>12} bp    DNA     circular SYN 01-JAN-2020\nFEATURES             Location/Qualifiers\n"
    )
    return "".join(f"{locus.format(f'p{n}', size(c))}ORIGIN\n{numbered(bases(c))}//\n" for n, c in enumerate(circles))


def flye(circles, rng):
    rows = ([f"contig_{n}", size(circle), 30, "Y", "N", 1, "*", n] for n, circle in enumerate(circles, 1))
    Path("assembly_info.txt").write_text(text("#seq_name length cov. circ. repeat mult. alt_group graph_path", rows))
    return sequences(">contig_{n}\n{s}\n")(circles, rng)


def kmers(n, circle, rng):
    sequence = bases(circle)
    return [" ".join(sequence[at : at + 6] for at in range(len(sequence) - 5)), n % 2]


ONE, UNSTRANDED = {"most_fragments": 1}, {"strands": "+"}
# Each format's writers, with the kinds of circle that it can hold, and what else it needs.
WRITERS = {
    "amplicon-architect": [(cycles, {})],
    "amplicon-classifier-intervals": [
        (
            by_fragment("", lambda n, k, circle, c, a, b, s: [c, a, b]),
            {**UNSTRANDED, "count": 1, "name": "s_amplicon1_ecDNA_1_intervals.bed"},
        )
    ],
    "amplicon-classifier": [
        (
            by_circle(
                "Feature_ID Classification Location Captured_interval_length",
                lambda n, c, _: [f"f{n}", "ecDNA", listed(c).split(","), size(c)],
            ),
            UNSTRANDED,
        )
    ],
    "coral": [
        (by_fragment(header, lambda n, k, circle, c, a, b, s: [c, a, b - 1, s, n, True, 2.5]), {"name": "x.bed"})
        for header in ("#chr start end orientation cycle_id iscyclic weight", "")
    ],
    "circleseeker": [
        (
            by_circle(
                "eccDNA_id Regions Strand Length Seg_total",
                lambda n, c, _: [f"CeccDNA{n}", listed(c, separator=";"), listed(c, "{s}", ";"), size(c) + 2, len(c)],
                ",",
            ),
            {},
        ),
        (
            by_circle(
                "eccDNA_id state chr start end strand length location segment_count",
                lambda n, c, _: [
                    f"CeccDNA{n}",
                    "Confirmed",
                    *(c[0] if len(c) == 1 else ["multi", *"..."]),
                    size(c),
                    listed(c, "{c}:{a}-{b}({s})", ";"),
                    len(c),
                ],
                ",",
            ),
            {},
        ),
        (
            by_fragment(
                "eccDNA_id chr start0 end0 strand length seg_index seg_total",
                lambda n, k, circle, *f: [f"CeccDNA{n}", *f, size(circle), k, len(circle)],
                ",",
            ),
            {},
        ),
        (
            by_fragment(
                "eccDNA_id region_idx chr start end strand role",
                lambda n, k, circle, *f: [f"CeccDNA{n}", k, *f, "middle"],
                ",",
            ),
            {},
        ),
        (
            by_fragment("", lambda n, k, circle, c, a, b, s: [c, a, b, f"CeccDNA{n}|seg{k}/{len(circle)}|head", 1, s]),
            {},
        ),
    ],
    "cresil": [
        (
            by_circle(
                "id merge_region merge_len num_region eccdna_status",
                lambda n, c, _: [f"ec{n}", listed(c, "{c}:{a}-{b}_{s}", first=1), size(c), len(c), "cyclic"],
            ),
            {},
        )
    ],
    "decoil": [
        (
            by_fragment(
                "#chr start end circ_id fragment_id strand coverage estimated_proportions",
                lambda n, k, circle, c, a, b, s: [c, a, b, 7 * n % 29, a % 5, s, 90, 40],
            ),
            {},
        )
    ],
    "flec": [
        (
            by_circle(
                "readname Nfullpass Nfragment refLength seqLength fragments",
                lambda n, c, _: [f"r{n}", 3, len(c), size(c), size(c) - 3, listed(c, "{c}:{a}-{b}({s})", "|", 1)],
            ),
            {},
        )
    ],
    "fled": [
        (by_circle("", lambda n, c, _: [*c[0], "s1", "Full", 3, 1, 0.01, 0.02, 0.9, 0.8, ["r1", "r2"]]), ONE),
        (by_circle("", lambda n, c, _: [listed(c, separator="|"), "s1", "Full", len(c), 3]), UNSTRANDED),
    ],
    "nanocircle": [(by_circle("", lambda n, c, _: [*c[0][:3], size(c), n, "high_conf", 5]), ONE | UNSTRANDED)],
    "nanocircle-chimeric": [(by_circle("", nanocircle), UNSTRANDED)],
    "circlehunter": [
        (
            by_fragment(
                "",
                lambda n, k, circle, c, a, b, s: [
                    c,
                    a,
                    b,
                    f"ecDNA_{n}_{len(circle)}_{k}",
                    ".",
                    s,
                    *["1-9"] * 4,
                    5.5,
                    12,
                ],
            ),
            {},
        )
    ],
    "circle-map": [
        (
            by_circle("", lambda n, c, r: [*c[0][:3], n, r.randint(0, 9), 90.5, 8.8, 1.0, 0.9, "NA", 0.0]),
            ONE | UNSTRANDED,
        )
    ],
    "ecc-finder": [
        (by_circle("", lambda n, c, r: [*c[0][:3], r.randint(3, 400), r.randint(3, 400), size(c)]), ONE | UNSTRANDED)
    ],
    "circle-finder": [(by_circle("", lambda n, c, r: [*c[0][:3], r.randint(1, 30), 0, "NOMOTIF"]), ONE | UNSTRANDED)],
    "circlebase": [
        (
            by_circle("eccid chr_hg19 start_hg19 end_hg19", lambda n, c, _: [f"ecc{n}", c[0][0], c[0][1] + 1, c[0][2]]),
            ONE | UNSTRANDED,
        )
    ],
    "eccdna-atlas": [
        (
            by_circle("Chr Start End eccDNA_type", lambda n, c, _: [c[0][0], c[0][1] + 1.0, c[0][2], "eccDNA"]),
            ONE | UNSTRANDED,
        )
    ],
    "unicycler": [
        (sequences(">{n} length={length} depth=1.00x circular=true\n{s}\n>0{n} length=4 depth=1.00x\nACGT\n"), {})
    ],
    "flye": [(flye, {"name": "assembly.fasta"})],
    "gfa": [(sequences("S\t{n}\t{s}{start}\nS\tx{n}\tACGT\nL\t{n}\t-\t{n}\t-\t21M\n"), {})],
    "fastq": [(sequences("@{n}\n{s}\n+\n{q}\n"), {})],
    "genbank": [(genbank, {})],
    "fasta": [(sequences(">{n}\n{s}\n"), {})],
    "sequence": [(lambda circles, rng: numbered(bases(circles[0])), {"count": 1})],
    "dnabert": [(by_circle(header, kmers), {}) for header in ("sequence label", "")],
    "gff": [
        (
            by_fragment(
                "##gff-version",
                lambda n, k, circle, c, a, b, s: [c, "x", "eccDNA", a + 1, b, ".", s, ".", f"ID=e{n};n=1"],
            ),
            {"options": {"join_by": "ID"}},
        )
    ],
    "fragments": [(by_fragment("", lambda n, k, circle, c, a, b, s: [c, a, b, b - a, f"chim{n}", s]), {})],
    "bed": [(by_circle("", lambda n, c, _: [*c[0][:3], f"e{n}", 0, c[0][3]]), ONE)],
    "lines": [
        (sequences("{s}\n"), {}),
        (
            by_circle("", lambda n, c, _: [listed(c, "{c}:{a}-{b}({s})", first=1)]),
            {"options": {"coordinates": "1-based"}},
        ),
    ],
    "table": [
        (by_circle("", lambda n, c, _: [f"e{n}", bases(c)]), {}),
        (by_circle("id regions width", lambda n, c, _: [n, listed(c, "{c}:{a}-{b}:{s}", ";", 1), size(c)]), {}),
    ],
}


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_is_recognised_and_read(format):
    for seed in range(8):
        for write, needs in WRITERS[format]:
            rng, kinds = random.Random(seed), {**needs}
            path, options = Path(kinds.pop("name", "calls")), kinds.pop("options", {})
            circles = random_circles(rng, **kinds)
            path.write_text(write(circles, rng))
            recognised, named = (
                list(read_circles(path, genome="genome.fa", **options, format=f)) for f in (None, format)
            )
            assert [circle.sequence for circle in recognised] == [*map(bases, circles)]
            assert [(circle, circle.columns) for circle in recognised] == [(circle, circle.columns) for circle in named]


NAMES = {
    "chrom": ["chrom", "Chr", "chromosome", "seqnames", "contig", "ref", "scaffold"],
    "start": ["start", "Start", "begin", "start_pos", "from", "left"],
    "end": ["end", "End", "stop", "end_pos", "to", "right"],
    "regions": ["location", "regions", "path", "pieces", "structure", "where"],
    "strand": ["strand", "Orientation", "dir", "sgn", "way", "frag_strand"],
    "id": ["id", "name", "circle", "mol", "ecDNA_no", "cycle", "unit", "grp", "reconstruction", "Amplicon ID"],
    "length": ["length", "width", "size", "bp", "span", "n_bases"],
    "order": ["seg_index", "order", "k", "part", "rank"],
    "reads": ["reads", "support", "n", "depth"],
    "weight": ["weight", "cn", "score"],
    "topology": ["topology", "kind", "status", "form"],
}
STRAND_WORDS = [
    ("+", "-"),
    ("+", "\N{EN DASH}"),
    ("forward", "reverse"),
    ("sense", "antisense"),
    ("(+)", "(-)"),
    ("1", "-1"),
    ("F", "R"),
]
ID_STYLES = ["{}", "c{}", "ecc_{:03}", "S1.circle{}"]


class Invented:
    """A layout of no known tool: some of these columns, under any of their names or none, in any order."""

    def __init__(self, rng):
        self.rng = rng
        self.kind = rng.choice(["fragments", "fragments", "regions", "single"])
        self.first, self.headed = rng.randint(0, 1), rng.random() < 0.8
        roles = {"strand", "id", *(["regions"] if self.kind == "regions" else ["chrom", "start", "end"])}
        roles |= {role for role in ("length", "reads", "weight", "topology") if rng.random() < 0.5}
        if self.kind == "fragments" and rng.random() < 0.4:
            roles.add("order")
        roles = rng.sample(sorted(roles), len(roles))
        if not self.headed and self.kind != "regions":  # without names, only their order tells the start from the end
            roles = [role for role in roles if role not in ("chrom", "start", "end")]
            at = rng.choice([0, 0, 1])
            roles[at:at] = ["chrom", "start", "end"]
            # A file that begins as BED does, with or without row numbers, and says no more, is BED.
            self.first *= roles[0] in ("strand", "weight", "topology") or "length" in roles
        self.names = {
            role: rng.choice(NAMES[role]) if self.headed else f"column_{i}" for i, role in enumerate(roles, 1)
        }
        self.circles = random_circles(rng, 1 if self.kind == "single" else 4)
        self.linear = [("topology" in roles) and index > 0 and rng.random() < 0.3 for index in range(len(self.circles))]

    def text(self):
        rng, rows = self.rng, []
        words = dict(zip("+-", rng.choice(STRAND_WORDS), strict=True))
        style, total = rng.choice(ID_STYLES), rng.random() < 0.5
        for n, (circle, linear) in enumerate(zip(self.circles, self.linear, strict=True), rng.randint(0, 1)):
            shared = {"id": style.format(n), "reads": rng.randint(1, 40), "weight": round(rng.uniform(1, 50), 2)}
            shared |= {"topology": "linear" if linear else "circular", "length": size(circle)}
            if self.kind == "regions":
                strands = ";".join(words[s] for *_, s in circle)
                rows.append({**shared, "regions": listed(circle, separator=";", first=self.first), "strand": strands})
                continue
            own = [
                {**shared, "chrom": c, "start": a + self.first, "end": b, "strand": words[s], "order": k}
                | ({} if total else {"length": b - a})
                for k, (c, a, b, s) in enumerate(circle, 1)
            ]
            rows += rng.sample(own, len(own)) if "order" in self.names else own
        lines = [self.names.values()] * self.headed + [[row[role] for role in self.names] for row in rows]
        return text("", lines, rng.choice("\t,"))

    def answer(self, message):
        """The flags that a user who knows the file would take from a message."""
        known = {f"{role}_column": name for role, name in self.names.items()}
        known["join_by"] = self.names["id"] if self.kind == "fragments" else "none"
        known["coordinates"] = f"{self.first}-based"
        asked = (flag.replace("-", "_") for flag in re.findall(r"--([a-z-]+)", message))
        return {flag: known[flag] for flag in asked if flag in known}


@pytest.mark.slow
def test_invented_layouts_are_read_rightly_or_refused():
    outcomes = Counter()
    for seed in range(750):
        layout, options = Invented(random.Random(seed)), {}
        Path("calls").write_text(content := layout.text())
        expected = [tuple(circle) for circle, linear in zip(layout.circles, layout.linear, strict=True) if not linear]
        while True:
            try:
                with SkipLog() as skipped:
                    found = list(read_circles("calls", genome="genome.fa", skipped=skipped, **options))
            except InputError as error:
                flags = layout.answer(str(error))
                assert flags.items() - options.items(), f"no flag helps, seed {seed}, {options}: {error}\n{content}"
                options |= flags
                continue
            assert [circle.fragments for circle in found] == expected, f"seed {seed}, {options}\n{content}"
            assert skipped.count == sum(layout.linear)
            outcomes["with flags" if options else "at once"] += 1
            break
    assert min(outcomes["with flags"], outcomes["at once"]) > 75
