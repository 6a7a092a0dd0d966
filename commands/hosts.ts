import { UsageError } from '../core/errors.js';
import { count, formatBytes, formatDuration } from '../core/units.js';
import type { HostStatus, ServiceCommand } from './command.js';
import { didYouMean } from './input/words.js';
import { type Line, line, strong } from './reply.js';

export const NO_HOSTS = 'No host has joined yet. Run "hermes-keeper worker" beside each data root.';

/** Hosts of which nothing is known come first, so that a list cut to fit a chat message never hides them. */
function byUrgency(a: HostStatus, b: HostStatus): number {
  const fullIn = (host: HostStatus): number =>
    host.stale || host.problem || !host.disk ? -1 : (host.fullInMs ?? Number.MAX_VALUE);
  return fullIn(a) - fullIn(b) || (a.disk?.freeBytes ?? 0) - (b.disk?.freeBytes ?? 0) || a.name.localeCompare(b.name);
}

function describe({ name, stale, disk, fullInMs, version, lastContact, problem }: HostStatus, now: number): Line {
  const trend = fullInMs === undefined ? '' : `, full in ${formatDuration(fullInMs)}`;
  const space = disk ? `${formatBytes(disk.freeBytes)} free${trend}` : 'cannot read its data root';
  const seen = formatDuration(Math.max(0, now - lastContact));
  return line`${strong(name)}: ${stale ? 'STALE' : space} (v${version}, seen ${seen} ago)${problem ? `: ${problem}` : ''}`;
}

function hostJson({ name, version, lastContact, stale, disk, fullInMs, problem }: HostStatus): object {
  return {
    name,
    version,
    lastContact,
    stale,
    disk: disk && { freeBytes: disk.freeBytes, totalBytes: disk.totalBytes },
    fullInMs,
    problem,
  };
}

export const hosts: ServiceCommand = {
  name: 'hosts',
  summary: 'List the hosts, by time until full',
  kind: 'service',
  scope: 'service',
  role: 'viewer',
  async run({ service, now }) {
    const all = (await service.hosts()).sort(byUrgency);
    const stale = all.filter((host) => host.stale).length;
    return {
      blocks: all.length > 0 ? all.map((host) => describe(host, now())) : [NO_HOSTS],
      footer: all.length > 1 ? [`${count(all.length, 'host')}, ${stale || 'none'} stale.`] : [],
      data: { hosts: all.map(hostJson) },
    };
  },
};

export const hostsForget: ServiceCommand = {
  name: 'hosts forget',
  summary: 'Retire a host that has gone for good',
  argument: { name: 'NAME', summary: 'the host to retire', required: true },
  kind: 'service',
  scope: 'service',
  role: 'admin',
  changes: () => true,
  async run({ args, service }) {
    const name = (args[0] ?? '').toLowerCase();
    const all = await service.hosts();
    const host = all.find((candidate) => candidate.name === name);
    const names = all.map((candidate) => candidate.name);
    if (!host) throw new UsageError(`There is no host "${name}".${didYouMean(name, names)}`);
    if (!host.stale) throw new UsageError(`${name} is still in contact. Stop hermes-keeper there first.`);
    await service.forgetHost(name);
    return { blocks: [`Forgot ${name}. It is listed again if its worker starts.`], data: { forgotten: name } };
  },
};
