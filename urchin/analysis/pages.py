"""One self-contained HTML page. Whatever is added to it is escaped, so text stays text."""

import base64
import io
import numbers
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
from markupsafe import Markup, escape
from matplotlib.figure import Figure

from urchin.analysis.formatting import format_value
from urchin.data.outputs import write_output

_SHELL = Markup("""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }}
h1 {{ margin-bottom: .2rem }} h2 {{ margin-top: 2rem; border-bottom: 1px solid #d5d9e0 }}
nav a {{ margin-right: 1rem; color: #1f5fa8; white-space: nowrap }}
figure {{ margin: 1.5rem 0 }} figcaption {{ color: #566070; font-size: .9rem }} img {{ max-width: 100% }}
.scroll {{ overflow-x: auto; margin: 1rem 0 }} table {{ border-collapse: collapse; overflow-wrap: normal }}
th, td {{ padding: .2rem .8rem; text-align: left; border-bottom: 1px solid #e6e9ee }} td {{ white-space: pre }}
.number {{ text-align: right; font-variant-numeric: tabular-nums }}
pre {{ white-space: pre-wrap; font: inherit; background: #f6f7f9; padding: .6rem .9rem; border-radius: 4px }}
.shaded {{ font-size: 1.2rem; line-height: 1.9; max-height: 18rem; overflow-y: auto }}
dl {{ display: flex; flex-wrap: wrap; gap: .8rem }} dt {{ color: #566070; font-size: .9rem }}
dl div {{ background: #f6f7f9; padding: .6rem 1.1rem; border-radius: 4px }} dd {{ margin: 0; font-size: 1.6rem }}
details {{ margin: .6rem 0 }} summary {{ cursor: pointer; color: #1f5fa8 }}
pre span {{ border-right: 1px solid #fff; padding: .15rem 0 }}
</style></head>
<body><h1>{title}</h1>
<nav>{contents}</nav>
{body}
</body></html>
""")


_PLOT_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "urchin",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


@contextmanager
def styled_figure(width: int | float, height: int | float) -> Iterator[Figure]:
    """A figure in the pages' style, to draw and save inside the block. Sizes are in inches."""
    with mpl.rc_context(_PLOT_STYLE):  # pyright: ignore[reportArgumentType]
        yield Figure(figsize=(width, height), dpi=150, layout="constrained")


class Page:
    """A page that is built from top to bottom. It needs no network and runs no script."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._links: list[Markup] = []
        self._parts: list[Markup] = []

    def heading(self, text: str) -> None:
        """Start a section, and list it at the top."""
        self._links.append(Markup('<a href="#s{}">{}</a>').format(len(self._links), text))
        self._add('<h2 id="s{}">{}</h2>', len(self._links) - 1, text)

    @contextmanager
    def folded(self, title: str) -> Iterator[None]:
        """Hide what the block adds until the reader clicks `title`."""
        self._add("<details><summary>{}</summary>", title)
        yield
        self._add("</details>")

    def headline(self, figures: Mapping[str, object]) -> None:
        """Add a few values in large type, each under its name."""
        tile = Markup("<div><dt>{}</dt><dd>{}</dd></div>")
        self._add("<dl>{}</dl>", Markup().join(tile.format(name, format_value(x)) for name, x in figures.items()))

    def paragraph(self, text: str) -> None:
        """Add prose, with `code` between backticks."""
        self._add("<p>{}</p>", Markup(re.sub("`([^`]+)`", r"<code>\1</code>", str(escape(text)))))

    def verbatim(self, text: str) -> None:
        """Add text with its spaces and line ends kept."""
        self._add("<pre>\n{}</pre>", text)

    def shaded(self, pieces: Iterable[tuple[str, float, str]]) -> None:
        """Add text from (piece, shade between 0 and 1, tooltip)."""
        span = Markup('<span style="background: rgba(235, 104, 52, {:.2f})" title="{}">{}</span>')
        spans = Markup().join(span.format(0.8 * shade, tip, text) for text, shade, tip in pieces)
        self._add('<pre class="shaded">\n{}</pre>', spans)

    def table(self, rows: Sequence[Mapping[str, object]]) -> None:
        """Add a table with a column for each key. A data frame fits as `frame.to_dict("records")`."""
        columns = list(dict.fromkeys(column for row in rows for column in row))
        numeric = {column for row in rows for column, value in row.items() if isinstance(value, numbers.Real)}

        def line(tag: str, cells: Mapping[str, object]) -> Markup:
            cell = Markup('<{0} class="{1}">{2}</{0}>')
            shown = (cell.format(tag, "number" if c in numeric else "", format_value(cells.get(c))) for c in columns)
            return Markup("<tr>{}</tr>\n").format(Markup().join(shown))

        header = line("th", {column: column for column in columns})
        self._add('<div class="scroll"><table>{}{}</table></div>', header, Markup().join(line("td", r) for r in rows))

    @contextmanager
    def figure(self, caption: str, width: int | float = 10, height: int | float = 3) -> Iterator[Figure]:
        """Add what is drawn inside `with page.figure(caption) as figure`. Sizes are in inches."""
        drawing = io.BytesIO()
        with styled_figure(width, height) as figure, warnings.catch_warnings():
            # The browser draws the text, with fonts for any script.
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            yield figure
            figure.savefig(drawing, format="svg", metadata={"Date": None})
        image = '<figure><img alt="{0}" src="data:image/svg+xml;base64,{1}"><figcaption>{0}</figcaption></figure>'
        self._add(image, caption, base64.b64encode(drawing.getvalue()).decode())

    def html(self) -> str:
        """The whole page."""
        contents, body = Markup(" ").join(self._links), Markup("\n").join(self._parts)
        return str(_SHELL.format(title=self._title, contents=contents, body=body))

    def write(self, path: str | Path) -> None:
        """Save the page, but not over a file of the user's."""
        write_output(path, self.html())

    def _add(self, template: str, *values: object) -> None:
        self._parts.append(Markup(template).format(*values))
