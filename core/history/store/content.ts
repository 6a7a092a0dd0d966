import { count, formatBytes, KiB } from '../../units.js';

/** What a message's `content` holds, and what slimming makes of it. Nothing here touches a store. */

/** Hermes stores content that is not plain text, such as a list of text and pictures, as JSON after this. */
const STRUCTURED = '\0json:';

/** Content of this size or less is never slimmed. */
export const LARGE_BYTES = 4 * KiB;

const NOTE = '[Removed by hermes-keeper to save space:';
const OPENING_CHARACTERS = 200;
const PICTURE_TYPES = ['image_url', 'input_image', 'image'];
/** A picture part this short is a link, or too small to be worth losing. */
const SMALL_PICTURE_BYTES = KiB;

/** The result of `clarify` is the user's answer, and Hermes reads its to-do list back from the result of `todo`. */
const KEPT_TOOLS = ['clarify', 'todo'];
/** What the user types during a turn is appended to the latest tool output, after one of these. */
const USER_INTERRUPTS = /\[OUT-OF-BAND USER MESSAGE|\n\nUser guidance: /;

/** The value that Hermes would read. What does not parse stays text, as it does there. */
export function decodeContent(content: unknown): unknown {
  if (typeof content !== 'string' || !content.startsWith(STRUCTURED)) return content;
  try {
    return JSON.parse(content.slice(STRUCTURED.length));
  } catch {
    return content;
  }
}

/** What a message says, as a person reads it: each picture is named, and its bytes are left out. */
export function readableText(content: unknown): string {
  const decoded = decodeContent(Buffer.isBuffer(content) ? content.toString() : content);
  const parts: unknown[] = Array.isArray(decoded) ? decoded : [decoded ?? ''];
  const show = (part: unknown): string =>
    isPicture(part)
      ? `[picture, ${formatBytes(0.75 * JSON.stringify(part).length)}]`
      : (textOf(part) ?? JSON.stringify(part));
  // A tool's JSON may spell every character that is not ASCII this way.
  return parts
    .map(show)
    .join('\n')
    .replace(/\\u(?!00[0-7])([0-9a-f]{4})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
}

/** Whether slimming has left a note in it. */
export const isSlimmed = (content: unknown): boolean => typeof content === 'string' && content.includes(NOTE);

export interface Slimmed {
  /** Always shorter than it was. */
  content: string;
  pictures: number;
  /** 1 if it was a tool's output. */
  outputs: number;
}

/**
 * The content with a note in place of each picture, or of a tool's long output. Undefined if it is to stay as it is.
 * The note depends only on the content: Hermes shows a compacted message and its copy once, for as long as they are equal.
 */
export function slimContent(message: { role: unknown; tool: unknown; content: unknown }): Slimmed | undefined {
  const { role, tool, content } = message;
  if (typeof content !== 'string' || Buffer.byteLength(content) <= LARGE_BYTES) return undefined;
  if (role === 'tool' && (KEPT_TOOLS.includes(String(tool)) || content.startsWith(NOTE))) return undefined;
  const slimmed = role === 'tool' ? slimOutput(content) : slimPictures(decodeContent(content));
  return slimmed &&
    slimmed.content.length < content.length &&
    Buffer.byteLength(slimmed.content) < Buffer.byteLength(content)
    ? slimmed
    : undefined;
}

function slimOutput(content: string): Slimmed | undefined {
  const decoded = decodeContent(content);
  // Of structured output only a list of parts is understood.
  if (typeof decoded !== 'string' && !Array.isArray(decoded)) return undefined;
  const parts: unknown[] = typeof decoded === 'string' ? [decoded] : decoded;
  const text = parts.flatMap((part) => textOf(part) ?? []).join('\n');
  const pictures = parts.filter(isPicture).length;
  const interrupt = text.search(USER_INTERRUPTS);
  const [output, said] = interrupt < 0 ? [text, ''] : [text.slice(0, interrupt), `\n${text.slice(interrupt)}`];

  const size = formatBytes(Buffer.byteLength(content) - Buffer.byteLength(said));
  const withPictures = pictures > 0 ? ` with ${count(pictures, 'picture')}` : '';
  const opening = [...output.slice(0, 2 * OPENING_CHARACTERS)].slice(0, OPENING_CHARACTERS).join('');
  // As JSON, the opening holds no NUL, and cannot pass for the end of the note.
  const began = opening.trim() === '' ? '' : ` It began: ${JSON.stringify(opening)}`;
  return { content: `${NOTE} ${size} of tool output${withPictures}.${began}]${said}`, pictures, outputs: 1 };
}

function slimPictures(parts: unknown): Slimmed | undefined {
  if (!Array.isArray(parts)) return undefined;
  let pictures = 0;
  const slimmed = parts.map((part: unknown) => {
    const json = isPicture(part) ? JSON.stringify(part) : '';
    if (json.length <= SMALL_PICTURE_BYTES) return part;
    pictures++;
    // A copy, because a slice would keep the whole picture in memory.
    const type = /image\/[\w.+-]{1,30}/.exec(Buffer.from(json.slice(0, 200)).toString())?.[0];
    // Base64 takes four characters for three bytes.
    return { type: 'text', text: `${NOTE} a picture (${type ? `${type}, ` : ''}${formatBytes(0.75 * json.length)}).]` };
  });
  if (pictures === 0) return undefined;
  const texts = slimmed.map(textOf);
  // Plain text is what Hermes itself stores once it has dropped a picture, and every index and model can read it.
  const plain = texts.every((text) => text !== undefined && !text.includes('\0'));
  return { content: plain ? texts.join('\n') : STRUCTURED + JSON.stringify(slimmed), pictures, outputs: 0 };
}

function isPicture(part: unknown): boolean {
  return PICTURE_TYPES.includes(String((part as { type?: unknown } | null)?.type));
}

function textOf(part: unknown): string | undefined {
  if (typeof part === 'string') return part;
  const { type, text } = (part ?? {}) as { type?: unknown; text?: unknown };
  return typeof text === 'string' && /^(input_|output_)?text$/.test(String(type)) ? text : undefined;
}
