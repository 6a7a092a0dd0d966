/** One word of a command that is shown for the user to type. Nothing here runs a shell. */
export function shellWord(word: string): string {
  return /^[\w.,:=@/+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
