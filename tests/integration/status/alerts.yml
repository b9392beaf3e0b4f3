# For promtool test rules. Each case gives all the alerts that fire, so a second alert for one cause fails it too.
rule_files: [../../../config/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a restart, a long first copy and fresh metrics wake nobody
    interval: 1m
    input_series:
      - {series: 'hde_server_healthy{server="shop"}', values: '1 0 0 0 1x30'}
      - {series: 'hde_queue_full{server="shop"}', values: '0 1 0x32'}
      - {series: 'hde_queue_used_bytes{server="shop"}', values: '40x34'}
      - {series: 'hde_queue_size_bytes{server="shop"}', values: '100x34'}
      - {series: 'hde_source_retained_bytes{server="shop"}', values: '1e9x34'}
      - {series: 'hde_server_tables_left_out{server="shop"}', values: '0x34'}
      - {series: 'hde_destination_healthy{server="shop",destination="replica"}', values: '1 0 0 0 1x30'}
      - {series: 'hde_destination_lag_seconds{server="shop",destination="replica"}', values: '0+60x34'}
      - {series: 'hde_copy_tables{server="shop",destination="replica"}', values: '3x34'}
      - {series: 'hde_metrics_timestamp_seconds', values: '0+60x34'}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[34m])', eval_time: 34m, exp_samples: []}

  - name: a dead destination fills the ring
    interval: 1m
    input_series:
      - {series: 'hde_destination_healthy{server="shop",destination="replica"}', values: '0x40'}
      - {series: 'hde_destination_lag_seconds{server="shop",destination="replica"}', values: '0+60x40'}
      - {series: 'hde_queue_used_bytes{server="shop"}', values: '0+4x25 100x14'}
      - {series: 'hde_queue_size_bytes{server="shop"}', values: '100x40'}
      - {series: 'hde_queue_full{server="shop"}', values: '0x24 1x15'}
      - {series: 'hde_server_healthy{server="shop"}', values: '1x24 0x15'}
      - {series: 'hde_source_retained_bytes{server="shop"}', values: '0x24 2e10x15'}
    alert_rule_test:
      - {alertname: HdeSenderDown, eval_time: 4m, exp_alerts: []}
      - alertname: HdeSenderDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, server: shop, destination: replica}
            exp_annotations: {summary: "replica gets no changes. See: hdectl status shop:replica"}
    promql_expr_test:
      - expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 24m
        exp_samples:
          - {labels: '{alertname="HdeSenderDown"}', value: 1}
          - {labels: '{alertname="HdeQueueFilling"}', value: 1}
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="HdeSenderDown"}', value: 1}
          - {labels: '{alertname="HdeQueueFull"}', value: 1}
          - {labels: '{alertname="HdeSourceRetainsLog"}', value: 1}

  - name: a stopped extractor, a slow destination, a table left out and a stopped timer
    interval: 1m
    input_series:
      - {series: 'hde_server_healthy{server="shop"}', values: '0x30'}
      - {series: 'hde_queue_full{server="shop"}', values: '0x30'}
      - {series: 'hde_server_tables_left_out{server="shop"}', values: '2x30'}
      - {series: 'hde_destination_healthy{server="depot",destination="replica"}', values: '1x30'}
      - {series: 'hde_destination_lag_seconds{server="depot",destination="replica"}', values: '600x30'}
      - {series: 'hde_metrics_timestamp_seconds', values: '0x30'}
    promql_expr_test:
      - {expr: *firing, eval_time: 4m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="HdeExtractorDown"}', value: 1}
          - {labels: '{alertname="HdeDestinationBehind"}', value: 1}
          - {labels: '{alertname="HdeTablesLeftOut"}', value: 1}
          - {labels: '{alertname="HdeMetricsStale"}', value: 1}

  - name: parked rows
    interval: 1m
    input_series:
      - {series: 'hde_destination_parked_rows{server="shop",destination="replica"}', values: '0 0 3'}
    promql_expr_test:
      - {expr: *firing, eval_time: 1m, exp_samples: []}
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="HdeRowsParked"}', value: 1}

  - name: a destination is detached while it is down, and comes back
    interval: 1m
    input_series:
      - {series: 'hde_destination_healthy{server="shop",destination="replica"}', values: '0x19 1x70'}
      - {series: 'hde_destination_detached{server="shop",destination="replica"}', values: '0x9 1x9 0x70'}
      - {series: 'hde_destination_detachments_total{server="shop",destination="replica"}', values: '0x9 1x80'}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="HdeSenderDown"}', value: 1}
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="HdeDestinationDetached"}', value: 1}
      - {expr: *firing, eval_time: 75m, exp_samples: []}
