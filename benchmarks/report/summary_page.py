"""The page that a reader opens first. Every finding on it is computed from the records."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from benchmarks.core import escaping
from benchmarks.report import blocks, controls_page, wording
from benchmarks.report.claims import CLAIMS, Comparison, Judgement, Studies, comparisons
from benchmarks.report.document import Image, Markdown, Page, Table, bullets, heading
from benchmarks.report.evidence import PAPER_PROTOCOL, REDUCED, SMOKE, STAND_IN
from benchmarks.report.gain_figures import Mark, forest
from benchmarks.report.training_cost import training_cost
from benchmarks.stats.seeds import AS_WELL, CONFIDENCE, NOT_RUN, VERDICTS
from benchmarks.studies.index import STUDIES
from benchmarks.studies.study import ADAPRL

_SCOPES = {
    PAPER_PROTOCOL: "Paper's protocol",
    REDUCED: "Paper's data, reduced protocol",
    STAND_IN: "Stand-in data",
    SMOKE: "Smoke run",
}
_HOW_TO_READ = (
    "A gain is AdaPRL's improvement over a baseline, paired by seed, with its 95% t-interval. "
    "Claims are judged on MSE (weighted R² in finance); the tables judge every metric.",
    Markdown(
        "**reproduced**: the interval excludes zero and reaches the paper's gain. **smaller**: it "
        "excludes zero and lies below that gain. **contradicted**: it excludes zero on the other "
        "side. Where the paper has no gain to compare with, a claim only **holds** or **fails**."
    ),
    Markdown(
        "**inconclusive**: the interval includes zero, or there are fewer than three seeds. With "
        "so few seeds a real effect is easily missed, so this never means that there is none. "
        '"Below the paper\'s gain" adds that the interval rules out an effect of that size.'
    ),
    Markdown("**not run**: some run that the claim needs is missing. Its page shows the others."),
    "Beating both rivals takes the weaker of two verdicts, and insensitivity to α the weakest "
    "over the grid. Noise and less data compare the gain at the harshest level with the clean "
    "one. Corruption is judged at its harshest level, and σ by its rank correlation with "
    "the error.",
    "The intervals cover the randomness of training on one fixed split, not the choice of split "
    "or of data set.",
)


def label(study: str) -> str:
    digits = study.lstrip("abcdefghijklmnopqrstuvwxyz")
    name = study.removesuffix(digits)
    return f"{name.upper() if name == 'pdl' else name.capitalize()} {digits}".strip()


def judgements(studies: Studies) -> dict[str, list[Judgement]]:
    return {claim.text: list(claim.judge(studies)) for claim in CLAIMS}


def summary(page: Page, studies: Studies) -> None:
    judged = judgements(studies)
    page.parts += [claims_table(judged), tally(judged)]
    compared = comparisons(studies)
    if marks := _marks(compared):
        caption = (
            "AdaPRL's gain over L2, with its 95% interval over seeds. A cross is the paper's gain "
            "on the same cells; stand-ins have none."
        )
        page.parts.append(Image("forest", caption, partial(forest, marks)))
    page.parts += [heading("Where a control does as well"), *bullets(_controls(studies))]
    page.parts += [heading("The cost in training time"), *training_cost(compared)]
    if marks:
        page.parts += [heading("The numbers in the plot"), _marks_table(marks)]
    page.parts += [heading("How to read this"), *bullets(_HOW_TO_READ)]
    page.parts += [heading("All pages"), _index(studies)]


def claims_table(judged: dict[str, list[Judgement]], folder: str = "") -> Table:
    done = [each for found in judged.values() for each in found if each.verdict != NOT_RUN]
    scopes = [scope for scope in _SCOPES if any(each.scope == scope for each in done)]
    rows = []
    for claim in CLAIMS:
        found = judged[claim.text]
        cells = [_grouped([each for each in found if each.scope == scope]) for scope in scopes]
        left = sum(each.verdict == NOT_RUN for each in found)
        link = Markdown(f"[{claim.text}]({folder}{claim.pages[0]}.md)")
        rows.append([link, *cells, f"{left} of {len(found)}"])
    return Table("Claims", ["Claim", *(_SCOPES[scope] for scope in scopes), "Not run"], rows)


def _grouped(found: Sequence[Judgement]) -> Markdown:
    groups = [
        f"**{verdict}**: {escaping.markdown('; '.join(places))}"
        for verdict in VERDICTS
        if verdict != NOT_RUN and (places := [x.place for x in found if x.verdict == verdict])
    ]
    return Markdown(". ".join(groups))


def tally(judged: dict[str, list[Judgement]]) -> str:
    done = [each for found in judged.values() for each in found if each.verdict != NOT_RUN]
    if not done:
        return "No claim has been tested in this folder."
    sentences = []
    for scope, name in _SCOPES.items():
        counts = Counter(each.verdict for each in done if each.scope == scope)
        if counts:
            listed = [f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict]]
            sentences.append(f"{name}: {', '.join(listed)}.")
    chance = (1 - CONFIDENCE) * len(done)
    return (
        f"{' '.join(sentences)} If nothing had any effect, chance alone would make about "
        f"{chance:.1f} of these {len(done)} verdicts something other than inconclusive."
    )


def _marks(compared: list[Comparison]) -> list[Mark]:
    return [
        Mark(
            block.title if block.datasets[0].stands_in_for else place,
            metric,
            ADAPRL,
            "Ours",
            gain,
            evidence.paper_gain(block, ours, baseline, metric),
        )
        for place, evidence, block, ours, baseline in compared
        for metric in blocks.metrics(evidence, block)[:2]
        if (gain := evidence.gain(ours, baseline, metric))
    ]


def _marks_table(marks: list[Mark]) -> Table:
    rows = [
        [
            mark.place,
            wording.METRICS[mark.metric],
            wording.gain(mark.gain),
            str(mark.gain.seeds),
            "" if mark.paper_gain is None else wording.percent(mark.paper_gain),
        ]
        for mark in marks
    ]
    headers = ["Data", "Metric", "Gain over L2 (95% interval)", "Seeds", "Paper"]
    return Table("AdaPRL over L2", headers, rows)


def _controls(studies: Studies) -> list[str]:
    evidence, lines, untested = studies("controls"), [], 0
    for block in evidence.blocks():
        found = [x for x in controls_page.findings(evidence, block) if x.verdict != NOT_RUN]
        if not found:
            untested += 1
            continue
        matching = "; ".join(each.control for each in found if each.verdict == AS_WELL)
        others = Counter(each.verdict for each in found if each.verdict != AS_WELL)
        rest = "".join(f"; {verdict}: {count}" for verdict, count in sorted(others.items()))
        lines.append(f"{block.title}: {matching or 'none'} (tested: {len(found)}{rest}).")
    link = f"[The controls](controls.md) are not run on {untested} data sets."
    return [*lines, Markdown(link if untested else "[The controls in full](controls.md).")]


def _index(studies: Studies) -> Table:
    rows = [
        [Markdown(f"[{label(name)}]({name}.md)"), study.title, _state(studies, name)]
        for name, study in STUDIES.items()
    ]
    rows.append([Markdown("[Errors](errors.md)"), "The paper's errors, with the arithmetic", ""])
    return Table("Pages", ["Page", "Subject", "Stored"], rows)


def _state(studies: Studies, name: str) -> str:
    present = studies(name).filled()
    if not any(present.values()):
        return NOT_RUN
    return "all" if all(present.values()) else f"{sum(present.values())} of {len(present)} cells"
