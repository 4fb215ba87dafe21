# Recording and alerting rules for Heatsink. docs/alerts.md says what to do.
# "page" is for load that threatens a shard; a key that is absorbed never pages.
groups:
  - name: heatsink
    rules:
      # What one key may put on a shard before someone is paged. Change them here.
      - record: hotkey:limit:requests_per_second
        expr: vector(5000)
      - record: hotkey:limit:bytes_per_second
        expr: vector(100 * 1024 * 1024)

      # A key's id is the same in every process, whatever its rules.
      - record: id_node:hotkey_redis_requests_per_second:sum
        expr: sum by (id, node) (hotkey_key_redis_requests_per_second)
      - record: id_node:hotkey_writes_per_second:sum
        expr: sum by (id, node) (hotkey_key_requests_per_second{op="write"})
      - record: id_node:hotkey_redis_bytes_per_second:sum
        expr: sum by (id, node) (hotkey_key_redis_bytes_per_second)
      - record: client_node:hotkey_node_commands:rate1m
        expr: sum by (client, node) (rate(hotkey_node_commands_total[1m]))

      - alert: HotKeyReachingRedis
        expr: |
          id_node:hotkey_redis_requests_per_second:sum > scalar(hotkey:limit:requests_per_second)
          unless id_node:hotkey_writes_per_second:sum > id_node:hotkey_redis_requests_per_second:sum / 2
        for: 30s
        labels: {severity: page}
        annotations:
          summary: 'Key {{ $labels.id }} puts {{ humanize $value }} requests a second on {{ $labels.node }}, mostly reads.'
          key: &key >-
            {{ with printf "hotkey_key_bytes_per_second{id=%q}" $labels.id | query }}{{ with first . -}}
            {{ or .Labels.key "name not shown" }}, rule {{ or .Labels.rule "none" }}{{ end }}{{ end }}

      - alert: HotKeyWrites
        expr: |
          id_node:hotkey_redis_requests_per_second:sum > scalar(hotkey:limit:requests_per_second)
          and id_node:hotkey_writes_per_second:sum > id_node:hotkey_redis_requests_per_second:sum / 2
        for: 30s
        labels: {severity: page}
        annotations:
          summary: 'Key {{ $labels.id }} puts {{ humanize $value }} requests a second on {{ $labels.node }}, mostly writes.'
          key: *key

      - alert: HotKeyBandwidth
        expr: id_node:hotkey_redis_bytes_per_second:sum > scalar(hotkey:limit:bytes_per_second)
        for: 30s
        labels: {severity: page}
        annotations:
          summary: 'Key {{ $labels.id }} moves {{ humanize1024 $value }}B a second through {{ $labels.node }}.'
          key: *key

      # Over the limit, over half of all, and over twice the mean of the other nodes.
      - alert: RedisNodeTakesMostTraffic
        expr: |
          client_node:hotkey_node_commands:rate1m > scalar(hotkey:limit:requests_per_second)
          and client_node:hotkey_node_commands:rate1m > on (client) group_left
            sum by (client) (client_node:hotkey_node_commands:rate1m)
            * clamp_min(2 / (1 + (count by (client) (client_node:hotkey_node_commands:rate1m) > 1)), 0.5)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.node }} takes most commands of client {{ $labels.client }}: {{ humanize $value }} a second.'

      # "refused" is left out: behind a proxy it is the normal state.
      - alert: HotKeyTrackingDown
        expr: sum by (client) (hotkey_tracking_links{state=~"connecting|down|replica"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} tracking links of client {{ $labels.client }} are down, so only MaxStale bounds staleness.'

      - alert: HotKeyCacheThrashing
        expr: |
          sum by (client) (rate(hotkey_local_evictions_total[5m])) > 1
          and sum by (client) (rate(hotkey_local_evictions_total[5m])) > 0.1 * sum by (client) (rate(hotkey_local_fills_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The local caches of client {{ $labels.client }} evict {{ humanize $value }} entries a second.'

      - alert: HotKeyServingStale
        expr: sum by (client) (rate(hotkey_requests_total{source="stale"}[1m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'Client {{ $labels.client }} gives {{ humanize $value }} answers a second under StaleIfError.'

      - alert: HotKeyOnlyCounting
        expr: sum by (client, reason) (hotkey_count_only{reason!="observe_only"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value }} processes of client {{ $labels.client }} serve nothing: {{ $labels.reason }}.'

      - alert: HotKeyFleetDown
        expr: avg by (client) (hotkey_fleet_up) < 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'Fleet-wide counting fails in most processes of client {{ $labels.client }}.'

      - alert: BigKeysFound
        expr: sum by (target) (bigkey_keys) > 0
        labels: {severity: ticket}
        annotations:
          summary: 'bigkeyscan found {{ $value }} big keys in {{ $labels.target }}.'

      - alert: BigKeyScanFailing
        expr: max by (target) (bigkey_scan_complete == 0 or time() - bigkey_scan_timestamp_seconds > 2 * 86400)
        labels: {severity: ticket}
        annotations:
          summary: 'The last scan of {{ $labels.target }} was incomplete, or is over two days old.'
