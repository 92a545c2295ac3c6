# No alert names a replica or a state, and each gauge of a task is read over 2 minutes, so an alert
# neither ends nor starts its wait again when the task moves. That look back is part of each `for`.
# Every runbook_url starts with the same prefix: replace it with where you keep the page.
groups:
  - name: threadpage-bridge
    rules:
      # A feed that is well gets a page about every 25 s. The state comes first, because the age
      # starts again with the task; the age catches a feed that hangs while `running`.
      - alert: BridgeFeedStalled
        expr: |
          (
            max by (namespace, job, feed) (max_over_time(bridge_feed_state[2m]))
            unless
            max by (namespace, job, feed) (max_over_time(bridge_feed_state{state="running"}[5m]))
            or
            max by (namespace, job, feed) (bridge_feed_last_poll_age_seconds) > 300
          )
          unless on (namespace, job, feed) max_over_time(bridge_feed_state{
            state=~"paused_by_operator|paused_by_owner|connection_paused|token_expired|reconnect_required|not_allowed|plan_required|quota_exhausted"
          }[2m])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Feed {{ $labels.feed }} has stopped reading from ThreadPage.
          runbook_url: docs/runbook.md#feed-stalled

      - alert: BridgeFeedNeedsOwner
        expr: |
          max by (namespace, job, feed) (max_over_time(bridge_feed_state{
            state=~"paused_by_owner|connection_paused|token_expired|reconnect_required|not_allowed|plan_required|quota_exhausted"
          }[2m]))
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Feed {{ $labels.feed }} waits for the owner of its ThreadPage account.
          runbook_url: docs/runbook.md#feed-needs-its-owner

      # A cursor lives 7 days. Three days' notice outlasts a weekend. A pause does not stop the clock.
      - alert: BridgeCursorNearExpiry
        expr: |
          max by (namespace, job, feed) (max_over_time(bridge_feed_cursor_expiry_seconds[2m]))
          < 3 * 86400
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Feed {{ $labels.feed }} will miss events unless it polls within 3 days.
          runbook_url: docs/runbook.md#cursor-near-expiry

      # A gap is often found as a replica starts, so its counter first appears at 1, which
      # increase() does not see. The second line of each pair catches that.
      - alert: BridgeGap
        expr: |
          max by (namespace, job, feed, endpoint) (
            increase(bridge_feed_gaps_total[1h]) > 0
            or max_over_time(bridge_feed_gaps_total[1h]) > 0
              unless last_over_time(bridge_feed_gaps_total[10m] offset 1h)
            or increase(bridge_endpoint_gaps_total[1h]) > 0
            or max_over_time(bridge_endpoint_gaps_total[1h]) > 0
              unless last_over_time(bridge_endpoint_gaps_total[10m] offset 1h)
          )
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.feed }}{{ $labels.endpoint }} may have missed events."
          runbook_url: docs/runbook.md#gap

      # A rollout leaves a new task without an owner for a short while.
      - alert: BridgeTaskUnowned
        expr: max by (namespace, job, kind, task) (max_over_time(bridge_task_unowned[2m]))
        for: 7m
        labels:
          severity: critical
        annotations:
          summary: No replica runs the {{ $labels.kind }} {{ $labels.task }}.
          runbook_url: docs/runbook.md#task-that-nobody-runs

      # Longer than a broker's restart or an election.
      - alert: BridgeKafkaUnreachable
        expr: min by (namespace, job) (bridge_store_up) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A replica of {{ $labels.job }} cannot work with its store.
          runbook_url: docs/runbook.md#kafka-unreachable

      # With no replica left, every gauge is gone and the alerts on them fall silent.
      - alert: BridgeAbsent
        expr: |
          count by (namespace, job) (last_over_time(bridge_store_up[1d]))
          unless count by (namespace, job) (bridge_store_up)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus reaches no replica of {{ $labels.job }}.
          runbook_url: docs/runbook.md#gateway-absent

      # Longer than a receiver's deployment. Its events wait, so nothing is lost yet.
      - alert: BridgeEndpointDown
        expr: |
          max by (namespace, job, endpoint) (
            max_over_time(bridge_endpoint_state{
              state=~"down|gone|parked_limit|key_refused|not_admitted|blocked|failed"
            }[2m])
          )
          unless on (namespace, job, endpoint)
          max_over_time(bridge_endpoint_state{state="paused_by_operator"}[2m])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Endpoint {{ $labels.endpoint }} takes no deliveries.
          runbook_url: docs/runbook.md#endpoint-down

      # A quarter of an hour leaves room for an event's first retries.
      - alert: BridgeBacklogAgeing
        expr: |
          max by (namespace, job, endpoint) (
            max_over_time(bridge_endpoint_oldest_event_age_seconds[2m])
          ) > 900
          unless on (namespace, job, endpoint)
          max_over_time(bridge_endpoint_state{state="paused_by_operator"}[2m])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Events have waited over 15 minutes for endpoint {{ $labels.endpoint }}.
          runbook_url: docs/runbook.md#backlog-ageing

      # Lasts until they are replayed or discarded.
      - alert: BridgeDeadLetters
        expr: |
          max by (namespace, job, feed, endpoint) (
            max_over_time(bridge_endpoint_dead_letters[2m]) > 0
            or max_over_time(bridge_feed_dead_letters[2m]) > 0
          )
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.feed }}{{ $labels.endpoint }} has set events aside as dead letters."
          runbook_url: docs/runbook.md#dead-letters

      # A ConfigMap and its Secret can reach a pod a minute or two apart.
      - alert: BridgeConfigRefused
        expr: max by (namespace, job) (bridge_config_refused) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }} refused its new configuration, and runs on the old one."
          runbook_url: docs/runbook.md#configuration-refused
