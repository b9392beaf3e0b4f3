"""Runs each file in cases/ once, as a backlog. ./run soak migrations runs those of cases/migrations/ in more ways."""

import pytest

from soak.cases import FOLDER, cases_in, run_case

CASES = cases_in(FOLDER) + cases_in(FOLDER / "migrations") + cases_in(FOLDER / "mirror")


@pytest.fixture(params=CASES, ids=lambda case: case.name)
def case(request):
    return request.param


@pytest.fixture
def source_options(case):
    return case.sections["database"]


def test_case_replicates_exactly(case, bare_hde, source, replica):
    if missing := case.missing_extensions(source):
        pytest.skip(f"this PostgreSQL lacks {', '.join(missing)}")
    uses_icu = any("icu" in section for section in case.sections.values())
    if uses_icu and not source.value("SELECT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')"):
        pytest.skip("this PostgreSQL lacks ICU")
    run_case(case, bare_hde, source, replica)
