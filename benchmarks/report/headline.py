"""`python -m benchmarks.report.headline results` prints the findings that the README repeats."""

import argparse
from functools import cache, partial
from pathlib import Path

from benchmarks.harness.store import read_records
from benchmarks.report import blocks, controls_page, summary_page
from benchmarks.report.evidence import Evidence
from benchmarks.stats.seeds import AS_WELL, NOT_RUN


def headline(folder: Path) -> str:
    studies = cache(partial(Evidence.of, read_records(folder, "cpu"), "cpu"))
    judged = summary_page.judgements(studies)
    table = summary_page.claims_table(judged, f"{folder.name}/reports/")
    parts = [table.markdown(), summary_page.tally(judged)]
    if matched := _matched_gains(studies("controls")):
        link = f"[controls]({folder.name}/reports/controls.md)"
        parts += [f"Where AdaPRL beats L2, these {link} do as well:", "\n".join(matched)]
    return "\n\n".join(parts)


def _matched_gains(evidence: Evidence) -> list[str]:
    lines = []
    for block in evidence.blocks():
        baseline, adaprl = block.rows[:2]
        gain = evidence.gain(adaprl, baseline, blocks.metrics(evidence, block)[0])
        tested = [x for x in controls_page.findings(evidence, block) if x.verdict != NOT_RUN]
        if tested and gain and gain.low > 0:
            matching = [each.control for each in tested if each.verdict == AS_WELL]
            count = f"{len(matching)} of {len(tested)}"
            lines.append(f"- {block.title}: {'; '.join(matching) or 'none'} ({count}).")
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    print(headline(parser.parse_args().folder))
