/** The chart is drawn at twice a phone's width, so no text may be smaller than about 24. */
export const WIDTH = 720;
export const MARGIN = 32;

/** Blue, orange and grey stay apart for colour-blind readers. */
export const COLOURS = {
  ink: '#1c2430',
  faint: '#5b6573',
  grid: '#dfe3e8',
  blue: '#1f66b3',
  paleBlue: '#dce9f7',
  orange: '#ee9a1c',
  red: '#c22a2a',
  grey: '#9aa3ae',
};

type Attributes = Record<string, string | number>;

/** Attribute values are our own. Only `text` carries a user's words. */
export function element(name: string, attributes: Attributes, content = ''): string {
  const pairs = Object.entries(attributes).map(([key, value]) => `${key}="${value}"`);
  return `<${name} ${pairs.join(' ')}>${content}</${name}>`;
}

export function text(words: string, x: number, y: number, attributes: Attributes = {}): string {
  const escaped = words.replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
  return element('text', { x, y, 'font-size': 26, fill: COLOURS.ink, ...attributes }, escaped);
}

export function rect(x: number, y: number, width: number, height: number, fill: string): string {
  return element('rect', { x, y, width, height, fill });
}

export function polyline(points: [number, number][], attributes: Attributes): string {
  return element('polyline', { points: points.join(' '), fill: 'none', 'stroke-linejoin': 'round', ...attributes });
}
