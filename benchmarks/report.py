#!/usr/bin/env python3
"""Writes the tables of docs/performance.md, and the charts, from results.json."""
import argparse, json, re, sys
from pathlib import Path

import chart

HERE = Path(__file__).resolve().parent
DOCS, RESULTS = HERE.parent / "docs", json.loads((HERE / "results.json").read_text(encoding="utf-8"))
PEERS = [*chart.MARKS, "CUDA C", "NumPy", "Plain Rust", "ndarray"]


def speedups(row):
    """Each peer's time over ours, which comes first."""
    ours = next(iter(row.values()))
    return {peer: row[peer] / ours for peer in PEERS if row.get(peer)}


def cell(value):
    if isinstance(value, (int, float)):
        return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
    return value or ""


def table(name):
    machine, rows = RESULTS[name]["machine"], RESULTS[name]["rows"]
    columns, has_peers = list(next(iter(rows.values()))), any(map(speedups, rows.values()))
    yield "| " + " | ".join([machine, *columns, *["Ratio"] * has_peers]) + " |"
    yield "|---" + "|--:" * (len(columns) + has_peers) + "|"
    for label, row in rows.items():
        ratio = f"{1 / min(speedups(row).values()):.2f}" if speedups(row) else ""
        yield "| " + " | ".join([label if label[0].isupper() else f"`{label}`", *map(cell, row.values()), *[ratio] * has_peers]) + " |"


def drawing(name, what, is_shown):
    rows = [(label, speedups(row)) for label, row in RESULTS[name]["rows"].items() if speedups(row) and is_shown(label)]
    title = f"{what}: each peer's time over gpuarray's ({RESULTS[name]['machine']})"
    return "".join(f"{line}\n" for line in chart.draw(title, rows))


def files():
    """The text that each file should have. A table follows a comment that names it."""
    page, programs = DOCS / "performance.md", RESULTS["programs"]["rows"]
    renewed = lambda found: "\n".join([f"<!-- {found[1]} -->", "", *table(found[1]), ""])
    return {
        page: re.sub(r"<!-- (\w+) -->\n\n(?:\|.*\n)+", renewed, page.read_text(encoding="utf-8")),
        # The peers compile or replay their loops, so ours stand beside them in the form that does the same.
        DOCS / "programs.svg": drawing("programs", "Whole programs", lambda label: f"{label}_iterate" not in programs),
        DOCS / "operations.svg": drawing("operations", "Single operations", lambda label: True),
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is stale")
is_check = parser.parse_args().check
for path, text in files().items():
    if not is_check:
        path.write_text(text, encoding="utf-8")
    elif path.read_text(encoding="utf-8") != text:
        sys.exit(f"docs/{path.name} does not match results.json: run benchmarks/report.py")
