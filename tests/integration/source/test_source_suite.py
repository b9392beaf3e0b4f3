"""The unit tests that every source must pass need a server for each."""

from harness.process import Process

# With these the database prints values in other forms than a driver must give.
ODD_SETTINGS = {
    "DateStyle": "German",
    "IntervalStyle": "postgres_verbose",
    "TimeZone": "Asia/Kathmandu",
    "extra_float_digits": "-3",
    "bytea_output": "escape",
}


def test_postgresql_source_passes_the_suite_of_all_sources(bare_hde, source, source_cluster):
    for name, value in ODD_SETTINGS.items():
        source.sql(f"ALTER DATABASE {source.name} SET {name} = '{value}'")
    program = bare_hde.programs.parent / "tests/unit/test_sources"
    with source_cluster.database() as other:
        suite = Process([program, source.url, other.url], env={**bare_hde.env, "TMPDIR": str(bare_hde.folder)})
        try:
            suite.wait(expect=None)
        finally:
            suite.kill()
            # A failed test leaks, and the report of that would push its message out of the usual excerpt.
            print(suite.output.partition("ERROR: LeakSanitizer")[0])
    assert suite.status == 0, suite.stderr[-4000:]
    assert "[       OK ]" in suite.output and "SKIPPED" not in suite.output
