# Recording and alerting rules for Heatsink. docs/alerts.md says what to do.
# "page" is for load that threatens a shard; a key that is absorbed never pages.
groups:
  - name: heatsink
    rules:
      # What one key may put on a shard before someone is paged. Change them here.
      # The first is in requests that go alone.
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

      # What becomes of a key's requests. Of each batch, one counts as sent and the
      # others as batched. A process without round trips, of an older release, sends all.
      - record: id_node_way:hotkey_requests_per_second:sum
        labels: {way: sent}
        expr: sum by (id, node) (hotkey_key_redis_round_trips_per_second or hotkey_key_redis_requests_per_second)
      - record: id_node_way:hotkey_requests_per_second:sum
        labels: {way: batched}
        expr: sum by (id, node) (hotkey_key_redis_requests_per_second - hotkey_key_redis_round_trips_per_second > 0)
      - record: id_node_way:hotkey_requests_per_second:sum
        labels: {way: folded or cached}
        expr: |
          sum by (id, node) (
            sum without (op) (hotkey_key_requests_per_second)
            - (hotkey_key_redis_requests_per_second + hotkey_key_refused_requests_per_second or hotkey_key_redis_requests_per_second)
          ) >= 1
      - record: id_node_way:hotkey_requests_per_second:sum
        labels: {way: refused}
        expr: sum by (id, node) (hotkey_key_refused_requests_per_second) > 0

      # Load is in requests that go alone. A batched one costs the server about a
      # fourteenth of that, so a key in large batches pages at 14 times the limit.
      - record: client_id_node:hotkey_saved_by_batches:sum
        expr: sum by (client, id, node) (hotkey_key_redis_requests_per_second - hotkey_key_redis_round_trips_per_second > 0) * 13 / 14
      - record: id_node:hotkey_load:sum
        expr: |
          id_node:hotkey_redis_requests_per_second:sum - sum by (id, node) (client_id_node:hotkey_saved_by_batches:sum)
          or id_node:hotkey_redis_requests_per_second:sum
      - record: client_node:hotkey_load:sum
        expr: |
          clamp_min(client_node:hotkey_node_commands:rate1m - sum by (client, node) (client_id_node:hotkey_saved_by_batches:sum), 0)
          or client_node:hotkey_node_commands:rate1m

      - alert: HotKeyReachingRedis
        expr: |
          id_node:hotkey_load:sum > scalar(hotkey:limit:requests_per_second)
          unless id_node:hotkey_writes_per_second:sum > id_node:hotkey_redis_requests_per_second:sum / 2
        for: 30s
        labels: {severity: page}
        annotations:
          summary: 'Key {{ $labels.id }} puts the load of {{ humanize $value }} requests a second on {{ $labels.node }}, mostly reads.'
          key: &key >-
            {{ with printf "hotkey_key_bytes_per_second{id=%q}" $labels.id | query }}{{ with first . -}}
            {{ or .Labels.key "name not shown" }}, rule {{ or .Labels.rule "none" }}{{ end }}{{ end }}
          requests: &requests >-
            {{ range $i, $way := printf "id_node_way:hotkey_requests_per_second:sum{id=%q,node=%q}" $labels.id $labels.node | query | sortByLabel "way" -}}
            {{ if $i }}, {{ end }}{{ humanize $way.Value }} {{ $way.Labels.way }}{{ end }}
          remedy: Set MaxDelay, which keeps replies exact. If they may lag, set MaxStale, with LagOwnWrites if the process writes the key too. Limit is the last resort.

      - alert: HotKeyWrites
        expr: |
          id_node:hotkey_load:sum > scalar(hotkey:limit:requests_per_second)
          and id_node:hotkey_writes_per_second:sum > id_node:hotkey_redis_requests_per_second:sum / 2
        for: 30s
        labels: {severity: page}
        annotations:
          summary: 'Key {{ $labels.id }} puts the load of {{ humanize $value }} requests a second on {{ $labels.node }}, mostly writes.'
          key: *key
          requests: *requests
          remedy: Set MaxDelay, which batches writes and folds increments. MaxStale with LagOwnWrites takes the reads off the key. Limit is the last resort.

      - alert: HotKeyBandwidth
        expr: id_node:hotkey_redis_bytes_per_second:sum > scalar(hotkey:limit:bytes_per_second)
        for: 30s
        labels: {severity: page}
        annotations:
          summary: 'Key {{ $labels.id }} moves {{ humanize1024 $value }}B a second through {{ $labels.node }}.'
          key: *key
          remedy: Set MaxDelay, which folds identical reads. If replies may lag, set MaxStale. Limit is the last resort.

      # Over the limit, over half of all, and over twice the mean of the other nodes.
      - alert: RedisNodeTakesMostTraffic
        expr: |
          client_node:hotkey_load:sum > scalar(hotkey:limit:requests_per_second)
          and client_node:hotkey_load:sum > on (client) group_left
            sum by (client) (client_node:hotkey_load:sum)
            * clamp_min(2 / (1 + (count by (client) (client_node:hotkey_load:sum) > 1)), 0.5)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: '{{ $labels.node }} takes most of the load of client {{ $labels.client }}: that of {{ humanize $value }} commands a second.'

      - alert: HotKeyRefused
        expr: sum by (id, node) (hotkey_key_refused_requests_per_second) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: 'A Limit refuses {{ humanize $value }} requests a second for key {{ $labels.id }}.'
          key: *key
          remedy: Set MaxDelay, or else MaxStale, so that fewer requests need Redis. Raise Limit only if the node has room.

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
