from benchmarks.report.sweep_figures import paired_means


def test_a_seed_that_one_level_lacks_does_not_bend_the_line():
    assert paired_means([{0: 1.0, 1: 3.0, 2: 50.0}, {0: 2.0, 1: 4.0}]) == [2.0, 3.0]


def test_levels_without_a_shared_seed_keep_their_own_means():
    assert paired_means([{0: 1.0, 1: 3.0}, {2: 5.0}]) == [2.0, 5.0]
