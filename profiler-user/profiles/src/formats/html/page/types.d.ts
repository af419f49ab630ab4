// What the server sends (store/query), what a file embeds (formats/html), and what the modules share.

/** Milliseconds since the Unix epoch. */
type Span = [number, number];
type Measure = { name: string; unit: string };
type Trouble = { lost: number; late_ticks: number; stalled_ns: number; throttled_ns: number };
type Columns = { symbols: string[][]; parent: number[]; symbol: number[]; line: number[] };
type Series = { key: string; value: string; total: number; rates: number[] };
type Mark = Trouble & { from_ms: number; to_ms: number; cgroup: string };
type Chart = { own: number; total: number; own_rates: number[]; total_rates: number[] };
type Overview = { sources: string[]; host: string | null; can_grow: boolean; extent: Span | null; now_ms?: number };

interface Graph {
  measure: Measure;
  windows: number;
  duration_ns: number;
  from_ms: number;
  to_ms: number;
  damaged: number;
  warnings: string[];
  samples: number;
  notes: string[];
  trouble: Trouble;
  tree: Columns;
  own: number[];
  hidden?: number[];
  function_own?: number[];
  function_total?: number[];
}

interface Timeline {
  measure: Measure;
  windows: number;
  duration_ns: number;
  series: Series[];
  rest: Series;
  missed: number[];
  covered: boolean[];
  marks: Mark[];
  edges_ms: number[];
  keys: string[];
}

interface EmbeddedProfile {
  name: string;
  notes: string[];
  measure: Measure;
  counts_samples: boolean;
  start_ms: number;
  duration_ns: number;
  period: number;
  trouble: Trouble;
  /** In fours: node, label set, first value, last value. */
  rows: number[];
}

type Embedded = { profiles: EmbeddedProfile[]; tree: Columns; pairs: [string, string][]; sets: number[][] };
type EmbeddedPart = { profile: number; tree: Columns; rows: number[] };
type EmbeddedFile = Pick<Embedded, "pairs" | "sets"> & { profiles: Omit<EmbeddedProfile, "rows">[]; parts: EmbeddedPart[] };
type Row = { node: number; set: number; count: number; value: number };
type Query = { range: Span | null; where: string[] };
type FileFormat = "pprof" | "folded" | "svg";

interface Source {
  overview(signal: AbortSignal): Promise<Overview>;
  timeline(query: Query, by: string, signal: AbortSignal): Promise<Timeline>;
  graph(query: Query, signal: AbortSignal): Promise<Graph>;
  history(query: Query, key: string, signal: AbortSignal): Promise<Chart | null>;
  labels(query: Query, key: string, signal: AbortSignal): Promise<[string, number][]>;
  download(query: Query, format: FileFormat): Promise<Blob>;
}

/** All of it is in the URL. */
interface State {
  /** How far the timeline reaches back from the newest window, unless `view` fixes it. */
  last: string;
  view: Span | null;
  selection: Span | null;
  base: Span | null;
  /** The sources that are compared. */
  before: string;
  after: string;
  scale: string;
  where: string[];
  by: string;
  search: string;
  inverted: boolean;
  zoom: string;
  /** A symbol's key. */
  chosen: string;
  sort: string;
}

type Sym = { kind: string; binary: string; name: string; file: string; identity: string; key: string; hash: number };

/** One graph's values, by node and by symbol. */
interface Side {
  own: Float64Array;
  hidden: Float64Array;
  total: Float64Array;
  functionOwn: Float64Array;
  functionTotal: Float64Array;
}

/** Node 0 is the root, and a parent comes before its children. */
interface Shape {
  symbols: Sym[];
  parent: number[];
  symbol: number[];
  line: number[];
  /** 0 for none. */
  firstChild: Int32Array;
  nextSibling: Int32Array;
}

interface Tree extends Shape {
  graph: Graph;
  baseGraph: Graph | null;
  /** What the base's values were multiplied by. */
  factor: number;
  now: Side;
  /** All zero unless two graphs are compared. */
  before: Side;
  width: Float64Array;
}

/** A box of the flame graph. Its children are made when they are first needed. */
interface Box {
  symbol: Sym;
  line: number;
  parent: Box | null;
  depth: number;
  width: number;
  total: number;
  own: number;
  hidden: number;
  totalBefore: number;
  ownBefore: number;
  expand(): Box[];
  children?: Box[];
}

type Slot = { box: Box; x: number; width: number };
type Matches = { symbols: Set<Sym>; now: number; before: number };
type Pen = CanvasRenderingContext2D;
type Lane = { top: number; height: number };
type Child = Node | string | null | undefined | false;
