import { type Block, command, type Reply, type Span } from './reply.js';
import { withOption } from './which.js';

const NAMES_A_HOST = /(^| )\p{Pd}+host\b/iu;

/** The reply, with every command that it suggests or offers bound to the host that it came from. */
export function onHost(reply: Reply, host: string): Reply {
  return {
    ...reply,
    blocks: blocksOnHost(reply.blocks, host),
    footer: reply.footer && blocksOnHost(reply.footer, host),
    offers: reply.offers?.map(({ label, argv }) => ({
      label,
      argv: NAMES_A_HOST.test(argv.join(' ')) ? argv : withOption(argv, 'host', host),
    })),
  };
}

export function blocksOnHost<B extends Block>(blocks: B[], host: string): B[] {
  const bind = (span: Span): Span =>
    typeof span === 'object' && 'command' in span && !NAMES_A_HOST.test(span.command)
      ? command(withOption(span.command.split(' '), 'host', host).join(' '))
      : span;
  return blocks.map((block) => (Array.isArray(block) ? (block.map(bind) as B) : block));
}
