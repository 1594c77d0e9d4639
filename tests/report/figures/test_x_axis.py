from bench.report.figures.x_axis import format_tick


def test_ticks_are_short():
    ticks = {0: "0", 3e-5: "3e-5", 1e-4: "1e-4", 2.5e-4: "2.5e-4", 0.1 + 0.2: "0.3", 1000: "1,000", 1.5e9: "1.5B"}
    assert {value: format_tick(value) for value in ticks} == ticks
