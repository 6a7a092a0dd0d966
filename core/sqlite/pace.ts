/** The size of the next step of a long task, in any unit, learnt from how the last one went. */
export class Pace {
  size: number;

  constructor(
    private readonly least: number,
    private readonly most: number,
  ) {
    this.size = least;
  }

  /** `load` is what a step of `done` units cost, where 1 is just right. Shrinks at once, and at most doubles. */
  learn(done: number, load: number): void {
    const fitting = load > 0 ? done / load : this.most;
    this.size = Math.ceil(Math.max(this.least, Math.min(fitting, this.size * 2, this.most)));
  }
}
