# Prometheus alert rules for what hdectl metrics gives. Copy this file, and fit its limits to your databases.
groups:
  - name: hde
    rules:
      - alert: HdeExtractorDown
        expr: hde_server_healthy == 0 unless hde_queue_full == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The log of {{ $labels.server }} is not being read, and the source keeps it. See: hdectl status {{ $labels.server }}"

      - alert: HdeSenderDown
        expr: hde_destination_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.destination }} gets no changes. See: hdectl status {{ $labels.server }}:{{ $labels.destination }}"

      # A destination that is too slow is detached and repaired again and again, without ever being down for long.
      - alert: HdeDestinationDetached
        expr: increase(hde_destination_detachments_total[1h]) > 0 unless hde_destination_detached == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} was detached from the full ring of {{ $labels.server }}, and is back. See its repair: hdectl status {{ $labels.server }}:{{ $labels.destination }}"

      - alert: HdeQueueFull
        expr: hde_queue_full == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The ring of {{ $labels.server }} is full, so every destination waits. See who holds it: hdectl status {{ $labels.server }}"

      - alert: HdeQueueFilling
        expr: hde_queue_used_bytes / hde_queue_size_bytes > 0.5 unless hde_queue_full == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The ring of {{ $labels.server }} is {{ $value | humanizePercentage }} unsent. See: hdectl queue {{ $labels.server }}"

      - alert: HdeDestinationBehind
        expr: hde_destination_lag_seconds > 300 and hde_destination_healthy == 1 unless hde_copy_tables
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} is {{ $value | humanizeDuration }} behind {{ $labels.server }}. See what is slow: hdectl trace"

      # Set this well below the source's max_slot_wal_keep_size.
      - alert: HdeSourceRetainsLog
        expr: hde_source_retained_bytes > 10 * 2^30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.server }} keeps {{ $value | humanize1024 }}B of log for hde. See: hdectl status {{ $labels.server }}"

      - alert: HdeTablesLeftOut
        expr: hde_server_tables_left_out > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Tables of {{ $labels.server }} are not replicated. See which, and why: hdectl status {{ $labels.server }}"

      - alert: HdeRowsParked
        expr: hde_destination_parked_rows > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.destination }} has refused {{ $value }} rows of {{ $labels.server }}. See why: hdectl status {{ $labels.server }}"

      # The node exporter goes on serving the last file, whatever its age.
      - alert: HdeMetricsStale
        expr: time() - hde_metrics_timestamp_seconds > 300
        labels: {severity: critical}
        annotations:
          summary: "hde's metrics on {{ $labels.instance }} are old. See: systemctl status hde-metrics.timer hde-metrics.service"
