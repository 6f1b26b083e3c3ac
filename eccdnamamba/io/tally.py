"""One source's failures, to tell a few impossible rows from a file that is being misread."""

from collections import Counter

from ..errors import InputError
from .genome import WRONG_GENOME, warn_of_forced_genome
from .options import ReadOptions
from .skips import Problem, Reason
from .sources import Source

# These say nothing about whether the file was read rightly: most of AmpliconArchitect's walks are linear.
_ORDINARY = (Reason.NOT_CIRCULAR, Reason.TOO_LONG, Reason.TOO_SHORT, Reason.HAS_N)
_SIGNS_OF_ANOTHER_GENOME = (Reason.PAST_END, Reason.UNKNOWN_CONTIG, Reason.IN_GAP)
# No reads map to a gap, so on the right assembly only a stray row lies in one.
_STRAY_ROWS, _STRAY_SHARE = 2, 0.005


class Tally:
    def __init__(self, source: Source, options: ReadOptions) -> None:
        self.source, self.options = source, options
        self.rows = self.footprints = 0
        self.is_empty = False
        self.reasons: Counter[Reason] = Counter()
        self.first: dict[Reason, tuple[int, Problem]] = {}

    def add(self, line: int, problem: Problem) -> None:
        self.reasons[problem.reason] += 1
        self.first.setdefault(problem.reason, (line, problem))

    def refuse_if_misread(self) -> None:
        try:
            self._check(_ORDINARY)
        except InputError as error:
            if not self.options.force:
                raise
            self._check(_ORDINARY + _SIGNS_OF_ANOTHER_GENOME)
            warn_of_forced_genome(str(error))

    def _check(self, excused: tuple[Reason, ...]) -> None:
        suspect = Counter({reason: count for reason, count in self.reasons.items() if reason not in excused})
        fetched = self.rows - self.reasons.total() + self.reasons[Reason.IN_GAP] + self.reasons[Reason.HAS_N]
        if (in_gaps := suspect[Reason.IN_GAP]) > max(_STRAY_ROWS, _STRAY_SHARE * fetched):
            raise InputError(
                f"{self.source.name}: {in_gaps:,} of {fetched:,} circles, such as that of {self.source.unit} "
                f"{self.first[Reason.IN_GAP][0]}, lie where {self.options.genome} has only N; {WRONG_GENOME}"
            )
        if 2 * suspect.total() > self.rows - self.reasons[Reason.NOT_CIRCULAR]:
            raise self.failure(suspect)

    def failure(self, reasons: Counter[Reason] | None = None) -> InputError:
        name = self.source.name
        if self.is_empty:
            return InputError(f"{name}: the file is empty")
        if not self.rows:
            return InputError(f"{name}: it holds no records{' that --where allows' * bool(self.options.where)}")
        ((reason, _),) = (reasons or self.reasons).most_common(1)
        line, problem = self.first[reason]
        advice = reason.advice
        if reason is Reason.NOT_CIRCULAR and self.options.keep_linear:
            advice = "they have neither a sequence nor coordinates"
        elif reason in _SIGNS_OF_ANOTHER_GENOME and self.reasons.total() < self.rows:
            advice += " If it is, give --force to read the others"
        return InputError(
            f"{name}: {self.reasons.total():,} of {self.rows:,} records cannot be used "
            f"(such as {self.source.unit} {line}, {problem}); {advice}"
        )
