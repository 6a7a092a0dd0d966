/** Takes a Request, from any surface, to the host or hosts that it is for, and makes one Reply of their answers. */
import { plainText, terminalSpelling } from '../adapters/text.js';
import { combine, type NamedReply } from '../commands/combine.js';
import { type Declaration, isChange, type Request, SURFACES, surfaceOf } from '../commands/command.js';
import { which } from '../commands/hints.js';
import { NO_HOSTS } from '../commands/hosts.js';
import { didYouMean } from '../commands/input/words.js';
import { commandOf } from '../commands/registry.js';
import { failure, type Line, type Reply, strong } from '../commands/reply.js';
import { UsageError } from '../core/errors.js';
import { count } from '../core/units.js';
import { isNamed } from './buttons.js';
import type { Fleet } from './fleet/fleet.js';
import type { Host, Listener, LocalHost } from './host.js';

/** Leaves room for markup within Discord's 2,000, the least of the platforms. */
export const PAGE_CHARS = 1600;
/** Within every platform's rate for one channel. */
const MAX_PAGES = 10;
const MAX_NAMED = 12;

export class Router {
  constructor(
    /** Absent on a gateway with no data root of its own. */
    private readonly local: LocalHost | undefined,
    /** Absent without Redis. */
    private readonly fleet: Fleet | undefined,
    /** Every command that the surface has, for `help`. */
    private readonly declarations: Declaration[],
  ) {}

  /** Never rejects. */
  run(request: Request, listener: Listener): Promise<Reply> {
    return this.route(request, listener).catch(failure);
  }

  private hosts(): Host[] {
    return [...(this.local ? [this.local] : []), ...(this.fleet?.hosts() ?? [])];
  }

  private async route(request: Request, listener: Listener): Promise<Reply> {
    const { local, fleet, declarations } = this;
    const surface = surfaceOf(request);
    const { command, input } = commandOf(request);
    if (command.kind === 'service') {
      const service = {
        declarations,
        hosts: async () => [...(local ? [local.status()] : []), ...((await fleet?.statuses()) ?? [])],
        forgetHost: async (name: string) => fleet?.forget(name),
      };
      return command.run({ ...input, surface, now: Date.now, service });
    }

    const given = input.values.host?.toLowerCase();
    const changes = isChange(command, input);
    const send = (hosts: Host[]): Promise<Reply> => this.send(request, hosts, given, listener);
    if (request.confirms) {
      const { hosts } = request.confirms;
      return send(hosts.flatMap((name) => (name === local?.name ? local : (fleet?.host(name) ?? []))));
    }
    // Whoever is at a terminal has chosen a host by logging in to it.
    if (given === undefined && local && (!changes || SURFACES[surface].shell || this.hosts().length === 1))
      return send([local]);

    const named = (): Host | undefined => this.hosts().find(({ name }) => isNamed(name, given ?? ''));
    // A worker may have joined since the roster was last read.
    const host = named() ?? (await fleet?.statuses().then(named));
    if (command.terminalOnly && (!host || host !== local))
      throw new UsageError(`"${command.name}" works only in a terminal on the host itself.`);
    if (host) return send([host]);
    const all = this.hosts().sort((a, b) => a.name.localeCompare(b.name));
    const names = all.map(({ name }) => name);
    if (all.length === 0) throw new UsageError(NO_HOSTS);
    if (given === 'all') return send(all);
    if (given !== undefined)
      throw new UsageError(`There is no host "${given}".${didYouMean(given, names) || ' "hosts" lists them.'}`);

    const question = which('host', names, request.argv);
    if (changes) return question;
    const { blocks, footer = [] } = await this.route({ ...request, argv: ['hosts'] }, listener);
    return { ...question, blocks: ['Which host?', ...blocks], footer: [...footer, ...(question.footer ?? [])] };
  }

