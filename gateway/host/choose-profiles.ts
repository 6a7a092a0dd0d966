import type { HostCommand, Input } from '../../commands/command.js';
import { didYouMean } from '../../commands/input/suggest.js';
import { UsageError } from '../../core/errors.js';
import { hermesPlatform } from '../../core/home/platforms.js';
import { listProfiles, type Profile } from '../../core/home/profiles.js';
import { activeProfileName } from '../../core/home/root.js';
import type { Settings } from '../settings.js';
import { type Asker, isNamed } from './call.js';

/** The profiles that a command is for. `settled` is false if there are several only because none was singled out. */
export function chooseProfiles(
  settings: Settings,
  command: HostCommand,
  input: Input,
  { surface, channel }: Asker,
): { profiles: Profile[]; settled: boolean } {
  const { home, platforms } = settings;
  const all = listProfiles(settings.root);
  const named = (name: string): Profile[] => all.filter((profile) => isNamed(profile.name, name));
  if (command.scope === 'root')
    return { profiles: [...named(activeProfileName(home)), ...all].slice(0, 1), settled: true };

  const name = input.values.profile?.toLowerCase() ?? (surface === 'terminal' ? activeProfileName(home) : undefined);
  // A profile may itself be named `all`, and the narrower reading is the safe one.
  if (name === 'all' && named(name).length === 0) return { profiles: all, settled: true };
  if (name !== undefined) {
    if (named(name).length > 0) return { profiles: named(name), settled: true };
    const names = all.map((profile) => profile.name);
    throw new UsageError(
      `There is no profile "${name}".${didYouMean(name, names) || ` There are: ${names.join(', ')}.`}`,
    );
  }

  const overridden = platforms.some(({ platform, home }) => platform === surface && home);
  const inChannel =
    all.length === 1 || overridden
      ? []
      : all
          .map((profile) => ({ profile, at: hermesPlatform(settings, profile, surface).home }))
          .filter(({ at }) => at && at.id === channel?.id);
  const inThread = inChannel.filter(({ at }) => at?.threadId === channel?.threadId);
  const only = [inChannel, inThread].find((matches) => matches.length === 1)?.[0];
  return only ? { profiles: [only.profile], settled: true } : { profiles: all, settled: all.length === 1 };
}
