"""The first copy of a table."""

from ..first_copy import FirstCopy

WORKLOAD = FirstCopy("the first copy of 1M rows of about 100 bytes", 1_000_000)
