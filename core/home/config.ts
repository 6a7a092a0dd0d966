import { join } from 'node:path';
import { Refusal } from '../errors.js';
import type { RootSettings } from '../work.js';
import { hermesEnv } from './dotenv.js';
import type { Profile } from './profiles.js';
import { dig, readYaml, type YamlMap } from './yaml.js';

/** A profile's `config.yaml`, and the managed overlay that wins over it leaf by leaf. */
export interface Config {
  own: YamlMap;
  managed: YamlMap;
}

export interface Setting {
  /** Undefined only for a key that is neither set nor has a default. */
  value: unknown;
  origin: 'managed' | 'config' | 'default';
}

export const DEFAULTS = {
  sessions: {
    auto_prune: false,
    retention_days: 90,
    auto_archive: false,
    auto_archive_days: 3,
    vacuum_after_prune: true,
    min_vacuum_interval_days: 30,
    min_interval_hours: 24,
    show_subagents: false,
    fts_optimize_notice: 'advise',
    search_slow_ms: 1000,
    max_resume_messages: 20000,
    max_export_messages: 20000,
    orphan_end_grace_s: 300,
  },
  worktrees: {
    archive_dirty: true,
    archive_max_file_mb: 50,
    archive_retention_days: 30,
    max_total_gb: 0,
    install_state_retention_days: 14,
  },
};

export function configPath(profile: Profile): string {
  return join(profile.home, 'config.yaml');
}

/** Refuses a broken `config.yaml`. A broken overlay is ignored, as Hermes ignores it. */
export function readConfig(settings: RootSettings, profile: Profile): Config {
  const backend = hermesEnv(settings, profile).env.HERMES_CONFIG_BACKEND?.trim().toLowerCase();
  if (backend && backend !== 'file') {
    throw new Refusal('HERMES_CONFIG_BACKEND is set, so config.yaml is not what Hermes reads. Use `hermes config`.');
  }
  const own = readYaml(configPath(profile));
  try {
    return { own, managed: readYaml(join(settings.managedDir, 'config.yaml')) };
  } catch {
    return { own, managed: {} };
  }
}

/** The value that Hermes would use for a dotted key. Whole numbers come back as numbers where that loses nothing. */
export function setting(config: Config, key: string): Setting {
  const path = key.split('.');
  const layers = [
    ['managed', config.managed],
    ['config', config.own],
  ] as const;
  for (const [origin, layer] of layers) {
    const value = dig(layer, ...path);
    if (value === undefined) continue;
    return { value: typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value, origin };
  }
  return { value: dig(DEFAULTS, ...path), origin: 'default' };
}
