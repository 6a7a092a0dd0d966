# Prometheus alert rules. They expect the scrape job to be named hermes-keeper.
groups:
  - name: hermes-keeper
    rules:
      - alert: HermesDiskLow
        expr: max by (instance) (keeper_disk_low) == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Hermes's disk is low on {{ $labels.instance }}. Run: hermes-keeper reclaim"
      - alert: HermesDiskFullSoon
        expr: >-
          min by (instance) (keeper_disk_full_in_seconds) < 6 * 3600
          or min by (instance) (keeper_disk_free_bytes) < 256 * 1024 * 1024
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Hermes's disk on {{ $labels.instance }} is full, or will be within 6 hours. Run: hermes-keeper disk"
      - alert: KeeperDown
        expr: up{job="hermes-keeper"} == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "hermes-keeper does not answer on {{ $labels.instance }}, so nothing watches the disk. Read its log."
      - alert: KeeperNotChecking
        # Raise the half hour if KEEPER_CHECK_INTERVAL is over 10 minutes.
        expr: keeper_root_readable == 0 or time() - keeper_last_check_timestamp_seconds > 1800
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "hermes-keeper is not checking the disk on {{ $labels.instance }}. Run: hermes-keeper doctor"
      - alert: KeeperPlatformDown
        expr: keeper_platform_up == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Commands from {{ $labels.platform }} do not reach {{ $labels.instance }}. Run: hermes-keeper doctor"
      - alert: KeeperAlertsUndelivered
        expr: >-
          sum by (instance, platform) (increase(keeper_deliveries_total{status!="delivered"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A post from {{ $labels.instance }} did not reach {{ $labels.platform }}. Run: hermes-keeper autoprune status"
      - alert: KeeperRedisDown
        expr: keeper_redis_up == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost Redis, so workers can neither warn nor be commanded. Check Redis."
      - alert: KeeperJobFailed
        expr: sum by (instance) (increase(keeper_jobs_total{state=~"failed|partial"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "A cleanup did not finish on {{ $labels.instance }}. Run: hermes-keeper jobs history"