  private async send(request: Request, hosts: Host[], given: string | undefined, listener: Listener): Promise<Reply> {
    const inChat = SURFACES[surfaceOf(request)].chat;
    const inFleet = inChat ? this.hosts().some((host) => host !== this.local) : given !== undefined;
    const ask = async (host: Host): Promise<NamedReply> => {
      const { name } = host;
      const reply = await host.run(
        { ...request, inFleet },
        {
          progress: (update) => listener.progress(inFleet ? { ...update, step: `${name}: ${update.step}` } : update),
          // One command must not become a message from every host.
          notice: (notice) => hosts.length === 1 && listener.notice(notice),
        },
      );
      return { name, reply };
    };
    const answers = await Promise.all(hosts.map(ask));
    if (answers.length === 1) {
      const reply = combine(answers, 'host');
      return inFleet ? fromHost(reply, answers[0]?.name ?? '') : reply;
    }
    const { pages, reply } = overview(answers, inChat);
    for (const page of pages) listener.notice(page);
    return reply;
  }
}

export function fromHost(reply: Reply, host: string): Reply {
  return { ...reply, footer: [...(reply.footer ?? []), `Host ${host}`] };
}

export const lengthOf = (reply: Reply): number => plainText(reply, terminalSpelling).length;
const isAmiss = ({ reply }: NamedReply): boolean => (reply.outcome ?? 'done') !== 'done';

/**
 * Several hosts' answers as one reply, after any `pages` that are shown first. In chat, a confirmation covers only the
 * hosts whose plans were shown whole: one of them may hold a warning.
 */
export function overview(answers: NamedReply[], inChat: boolean): { pages: Reply[]; reply: Reply } {
  const planned = answers.filter(({ reply }) => reply.confirm);
  const amiss = answers.filter(isAmiss);
  const whole = combine([...amiss, ...answers.filter((answer) => !isAmiss(answer))], 'host');
  const trouble = naming('Not done, or not in full, on', amiss);
  const summary = [...naming('The plan covers', planned), ...trouble, ...(whole.footer ?? [])];
  const reply = { ...whole, footer: summary.length > 0 ? ['', ...summary] : [] };
  if (!inChat || planned.length === 0 || lengthOf(reply) <= PAGE_CHARS) return { pages: [], reply };

  const pages = paged(planned, pageOf).slice(0, MAX_PAGES);
  const shown = pages.flat();
  const unshown = planned.slice(shown.length);
  const rest = pageOf(answers.filter((answer) => !answer.reply.confirm));
  const covered = combine(shown, 'host');
  const footer = [
    ...(rest.blocks.length > 0 ? [''] : []),
    ...naming('The plan in the messages above covers', shown),
    ...naming('For lack of room here, it leaves out', unshown),
    ...(unshown.length > 0 ? ['For those, name the host, or use a terminal.'] : []),
    ...trouble,
    ...(shown.length > 1 ? (covered.footer ?? []) : []),
  ];
  const blocks = [...rest.blocks, ...(rest.footer ?? [])];
  return {
    pages: pages.map(pageOf),
    reply: { blocks, footer, outcome: whole.outcome, confirm: covered.confirm, receiptFrom: whole.receiptFrom },
  };
}

function pageOf(answers: NamedReply[]): Reply {
  const { blocks, footer } = combine(answers, 'host');
  const [only] = answers;
  // Several hosts' footer is their total, which belongs with the confirmation.
  return only && answers.length === 1 ? { blocks: [[strong(`Host ${only.name}`)], ...blocks], footer } : { blocks };
}

/** Splits items into runs whose message fits a page. One that is too long by itself gets a page of its own. */
export function paged<T>(items: T[], toReply: (items: T[]) => Reply): T[][] {
  const pages: T[][] = [];
  for (const item of items) {
    const last = pages.at(-1);
    if (last && lengthOf(toReply([...last, item])) <= PAGE_CHARS) last.push(item);
    else pages.push([item]);
  }
  return pages;
}

function naming(lead: string, answers: NamedReply[]): Line[] {
  if (answers.length === 0) return [];
  const names = answers.slice(0, MAX_NAMED).map(({ name }) => name);
  const more = answers.length > MAX_NAMED ? ` and ${answers.length - MAX_NAMED} more` : '';
  return [`${lead} ${count(answers.length, 'host')}: ${names.join(', ')}${more}.`];
}
