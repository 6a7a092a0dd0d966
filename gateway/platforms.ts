import type { Adapter, AdapterOptions, Log } from '../adapters/adapter.js';
import { loadAdapter } from '../adapters/load.js';
import type { Platform } from '../commands/command.js';
import { COMMANDS } from '../commands/registry.js';
import { UsageError } from '../core/errors.js';
import { hermesPlatform } from '../core/home/platforms.js';
import { listProfiles } from '../core/home/profiles.js';
import { type PlatformSettings, type Settings, variableOf } from './settings.js';

export interface Connection {
  settings: PlatformSettings;
  adapter: Adapter;
}

function hermesTokens(settings: Settings, platform: Platform): string[] {
  return listProfiles(settings.root).flatMap((profile) => hermesPlatform(settings, profile, platform).tokens);
}

/** Two processes that receive on one token steal each other's commands. */
export function sharesToken(settings: Settings, { platform, botToken, appToken }: PlatformSettings): boolean {
  return hermesTokens(settings, platform).some((token) => token === botToken || token === appToken);
}

export function hermesUsesSlack(settings: Settings): boolean {
  return hermesTokens(settings, 'slack').length > 0;
}

/** A second Slack app that declared `/hermes` would take the name from Hermes's own. */
export function slashCommandOf(settings: Settings): string {
  return settings.slackCommand ?? (hermesUsesSlack(settings) ? '/keeper' : '/hermes');
}

export function adapterOptions(settings: Settings, own: PlatformSettings, log: Log): AdapterOptions {
  const { botToken, appToken, apiUrl } = own;
  const receive = own.receive ?? !sharesToken(settings, own);
  return {
    botToken,
    appToken,
    apiUrl,
    receive,
    slashCommand: slashCommandOf(settings),
    commands: COMMANDS,
    env: settings.proxy,
    log,
  };
}

/** Loads the SDK of each platform that is configured, and of no other. */
export async function connectPlatforms(settings: Settings, log: Log): Promise<Connection[]> {
  const connections: Connection[] = [];
  for (const own of settings.platforms) {
    const options = adapterOptions(settings, own, log);
    const name = (suffix: string): string => variableOf(own.platform, suffix);
    if (own.platform === 'slack' && options.receive && !own.appToken) {
      throw new UsageError(`Slack commands need ${name('APP_TOKEN')}. For alerts alone, set ${name('RECEIVE')}=false.`);
    }
    if (!options.receive)
      log.info(`${own.platform} is send-only${own.receive === undefined ? ': Hermes uses the same token' : ''}.`);
    else if (own.admins.length === 0)
      log.warn(`${name('ADMINS')} is empty, so nobody on ${own.platform} can change anything.`);
    connections.push({ settings: own, adapter: await loadAdapter(own.platform, options) });
  }
  return connections;
}
