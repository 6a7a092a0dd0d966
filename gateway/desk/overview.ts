/** Several hosts' answers as one reply, arranged so that a chat message's limit hides nothing that matters. */
import { plainText, terminalSpelling } from '../../adapters/text.js';
import { combine } from '../../commands/combine.js';
import { type Line, type Reply, strong } from '../../commands/reply.js';
import { count } from '../../core/units.js';
import type { Answer } from '../host/call.js';

/** Leaves room for markup within Discord's 2,000, the least of the platforms. */
const PAGE_CHARS = 1600;
/** Within every platform's rate for one channel. */
const MAX_PAGES = 10;
const MAX_NAMED = 12;

export interface Answered extends Answer {
  name: string;
}

export interface Overview {
  /** To be shown first, each as a message of its own. */
  pages: Reply[];
  reply: Reply;
  /** The plans that a confirmation covers. */
  planned: Answered[];
}

const lengthOf = (reply: Reply): number => plainText(reply, terminalSpelling).length;
const isAmiss = ({ reply }: Answered): boolean => (reply.outcome ?? 'done') !== 'done';

/** In chat, a confirmation covers only the hosts whose plans were shown: one of them may hold a warning. */
export function overview(answers: Answered[], inChat: boolean): Overview {
  const planned = answers.filter(({ planId }) => planId);
  if (answers.length === 1) return { pages: [], reply: combine(answers, 'host'), planned };
  const amiss = answers.filter(isAmiss);
  const whole = combine([...amiss, ...answers.filter((answer) => !isAmiss(answer))], 'host');
  const trouble = naming('Not done, or not in full, on', amiss);
  const summary = [...naming('The plan covers', planned), ...trouble, ...(whole.footer ?? [])];
  const reply = { ...whole, footer: summary.length > 0 ? ['', ...summary] : [] };
  if (!inChat || planned.length === 0 || lengthOf(reply) <= PAGE_CHARS) return { pages: [], reply, planned };

  const pages = paged(planned).slice(0, MAX_PAGES);
  const shown = pages.flat();
  const unshown = planned.slice(shown.length);
  const rest = pageOf(answers.filter(({ planId }) => !planId));
  const footer = [
    ...(rest.blocks.length > 0 ? [''] : []),
    ...naming('The plan in the messages above covers', shown),
    ...naming('For lack of room here, it leaves out', unshown),
    ...(unshown.length > 0 ? ['For those, name the host, or use a terminal.'] : []),
    ...trouble,
    ...(shown.length > 1 ? (combine(shown, 'host').footer ?? []) : []),
  ];
  return {
    pages: pages.map(pageOf),
    reply: { blocks: [...rest.blocks, ...(rest.footer ?? [])], footer, outcome: whole.outcome },
    planned: shown,
  };
}

function pageOf(answers: Answered[]): Reply {
  const { blocks, footer } = combine(answers, 'host');
  const [only] = answers;
  // Several hosts' footer is their total, which belongs with the confirmation.
  return only && answers.length === 1 ? { blocks: [[strong(`Host ${only.name}`)], ...blocks], footer } : { blocks };
}

/** A plan that fills a page by itself is cut only as it would be for that host alone. */
function paged(answers: Answered[]): Answered[][] {
  const pages: Answered[][] = [];
  for (const answer of answers) {
    const last = pages.at(-1);
    if (last && lengthOf(pageOf([...last, answer])) <= PAGE_CHARS) last.push(answer);
    else pages.push([answer]);
  }
  return pages;
}

function naming(lead: string, answers: Answered[]): Line[] {
  if (answers.length === 0) return [];
  const names = answers.slice(0, MAX_NAMED).map(({ name }) => name);
  const more = answers.length > MAX_NAMED ? ` and ${answers.length - MAX_NAMED} more` : '';
  return [`${lead} ${count(answers.length, 'host')}: ${names.join(', ')}${more}.`];
}
