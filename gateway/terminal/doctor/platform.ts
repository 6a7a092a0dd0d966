import type { Adapter, Channel } from '../../../adapters/adapter.js';
import { loadAdapter } from '../../../adapters/load.js';
import { origin } from '../../../commands/reply.js';
import { hermesPlatform } from '../../../core/home/platforms.js';
import { listProfiles } from '../../../core/home/profiles.js';
import { count } from '../../../core/units.js';
import { adapterOptions, hermesUsesSlack, sharesToken, slashCommandOf } from '../../platforms.js';
import { type PlatformSettings, variableOf } from '../../settings/platforms.js';
import type { Settings } from '../../settings.js';
import { type Finding, fail, ok, SILENT, warn } from './finding.js';

const TEST_POST = 'This is a test from hermes-keeper doctor. Disk alerts will arrive here.';

/** Never connects, polls or registers anything, so it is safe beside a running bot. */
export async function checkPlatform(settings: Settings, own: PlatformSettings, testPost: boolean): Promise<Finding[]> {
  const { platform } = own;
  const options = adapterOptions(settings, own, SILENT);
  const adapter = await loadAdapter(platform, options);
  const token = await adapter.check();
  const findings = [
    token.ok
      ? ok(`${platform} token`, `Accepted, as ${token.name}.`)
      : fail(`${platform} token`, token.reason, token.fix),
    ...(token.ok && token.inviteUrl ? [ok(`${platform} invite link`, token.inviteUrl)] : []),
    checkSharing(settings, own, options.receive),
    ...(platform === 'slack' && options.receive ? [checkSlashCommand(settings)] : []),
    checkAdmins(own, options.receive),
    ...(await checkHomes(settings, own, testPost && token.ok ? adapter : undefined)),
  ];
  await adapter.stop();
  return findings;
}

function checkSharing(settings: Settings, own: PlatformSettings, receives: boolean): Finding {
  const check = `${own.platform} sharing`;
  const receive = variableOf(own.platform, 'RECEIVE');
  if (!sharesToken(settings, own))
    return ok(check, `The token is not one of Hermes's${receives ? '' : '. It is send-only'}.`);
  if (receives) {
    const detail = "Hermes uses the same token, and the two would take each other's commands.";
    return fail(check, detail, `Give hermes-keeper a bot of its own, or unset ${receive}.`);
  }
  const detail = 'Hermes uses the same token, so this bot posts alerts but takes no commands.';
  if (own.receive === false) return ok(check, detail);
  return warn(
    check,
    detail,
    `For commands, give hermes-keeper a bot of its own. If alerts are enough, set ${receive}=false.`,
  );
}

function checkSlashCommand(settings: Settings): Finding {
  const name = slashCommandOf(settings);
  if (name !== '/hermes' || !hermesUsesSlack(settings))
    return ok('slack command', `${name}, if the app was made from "hermes-keeper slack-manifest".`);
  return fail(
    'slack command',
    'Hermes has a Slack app of its own, and the app installed last takes /hermes from the other.',
    'Set KEEPER_SLACK_COMMAND=/keeper, and update the app from "hermes-keeper slack-manifest".',
  );
}

function checkAdmins({ platform, admins, viewers }: PlatformSettings, receives: boolean): Finding {
  const check = `${platform} admins`;
  if (admins.length > 0 || !receives)
    return ok(check, `${count(admins.length, 'admin')}, ${count(viewers.length, 'viewer')}.`);
  const fix = `Start the bot and send it any command. It replies with your id, to put in ${variableOf(platform, 'ADMINS')}.`;
  return fail(check, 'There are none, so nobody can answer an alert or free space.', fix);
}

/** With an adapter, each channel gets one test post. */
async function checkHomes(settings: Settings, own: PlatformSettings, adapter?: Adapter): Promise<Finding[]> {
  const check = `${own.platform} home channel`;
  const channels = new Map<string, { channel: Channel; names: string[] }>();
  const findings: Finding[] = [];
  for (const profile of listProfiles(settings.root)) {
    const homeOn = ({ home, platform }: PlatformSettings): Channel | undefined =>
      home ?? hermesPlatform(settings, profile, platform).home;
    const channel = homeOn(own);
    if (channel) {
      const id = [channel.id, channel.threadId].filter(Boolean).join(':');
      channels.set(id, { channel, names: [...(channels.get(id)?.names ?? []), profile.name] });
      continue;
    }
    const fix = `Set ${variableOf(own.platform, 'HOME_CHANNEL')}, or send /sethome to Hermes.`;
    const detail = `Profile ${profile.name} has none, so its alerts are not posted there.`;
    findings.push((settings.platforms.some(homeOn) ? warn : fail)(check, detail, fix));
  }

  for (const [id, { channel, names }] of channels) {
    const where = `${id}, for ${names.join(', ')}.`;
    const delivery = await adapter?.post(
      { channel },
      { blocks: [TEST_POST], footer: [origin(settings, names.join(', '))] },
    );
    if (!delivery) findings.push(ok(check, `${where} Not tried: --test-post does that, with a working token.`));
    else if (delivery.status === 'delivered') findings.push(ok(check, `${where} The test post arrived.`));
    else
      findings.push(
        fail(
          check,
          `${where} ${delivery.reason}`,
          'fix' in delivery ? delivery.fix : 'Look in the channel, and try again.',
        ),
      );
  }
  return findings;
}
