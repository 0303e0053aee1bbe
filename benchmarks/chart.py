"""Draws the results as SVG: a panel of bars for each workload, with a row for each loader."""

from collections.abc import Iterator, Mapping
from html import escape

# The background is the page's, so every colour is a mid-tone that shows on white and on black.
_INK, _PEER, _OURS = "#747d88", "#8b949e", "#2f7de1"
_LABELS, _PANEL, _LONGEST_BAR = 176, 140, 80
_TOP, _ROW, _BAR = 88, 26, 17


def draw(
    results: Mapping[str, Mapping[str, float]], title: str, caption: str, *, shares: bool = False
) -> str:
    """`results` holds each loader's figure for each workload: a multiple, or else a share of 1."""
    loaders = list(next(iter(results.values())))
    width = _LABELS + _PANEL * max(len(results), 4)
    height = _TOP + _ROW * len(loaders)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{width}" height="{height}"'
        f' viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif">',
        f"<title>{escape(title)}</title>",
        _text(0, 18, title, size=16, bold=True),
        _text(0, 39, caption),
        *(_row_text(0, row, loader, loader) for row, loader in enumerate(loaders)),
    ]
    for column, (workload, values) in enumerate(results.items()):
        parts += _panel(_LABELS + _PANEL * column, workload, values, shares)
    return "\n".join([*parts, "</svg>", ""])


def _panel(left: int, workload: str, values: Mapping[str, float], shares: bool) -> Iterator[str]:
    yield _text(left, _TOP - 12, workload, size=14, bold=True)
    fastest = 1 if shares else max(values.values())
    decimals = 2 if fastest < 2 else 1
    for row, (loader, value) in enumerate(values.items()):
        length = _LONGEST_BAR * value / fastest
        if shares:  # the whole of the time, for the bar to be seen against
            yield (
                f'<path d="M{left} {_TOP + _ROW * row}h{_LONGEST_BAR}v{_BAR}H{left}z"'
                f' fill="{_PEER}" opacity="0.18"/>'
            )
        yield (
            f'<rect x="{left}" y="{_TOP + _ROW * row}" width="{length:.1f}" height="{_BAR}" rx="2"'
            f' fill="{_OURS if _is_ours(loader) else _PEER}"/>'
        )
        label = f"{value:.0%}" if shares else f"{value:.{decimals}f}\N{MULTIPLICATION SIGN}"
        yield _row_text(
            left + (max(length, _LONGEST_BAR) if shares else length) + 5, row, label, loader
        )


def _row_text(x: float, row: int, text: str, loader: str) -> str:
    ours = _is_ours(loader)
    return _text(x, _TOP + _ROW * row + 13, text, bold=ours, colour=_OURS if ours else _INK)


def _is_ours(loader: str) -> bool:
    return loader.startswith("typedmp")


def _text(
    x: float, y: float, text: str, *, size: int = 13, bold: bool = False, colour: str = _INK
) -> str:
    style = f'font-size="{size}" font-weight="{"bold" if bold else "normal"}" fill="{colour}"'
    return f'<text x="{x:.1f}" y="{y}" {style}>{escape(text)}</text>'
