import { until } from '../support/processes.js';
import { query, withStore } from '../support/store.js';
import { textSource } from '../support/store-text.js';

/** A question and its answer. `word` is what a search can find them by. */
export const exchange = (word) => [
  { role: 'user', content: `Tell me about the ${word}.` },
  { role: 'assistant', content: `The ${word} is an animal.` },
];

/** A call of a tool, and its output. */
export function toolUse(id, output) {
  const call = { id, type: 'function', function: { name: 'read_file', arguments: '{"path":"notes.txt"}' } };
  return [
    { role: 'assistant', content: '', tool_calls: [call] },
    { role: 'tool', content: output, tool_call_id: id, tool_name: 'read_file' },
  ];
}

/** `old-0`, `old-1`…: ended 200 days ago, and about 3 KB of text a turn that never repeats. */
export function oldChats(count, turns = 10) {
  const text = textSource();
  const turn = (id) => [text.message(0), ...toolUse(id, text.message(1).content), text.message(2)];
  return Array.from({ length: count }, (_, chat) => ({
    id: `old-${chat}`,
    messages: Array.from({ length: turns }, (_, n) => turn(`call_${chat}_${n}`)).flat(),
  }));
}

/** What people and the assistant said, among messages from an export or on their way to the model. */
export const spoken = (messages) =>
  messages.filter(({ role, content }) => ['user', 'assistant'].includes(role) && content).map(({ content }) => content);

/** Makes a session that Hermes wrote just now 200 days older. */
export function ageSession(store, id) {
  withStore(store, (db) => {
    const times = db.prepare("SELECT name FROM pragma_table_info('sessions') WHERE name GLOB '*_at'").pluck().all();
    const earlier = (column) => `${column} = ${column} - 200 * 86400`;
    db.prepare(`UPDATE sessions SET ${times.map(earlier)} WHERE id = ?`).run(id);
    db.prepare(`UPDATE messages SET ${earlier('timestamp')} WHERE session_id = ?`).run(id);
  });
}

/** The session that holds a turn, once Hermes has stored its answer. */
export const sessionOfTurn = (store, name) =>
  until(() => query(store, 'SELECT session_id FROM messages WHERE content = ?', `Answer ${name}.`)[0]);
