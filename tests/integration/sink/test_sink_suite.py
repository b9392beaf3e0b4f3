"""The unit tests that every sink must pass need a server for the PostgreSQL one."""

from harness.process import run


def test_postgresql_sink_passes_the_suite_of_all_sinks(bare_hde, replica):
    program = bare_hde.programs.parent / "tests/unit/test_sql"
    without_server = run([program], env=bare_hde.env)
    with_server = run([program], env={**bare_hde.env, "HDE_TEST_POSTGRESQL_URL": replica.url})
    assert with_server.output.count("[       OK ]") > without_server.output.count("[       OK ]")
