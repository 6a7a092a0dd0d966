/** A map that forgets an entry after a time, or when it is the oldest of too many. */
export class Expiring<V> {
  private readonly entries = new Map<string, { value: V; timer: NodeJS.Timeout }>();

  constructor(
    private readonly lifeMs: number,
    private readonly maxEntries: number,
  ) {}

  get size(): number {
    return this.entries.size;
  }

  get(key: string): V | undefined {
    return this.entries.get(key)?.value;
  }

  set(key: string, value: V): void {
    this.take(key);
    const [oldest] = this.entries.keys();
    if (oldest !== undefined && this.entries.size >= this.maxEntries) this.take(oldest);
    this.entries.set(key, { value, timer: setTimeout(() => this.take(key), this.lifeMs).unref() });
  }

  take(key: string): V | undefined {
    const entry = this.entries.get(key);
    clearTimeout(entry?.timer);
    this.entries.delete(key);
    return entry?.value;
  }
}
