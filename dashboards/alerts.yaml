# An alert about a feed or an endpoint must carry on when that moves to another replica. So none
# has a replica or a state among its labels, and each reads its gauges over 2 minutes. That look
# back is part of each `for`.
#
# What only a customer can fix is a warning, with the label `account` to route it by.
#
# Every runbook_url starts with the same prefix: replace it with where you keep the page.
groups:
  - name: threadpage-bridge
    rules:
      - record: threadpage_bridge:feed_waits_for_owner
        expr: |
          max by (namespace, job, account, feed) (max_over_time(bridge_feed_state{
            state=~"paused_by_owner|connection_paused|token_expired|reconnect_required|not_allowed|plan_required|quota_exhausted"
          }[2m]))

      - record: threadpage_bridge:feed_waits_for_customer
        expr: |
          threadpage_bridge:feed_waits_for_owner
          or
          max by (namespace, job, account, feed) (label_replace(
            max_over_time(bridge_needs_person{kind="feed", who="customer"}[2m]),
            "feed", "$1", "task", "(.+)"
          ))

      # A cursor lives 7 days. Three days' notice outlasts a weekend. A pause does not stop the clock.
      - record: threadpage_bridge:cursor_near_expiry
        expr: |
          max by (namespace, job, account, feed) (
            max_over_time(bridge_feed_cursor_expiry_seconds[2m])
          ) < 3 * 86400

      - record: threadpage_bridge:cursor_left_to_expire
        expr: |
          threadpage_bridge:cursor_near_expiry
          and on (namespace, job, feed) threadpage_bridge:feed_waits_for_customer

      # A gap is often found as a replica starts, so its counter first appears at 1, which
      # increase() does not see. The second line of each pair catches that.
      - record: threadpage_bridge:recent_gaps
        expr: |
          max by (namespace, job, account, feed, endpoint) (
            increase(bridge_feed_gaps_total[1h]) > 0
            or max_over_time(bridge_feed_gaps_total[1h]) > 0
              unless last_over_time(bridge_feed_gaps_total[10m] offset 1h)
            or increase(bridge_endpoint_gaps_total[1h]) > 0
            or max_over_time(bridge_endpoint_gaps_total[1h]) > 0
              unless last_over_time(bridge_endpoint_gaps_total[10m] offset 1h)
          )

      # A feed that is well gets a page about every 25 s. The state comes first, because the age
      # starts again with the task; the age catches a feed that hangs while `running`.
      - alert: BridgeFeedStalled
        expr: |
          (
            max by (namespace, job, account, feed) (max_over_time(bridge_feed_state[2m]))
            unless on (namespace, job, feed) max_over_time(bridge_feed_state{state="running"}[5m])
            or
            max by (namespace, job, account, feed) (bridge_feed_last_poll_age_seconds) > 300
          )
          unless on (namespace, job, feed)
          max_over_time(bridge_feed_state{state="paused_by_operator"}[2m])
          unless on (namespace, job, feed) threadpage_bridge:feed_waits_for_customer
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Feed {{ $labels.feed }} has stopped reading from ThreadPage.
          runbook_url: docs/runbook.md#feed-stalled

      - alert: BridgeFeedNeedsOwner
        expr: threadpage_bridge:feed_waits_for_owner
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Feed {{ $labels.feed }} waits for the owner of its ThreadPage account.
          runbook_url: docs/runbook.md#feed-needs-its-owner

      - alert: BridgeCursorNearExpiry
        expr: |
          threadpage_bridge:cursor_near_expiry
          unless on (namespace, job, feed) threadpage_bridge:feed_waits_for_customer
        for: 5m
        labels:
          severity: critical
        annotations: &cursor-near-expiry
          summary: Feed {{ $labels.feed }} will miss events unless it polls within 3 days.
          runbook_url: docs/runbook.md#cursor-near-expiry
      - alert: BridgeCursorNearExpiry
        expr: threadpage_bridge:cursor_left_to_expire
        for: 5m
        labels:
          severity: warning
        annotations: *cursor-near-expiry

      # A customer who renews a token after the cursor has expired causes a gap.
      - alert: BridgeGap
        expr: |
          threadpage_bridge:recent_gaps
          unless on (namespace, job, feed)
          max_over_time(threadpage_bridge:cursor_left_to_expire[70m])
        labels:
          severity: critical
        annotations: &gap
          summary: "{{ $labels.feed }}{{ $labels.endpoint }} may have missed events."
          runbook_url: docs/runbook.md#gap
      - alert: BridgeGap
        expr: |
          threadpage_bridge:recent_gaps
          and on (namespace, job, feed)
          max_over_time(threadpage_bridge:cursor_left_to_expire[70m])
        labels:
          severity: warning
        annotations: *gap

      # A rollout leaves a new task without an owner for a short while.
      - alert: BridgeTaskUnowned
        expr: max by (namespace, job, account, kind, task) (max_over_time(bridge_task_unowned[2m]))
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

      # The gateway reports a transaction only once it has been open for far longer than its own.
      - alert: BridgeLogHeldBack
        expr: max by (namespace, job, topic) (bridge_log_fault{state="held_back"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: An open transaction hides the newest events of {{ $labels.topic }}.
          runbook_url: docs/runbook.md#log-held-back

      # New rights take a moment to reach every broker.
      - alert: BridgeLogUnreadable
        expr: max by (namespace, job, topic) (bridge_log_fault{state!="held_back"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: A replica of {{ $labels.job }} cannot read {{ $labels.topic }}.
          runbook_url: docs/runbook.md#log-unreadable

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
          max by (namespace, job, account, endpoint) (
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
          max by (namespace, job, account, endpoint) (
            max_over_time(bridge_endpoint_oldest_event_age_seconds[2m])
          ) > 900
          unless on (namespace, job, endpoint)
          max_over_time(bridge_endpoint_state{state="paused_by_operator"}[2m])
          unless on (namespace, job, endpoint) max_over_time(bridge_endpoint_replaying[2m]) == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Events have waited over 15 minutes for endpoint {{ $labels.endpoint }}.
          runbook_url: docs/runbook.md#backlog-ageing

      # Lasts until they are replayed or discarded.
      - alert: BridgeDeadLetters
        expr: |
          max by (namespace, job, account, feed, endpoint) (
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

      # The last three rules make alerts agree with `status`. They cover whatever it says needs a
      # person, unless an alert above is already pending or firing for the same thing.
      - record: threadpage_bridge:needs_person_without_alert
        expr: |
          max by (namespace, job, account, kind, task, who) (
            max_over_time(bridge_needs_person{kind!="replica"}[2m])
          )
          unless on (namespace, job, kind, task) (
            label_replace(
              label_replace(ALERTS{alertname=~"Bridge.+", feed!=""}, "task", "$1", "feed", "(.+)"),
              "kind", "feed", "", ""
            )
            or label_replace(
              label_replace(
                ALERTS{alertname=~"Bridge.+", endpoint!=""}, "task", "$1", "endpoint", "(.+)"
              ),
              "kind", "endpoint", "", ""
            )
            or ALERTS{alertname="BridgeTaskUnowned"}
          )

      - alert: BridgeNeedsPerson
        expr: threadpage_bridge:needs_person_without_alert
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.task }} needs the {{ $labels.who }}.
          runbook_url: docs/runbook.md#needs-a-person

      - alert: BridgeReplicaFault
        expr: |
          max by (namespace, job, state) (
            bridge_needs_person{kind="replica", state!~"store_unavailable|config_refused"}
          )
          unless on (namespace, job, state) bridge_log_fault
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: A replica of {{ $labels.job }} reports {{ $labels.state }}.
          runbook_url: docs/runbook.md#replica-fault
