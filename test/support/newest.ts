/** What the newest Hermes stores beside a session, as SQL for `buildStore` and `execute`. */

const text = (value: unknown): string =>
  `'${(typeof value === 'string' ? value : JSON.stringify(value)).replaceAll("'", "''")}'`;

/** Brings schema 33 up to the newest. It comes before any `turn`. */
export const NEWEST = `
ALTER TABLE session_admissions ADD admission_id TEXT;
CREATE UNIQUE INDEX admissions_by_id ON session_admissions (admission_id);
ALTER TABLE sessions ADD hidden INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sessions ADD prompt_cache_clock TEXT;
CREATE TABLE resumable_subagents (
  subagent_id TEXT PRIMARY KEY, state TEXT NOT NULL, pinned INTEGER NOT NULL DEFAULT 0, record_json TEXT NOT NULL, expires_at REAL
);`;

/** Stores the policy of the chat that these sessions make up, or changes it in place. */
export function policy(lineage: string[], config = '{}'): string {
  const value = {
    entry: { session_id: lineage.at(-1) },
    lineage,
    policy: { config_json: config },
    session_id: lineage[0],
  };
  return `INSERT INTO state_meta VALUES (${text(`gateway.local_policy.v1:${lineage[0]}`)}, ${text(value)})
    ON CONFLICT DO UPDATE SET value = excluded.value;`;
}

/** A finished turn of a session, with its result as a value or as the text to store. */
export function turn(session: string, admission: string, result: unknown): string {
  return `INSERT INTO session_admissions VALUES (${text(session)}, 'terminal', '{}', ${text(admission)});
    INSERT INTO state_meta VALUES (${text(`gateway.admission.result.v1.${admission}`)}, ${text(result)});`;
}

/** The result of a turn in which a tool gave this output. */
export function resultWith(output: string): object {
  return { result: { final_response: 'Done.', messages: [{ role: 'tool', content: output }] }, usage: { tokens: 7 } };
}
