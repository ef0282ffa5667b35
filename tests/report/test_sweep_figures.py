from benchmarks.catalog.index import BUILT_IN
from benchmarks.core.dataset import Description
from benchmarks.harness.records import Records, new_record
from benchmarks.report.evidence import Evidence
from benchmarks.report.sweep_figures import paired_means, scores_and_gains


def test_a_seed_that_one_level_lacks_does_not_bend_the_line():
    assert paired_means([{0: 1.0, 1: 3.0, 2: 50.0}, {0: 2.0, 1: 4.0}]) == [2.0, 3.0]


def test_levels_without_a_shared_seed_keep_their_own_means():
    assert paired_means([{0: 1.0, 1: 3.0}, {2: 5.0}]) == [2.0, 5.0]


def test_a_seed_that_only_l2_has_does_not_open_a_gap_between_the_lines():
    records, name = Records(), "ml-1m"
    records.add(
        records.revise_data(BUILT_IN.dataset(name), "cpu", Description("data", 9, 1, 1), False)
    )
    evidence = Evidence.of(records, "cpu", "figure2")
    block = next(
        block for block in evidence.blocks() if block.rows[0].cells[0].dataset.name == name
    )
    for row in block.rows:
        errors = [3.0, 1.0, 1.0] if row.method == "l2" else [2.5]
        for spec, error in zip(evidence.plan(row.cells[0]).runs, errors, strict=False):
            records.add(
                new_record(spec, "cpu", "data", test={"mse": error}, device="", precision="")
            )

    lines = scores_and_gains(evidence, [block]).axes[0].lines

    heights = {line.get_label(): set(line.get_ydata()) for line in lines}
    assert heights == {"L2": {3.0}, "L2 + AdaPRL, under three seeds": {2.5}}
    assert [line.get_linestyle() for line in lines] == ["-", ":"]
