/** Seeded text that indexes as chat does: a few words are very common, and most are rare. */
export function textSource(seed = 1) {
  let state = seed;
  const random = () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
  const letters = 'eeeeeetttttaaaaoooiiinnnssshhrrrddllcumwfgypbvk';
  const words = Array.from({ length: 30_000 }, (_, rank) => {
    const length = 2 + Math.floor(Math.log10(rank + 1) + random() * 4);
    return Array.from({ length }, () => letters[Math.floor(random() * letters.length)]).join('');
  });
  const word = () => words[Math.floor(words.length ** random()) - 1];
  const text = (bytes, piece) => {
    let result = '';
    while (result.length < bytes) result += piece();
    return result;
  };
  const prose = (bytes) => text(bytes, () => word() + (random() < 0.08 ? '. ' : ' '));
  const output = (bytes) =>
    text(bytes, () => `src/${word()}/${word()}.py:${Math.floor(random() * 900)}: ${word()}_${word()}(${prose(24)})\n`);

  /** The message at a position in a session: a question, a tool's output or an answer, of very uneven length. */
  const message = (position) => {
    const spread = 6 ** (2 * random() - 1);
    if (position % 3 === 0) return { role: 'user', content: prose(150 * spread) };
    if (position % 3 === 1) return { role: 'tool', content: output(2000 * spread), tool_name: 'terminal' };
    return { role: 'assistant', content: prose(600 * spread) };
  };
  return { random, message };
}
