import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { parse, stringify } from 'yaml';
import { describeWith } from '../support/needs.js';
import { scratch, writeFiles } from '../support/root.js';

/** An hour of each series, a sample a minute. */
const WELL = {
  up: '1x60',
  keeper_disk_low: '0x60',
  keeper_disk_free_bytes: '50e9x60',
  keeper_disk_full_in_seconds: '864000x60',
  keeper_root_readable: '1x60',
  keeper_last_check_timestamp_seconds: '0+60x60',
  keeper_platform_up: '1x55 0x4',
  keeper_redis_up: '1x55 0x4',
  'keeper_deliveries_total{status="delivered"}': '0+1x60',
  'keeper_deliveries_total{status="refused"}': '3x60',
  'keeper_jobs_total{state="done"}': '0+1x60',
  'keeper_jobs_total{state="failed"}': '3x60',
};

const CASES = [
  ['HermesDiskLow', { keeper_disk_low: '1x60' }],
  ['HermesDiskFullSoon', { keeper_disk_full_in_seconds: '3600x60' }],
  ['HermesDiskFullSoon', { keeper_disk_full_in_seconds: '_x60', keeper_disk_free_bytes: '0x60' }],
  ['KeeperDown', { up: '0x60' }],
  ['KeeperNotChecking', { keeper_root_readable: '0x60' }],
  ['KeeperNotChecking', { keeper_last_check_timestamp_seconds: '1x60' }],
  ['KeeperPlatformDown', { keeper_platform_up: '0x60' }],
  ['KeeperAlertsUndelivered', { 'keeper_deliveries_total{status="refused"}': '0x30 1x29' }],
  ['KeeperRedisDown', { keeper_redis_up: '0x60' }],
  ['KeeperJobFailed', { 'keeper_jobs_total{state="failed"}': '0x30 1x29' }],
];

const promtool = (args, cwd) => spawnSync('promtool', args, { cwd, encoding: 'utf8' });

describeWith(['promtool'], 'the alert rules', () => {
  test('are valid, and each has a case here', () => {
    expect(promtool(['check', 'rules', 'deploy/alerts.yml']).status).toBe(0);
    const { rules } = parse(readFileSync('deploy/alerts.yml', 'utf8')).groups[0];
    expect(new Set(rules.map(({ alert }) => alert))).toEqual(new Set(CASES.map(([alert]) => alert)));
  });

  test.each([[undefined, {}], ...CASES])('fire only %s on %j', (alert, changed) => {
    const input_series = Object.entries({ ...WELL, ...changed }).map(([name, values]) => ({
      series: name.replace(/\{(.*)\}$|$/, '{job="hermes-keeper",instance="a",$1}'),
      values,
    }));
    const firing = {
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: '60m',
      exp_samples: alert ? [{ labels: `{alertname="${alert}"}`, value: 1 }] : [],
    };
    const tests = [{ interval: '1m', input_series, promql_expr_test: [firing] }];
    const cwd = writeFiles(scratch(), { 'test.yml': stringify({ rule_files: [resolve('deploy/alerts.yml')], tests }) });
    const { status, stdout, stderr } = promtool(['test', 'rules', 'test.yml'], cwd);
    expect([status, stdout + stderr]).toEqual([0, expect.stringContaining('SUCCESS')]);
  });
});
