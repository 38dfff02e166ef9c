# Prometheus alert rules for one Ledgerfold database. Every API copy reports the same state, hence `max` and `min`.
# Each runbook is a page of the manual, which the console serves at that path. Put your API's address before it.
groups:
  - name: ledgerfold
    rules:
      - alert: LedgerfoldNotScraped
        expr: absent(ledgerfold_database_up)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API copy is being scraped, so no other rule can fire.
          runbook_url: /docs/monitoring#alerts
      - alert: LedgerfoldDatabaseDown
        expr: ledgerfold_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."
          runbook_url: /docs/monitoring#alerts
      - alert: LedgerfoldNoWorker
        expr: max(ledgerfold_worker_alive) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is running.
          runbook_url: /docs/runbook#a-lost-worker
      - alert: LedgerfoldReorg
        expr: max(ledgerfold_reorg_halted) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The node's chain is not the one logged, and indexing has halted.
          runbook_url: /docs/runbook#a-halt
      - alert: LedgerfoldGap
        expr: max by (contract) (ledgerfold_gaps{state="open"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.contract }} is stopped at a gap."
          runbook_url: /docs/runbook#a-gap
      - alert: LedgerfoldProjectionHalted
        expr: max by (projection) (ledgerfold_projection_halted) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.projection }} has stopped folding."
          runbook_url: /docs/runbook#a-halted-projection
      - alert: LedgerfoldBehind
        expr: max by (contract) (ledgerfold_lag_seconds) > 120
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.contract }} is over two minutes behind the chain."
          runbook_url: /docs/runbook#lag
      - alert: LedgerfoldPollFailing
        expr: max(ledgerfold_poll_failing unless on (contract) ledgerfold_gaps{state="open"} > 0) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The RPC is failing.
          runbook_url: /docs/runbook#a-failing-rpc
      - alert: LedgerfoldQuarantine
        expr: max by (projection) (ledgerfold_quarantined_events) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.projection }} could not fold some events."
          runbook_url: /docs/runbook#a-quarantined-event
      - alert: LedgerfoldCheckFailed
        expr: max by (projection, check) (ledgerfold_failed_checks) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.projection }} failed its self-check {{ $labels.check }}."
          runbook_url: /docs/monitoring#alerts
      - alert: LedgerfoldWebhookFailing
        expr: max by (webhook) (ledgerfold_webhook_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The webhook {{ $labels.webhook }} is failing."
          runbook_url: /docs/monitoring#alerts
      - alert: LedgerfoldMarketStale
        expr: max by (market) (ledgerfold_market_stale) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The score of {{ $labels.market }} is old or missing."
          runbook_url: /docs/monitoring#alerts
