"""Self-contained HTML pages. All text is escaped unless it is `Markup`, and a page can load and run nothing."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence

from markupsafe import Markup
from matplotlib.figure import Figure

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1a1a1a }}
table {{ border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }}
th, td {{ border-bottom: 1px solid #ddd; padding: .3rem .7rem; text-align: left }}
img {{ max-width: 100%; vertical-align: middle }} td img {{ max-width: none }}
.lead {{ background: #f1f5fa; border-left: 4px solid #1f77b4; padding: .6rem 1rem }}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
""")


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def paragraph(text: str, lead: bool = False) -> Markup:
    return Markup('<p class="lead">{}</p>' if lead else "<p>{}</p>").format(text)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    def line(tag: str, cells: Sequence[object]) -> Markup:
        return Markup("<tr>{}</tr>").format(Markup().join(Markup("<{0}>{1}</{0}>").format(tag, c) for c in cells))

    return Markup("<table>{}</table>").format(Markup("\n").join([line("th", header), *(line("td", r) for r in rows)]))


def plain(text: object, most: int = 40) -> str:
    """Users' words for a figure: short enough to fit, and not read as mathematics."""
    words = str(text)
    return (words if len(words) <= most else words[: most - 1] + "…").replace("$", r"\$")


def png(figure: Figure, dpi: int = 150) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables hold the same names as text
        figure.savefig(buffer, format="png", dpi=dpi)
    return buffer.getvalue()


def image(figure: Figure, description: str) -> Markup:
    tag = Markup('<img alt="{}" width="{:.0f}" src="data:image/png;base64,{}">')
    return tag.format(description, 90 * figure.get_figwidth(), base64.b64encode(png(figure)).decode())


def page(title: str, parts: Iterable[Markup]) -> str:
    return str(_PAGE.format(title=title, body=Markup("\n").join(parts)))


def rounded(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value
