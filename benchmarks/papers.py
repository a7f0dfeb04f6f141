"""Reproduces both papers beside rtbss's defaults: prints their tables and draws their figures.

    python benchmarks/papers.py [--data DIR] [--figures DIR] [kma] [complexity]

Without --data it uses the built-in synthetic voices and simulated room. Neither is the papers' speech or room.
"""

import argparse
from pathlib import Path

import paper_complexity
import paper_kma
from corpus import Corpus

PAPERS = {"kma": paper_kma.reproduce, "complexity": paper_complexity.reproduce}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("papers", nargs="*", metavar="PAPER", help="kma or complexity; both by default")
    parser.add_argument("--data", type=Path, help="a folder laid out as benchmarks/corpus.py says")
    parser.add_argument("--figures", type=Path, default=Path("build/figures"))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if unknown := set(args.papers) - set(PAPERS):
        parser.error(f"there is no paper {unknown.pop()!r}")
    args.figures.mkdir(parents=True, exist_ok=True)
    print("The speech and the room here are not the papers' own.")
    for name in args.papers or PAPERS:
        PAPERS[name](Corpus(args.data, args.seed), args.figures)
    print(f"\nThe figures are in {args.figures}.")


if __name__ == "__main__":
    main()
