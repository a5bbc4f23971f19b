"""Draws each peer's time over gpuarray's, for some rows, as SVG."""
import math

# Each series has a shape as well as a colour, as an SVG path from its centre. The colours are Okabe and Ito's.
MARKS = {
    "PyTorch": ("#d55e00", "m-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0z"),
    "torch.compile": ("#e69f00", "m-3.5-3.5h7v7h-7z"),
    "CuPy": ("#009e73", "m0-5l4.5 8.5h-9z"),
    "JAX": ("#0072b2", "m0-5l5 5l-5 5l-5-5z"),
    "CUB": ("#cc79a7", "m0 5l4.5-8.5h-9z"),
}
INK, FAINT, STRIPE, BEHIND = "#1f2328", "#d1d9e0", "#f3f5f7", "#b3261e"
# Ratios run from 1/2 to 32. Beyond that they would squeeze the rows that are close, so they are written out.
LEAST, MOST = 0.5, 32
WIDTH, LEFT, RIGHT, TOP, ROW = 960, 260, 770, 118, 19


def across(ratio):
    return LEFT + (RIGHT - LEFT) * math.log(ratio / LEAST, MOST / LEAST)


def text(x, y, words, anchor="start", colour=INK, more=""):
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" fill="{colour}"{more}>{words}</text>'


def band(x, y, width, height, colour):
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def mark(x, y, peer):
    colour, shape = MARKS[peer]
    return f'<path d="M{x:.1f} {y:.1f}{shape}" fill="{colour}" stroke="#fff" stroke-width="0.5"/>'


def draw_row(y, name, ratios):
    best = min(ratios.values())
    colour, weight = (BEHIND, ' font-weight="bold"') if best < 1 else (INK, "")
    yield text(16, y + 4, name)
    yield text(LEFT - 30, y + 4, f"{best:.3f}" if 0.99 < best < 1 else f"{best:.2f}", "end", colour, weight)
    beyond = RIGHT + 28
    for peer, ratio in ratios.items():
        if ratio <= MOST:
            # A little apart, so that peers with the same time do not hide each other.
            yield mark(across(ratio), y + 2 * (list(MARKS).index(peer) - 2), peer)
        else:
            yield mark(beyond, y, peer) + text(beyond + 8, y + 4, f"{ratio:,.0f}")
            beyond += 54


def draw(title, rows):
    """`rows` has a name, and a ratio for each peer that has one."""
    bottom = TOP + ROW * len(rows)
    height = bottom + 32
    if any(min(ratios.values()) < LEAST for _, ratios in rows):
        raise ValueError("a peer's time is left of the axis: lower LEAST")
    yield (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'font-family="Helvetica, Arial, sans-serif" font-size="12" role="img">'
    )
    yield f"<title>{title}</title>"
    # Its own background, so that it reads the same on a light page and a dark one.
    yield f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>'
    yield text(16, 28, title, more=' font-size="16" font-weight="bold"')
    yield text(16, 48, "The scale is logarithmic. A figure in red is a row where the best peer is faster.")
    for k, peer in enumerate(peer for peer in MARKS if any(peer in ratios for _, ratios in rows)):
        yield mark(LEFT + 6 + 112 * k, 70, peer) + text(LEFT + 16 + 112 * k, 74, peer)
    yield text(LEFT - 30, TOP - 8, "Best peer", "end") + text(RIGHT + 24, TOP - 8, f"Over {MOST}")
    yield text(across(1) - 8, TOP - 24, "peer faster", "end", BEHIND) + text(across(1) + 8, TOP - 24, "gpuarray faster")
    for k in range(0, len(rows), 2):
        yield band(8, TOP + ROW * k, WIDTH - 16, ROW, STRIPE)
    for tick in (LEAST * 2**k for k in range(round(math.log2(MOST / LEAST)) + 1)):
        yield band(across(tick) - 0.5, TOP, 1, bottom - TOP, INK if tick == 1 else FAINT)
        yield "".join(text(across(tick), y, f"{tick:g}", "middle") for y in (TOP - 8, bottom + 18))
    for k, (name, ratios) in enumerate(rows):
        yield "".join(draw_row(TOP + ROW * (k + 0.5), name, ratios))
    yield "</svg>"
