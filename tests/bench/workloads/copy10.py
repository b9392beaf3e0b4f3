"""The first copy of a table that is larger than the servers' buffers."""

from ..first_copy import FirstCopy

WORKLOAD = FirstCopy("the first copy of 10M rows of about 100 bytes", 10_000_000)
