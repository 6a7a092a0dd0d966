const MAX_CHECKS_BETWEEN_TRIES = 60;

/** Spaces out the tries at something that keeps failing: at the next check, then after 2, 4, 8 and so on. */
export class Backoff {
  private gap = 1;
  private wait = 0;

  /** Call once a check. */
  ready(): boolean {
    return --this.wait <= 0;
  }

  note(succeeded: boolean): void {
    this.wait = succeeded ? 0 : this.gap;
    this.gap = succeeded ? 1 : Math.min(2 * this.gap, MAX_CHECKS_BETWEEN_TRIES);
  }
}
