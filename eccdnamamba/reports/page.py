"""Self-contained HTML pages. All text is escaped unless it is `Markup`, and a page can load and run nothing."""

import base64
import io
import warnings
from collections.abc import Iterable, Sequence

from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.figure import Figure

PANEL_INCHES = 4.6  # a figure of this width can be read on a phone, and two fit side by side on a laptop
_MOST_PHONE_COLUMNS = 4

_PAGE = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title><style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem; color: #1a1a1a }}
h1, h2, p {{ overflow-wrap: anywhere }}
table {{ border-collapse: collapse; display: block; overflow-x: auto; font-variant-numeric: tabular-nums }}
th, td {{ border-bottom: 1px solid #ddd; padding: .3rem .7rem; text-align: left }}
img {{ max-width: 100%; vertical-align: top }} svg {{ vertical-align: middle }}
.lead {{ background: #f1f5fa; border-left: 4px solid #1f77b4; padding: .6rem 1rem }}
@media (max-width: 40rem) {{
  body {{ margin: 1rem auto }} h1 {{ font-size: 1.5rem }} th, td {{ padding: .3rem .4rem }}
  .wide tbody {{ display: block }} .wide tr:first-child, .wide td:empty {{ display: none }}
  .wide tr {{ display: grid; grid-template-columns: repeat(3, 1fr); border-bottom: 1px solid #ddd; padding: .4rem 0 }}
  .wide td {{ border: 0; padding: .1rem .4rem .1rem 0; overflow-wrap: anywhere }}
  .wide td:first-child {{ font-weight: 600 }} .wide td:first-child, .wide td:has(svg) {{ grid-column: 1 / -1 }}
  .wide td + td::before {{ content: attr(data-label); display: block; font-size: 12px; color: #595959 }}
}}
</style></head><body><h1>{title}</h1>
{body}
</body></html>
""")


def heading(text: str) -> Markup:
    return Markup("<h2>{}</h2>").format(text)


def paragraph(text: str, lead: bool = False) -> Markup:
    return Markup('<p class="lead">{}</p>' if lead else "<p>{}</p>").format(text)


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> Markup:
    """On a phone, each row of a wide table becomes a block of labelled cells."""
    cell = Markup('<td data-label="{}">{}</td>')
    lines = [
        [Markup("<th>{}</th>").format(name) for name in header],
        *([cell.format(*pair) for pair in zip(header, row, strict=True)] for row in rows),
    ]
    body = Markup("\n").join(Markup("<tr>{}</tr>").format(Markup().join(cells)) for cells in lines)
    return Markup('<table class="{}">{}</table>').format("wide" * (len(header) > _MOST_PHONE_COLUMNS), body)


def plain(text: object, most: int = 40) -> str:
    """Users' words for a figure: short enough to fit, free of control characters, and not read as mathematics."""
    words = str(text)
    words = words if len(words) <= most else words[: most - 1] + "…"
    return "".join(letter if letter.isprintable() else " " for letter in words).replace("$", r"\$")


def panel(height: float = 3.4) -> Figure:
    return Figure(figsize=(PANEL_INCHES, height), layout="constrained")


def rendered(figure: Figure, form: str = "png", dpi: int = 180) -> bytes:
    """A PNG, or an SVG whose text can be edited. It grows to hold a long legend."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(), rc_context({"svg.fonttype": "none", "svg.hashsalt": "eccdnamamba"}):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the tables hold the same names as text
        figure.savefig(buffer, format=form, dpi=dpi, bbox_inches="tight", metadata={"Date": None})
    return buffer.getvalue()


def image(figure: Figure, description: str) -> Markup:
    tag = Markup('<img alt="{}" width="{:.0f}" src="data:image/png;base64,{}">')
    return tag.format(description, 100 * figure.get_figwidth(), base64.b64encode(rendered(figure)).decode())


def page(title: str, parts: Iterable[Markup]) -> str:
    return str(_PAGE.format(title=title, body=Markup("\n").join(parts)))


def rounded(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value
