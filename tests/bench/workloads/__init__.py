"""One file for each workload; see ../workload.py."""
