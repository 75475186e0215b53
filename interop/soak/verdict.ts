/**
 * How far each measure may rise. Every cycle does the same work, so a leak of one descriptor, task,
 * child or row in each is past its allowance within the shortest run that is judged.
 */
const ALLOWED_RISE = {
  memoryKiB: (from: number) => from * 0.05,
  descriptors: () => 2,
  tasks: () => 2,
  children: () => 0,
  databaseKiB: (from: number) => from * 0.03,
  // The write-ahead log comes and goes. SQLite starts it again at about 4 MiB.
  walKiB: () => 4096,
  rows: () => 2,
  commitsInFeed: () => 0,
};

type Measure = keyof typeof ALLOWED_RISE;
export type Sample = Record<Measure, number>;

export const FEWEST_SAMPLES = 6;

export interface Verdict {
  measure: string;
  early: number;
  late: number;
  isFlat: boolean;
}

function median(values: number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? Number.NaN;
}

/** Compares the medians of the first and the last third, so that one odd sample decides nothing. */
export function judge(samples: Sample[]): Verdict[] {
  const third = Math.ceil(samples.length / 3);
  return Object.entries(ALLOWED_RISE).map(([measure, allowed]) => {
    const values = samples.map((sample) => sample[measure as Measure]);
    const [early, late] = [median(values.slice(0, third)), median(values.slice(-third))];
    return { measure, early, late, isFlat: late <= early + allowed(early) };
  });
}
