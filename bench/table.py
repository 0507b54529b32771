"""Prints results as Markdown, ready for docs/benchmarks.md."""

import statistics


def show(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def spread(values, unit="s", digits=1):
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:.{digits}f} {unit} ({low:.{digits}f} to {high:.{digits}f})"


def verdict(met):
    return "met" if met else "MISSED"
