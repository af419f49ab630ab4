// What the server sends (store/query), what a file embeds (formats/html), and what the modules share.

/** Milliseconds since the Unix epoch. */
type Span = [number, number];
type Measure = { name: string; unit: string };
type Trouble = { lost: number; late_ticks: number; stalled_ns: number; throttled_ns: number };
/** Only a file has `blamed`: the node in which a wait ends, and that of the function that waited. */
type Columns = { symbols: string[][]; parent: number[]; symbol: number[]; line: number[]; blamed: [number, number][] };
type Series = { key: string; value: string; total: number; rates: number[] };
type Mark = Trouble & { from_ms: number; to_ms: number; cgroup: string };
/** Line 0 stands for the samples whose line is not known. */
type SourceLine = { number: number; own: number; total: number; text: string | null };
type Listing = { file: string; found: string | null; notes: string[]; lines: SourceLine[] };
type Chart = { own: number; total: number; own_rates: number[]; total_rates: number[] };
type Newest = { sample_type: string | null; sample_types: Measure[]; window_ms: number };
/** Callers and callees are a symbol's key and a total. */
type Neighbours = { own: number; total: number; callers: [string, number][]; callees: [string, number][] };

interface Overview {
  sources: string[];
  host: string | null;
  can_grow: boolean;
  extent: Span | null;
  newest: Newest;
  /** Those of the server's command line that leave samples out or change them. */
  flags: string[];
  now_ms?: number;
}

interface Coverage {
  measure: Measure;
  sample_types: Measure[];
  windows: number;
  /** The windows that do not have the sample type. */
  lacking: number;
  duration_ns: number;
}

interface Graph extends Coverage {
  from_ms: number;
  to_ms: number;
  damaged: number;
  warnings: string[];
  samples: number;
  notes: string[];
  trouble: Trouble;
  tree: Columns;
  /** Whether light nodes were left out. */
  is_thinned: boolean;
  has_waits: boolean;
  unlisted: number;
  /** What it is compared with, over the same tree. */
  base: Graph | null;
  own: number[];
  hidden?: number[];
  function_own?: number[];
  function_total?: number[];
}

interface Timeline extends Coverage {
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
  /** The default is the last. */
  sample_types: Measure[];
  count_column: number | null;
  has_mixed_rates: boolean;
  start_ms: number;
  duration_ns: number;
  period_ns: number | null;
  trouble: Trouble;
  /** For each stack and label set: the node, the set, and a value for each sample type. */
  rows: number[];
}

type Embedded = { profiles: EmbeddedProfile[]; tree: Columns; pairs: [string, string][]; sets: number[][] };
type EmbeddedLines = { files: string[]; functions: Record<string, number[]> };
type EmbeddedPart = { profile: number; tree: Columns; rows: number[] };
type EmbeddedFile = Pick<Embedded, "pairs" | "sets"> & { profiles: Omit<EmbeddedProfile, "rows">[]; parts: EmbeddedPart[]; lines: EmbeddedLines[] };
type Row = { node: number; set: number; count: number; value: number };
/** What a file that the page writes is to hold. With rows from `before`, it is a difference. */
type FileContent = { profile: EmbeddedProfile; measure: Measure; now: Row[]; before: Row[] | null };
type Query = { range: Span | null; where: string[]; sampleType: string };
type GraphQuery = { now: Query; before: Query | null; isBottomUp: boolean };
/** What is on screen: the graph, the path to the box that fills it, and what the values before are multiplied by. */
type GraphView = GraphQuery & { zoom: string; scale: string; factor: number };
type FileFormat = "pprof" | "folded" | "svg";

interface Source {
  overview(signal: AbortSignal): Promise<Overview>;
  timeline(query: Query, by: string, signal: AbortSignal): Promise<Timeline>;
  graph(query: GraphQuery, signal: AbortSignal): Promise<Graph>;
  history(query: Query, key: string, signal: AbortSignal): Promise<Chart | null>;
  lines(query: Query, key: string, signal: AbortSignal): Promise<Listing[]>;
  labels(query: Query, key: string, signal: AbortSignal): Promise<[string, number][]>;
  download(view: GraphView, format: FileFormat): Promise<Blob>;
  /** Only a source whose graphs can be thinned has these two. They answer for now and for before. */
  search?(query: GraphQuery, pattern: string, signal: AbortSignal): Promise<number[]>;
  neighbours?(query: GraphQuery, key: string, signal: AbortSignal): Promise<Neighbours[]>;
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
  /** The name of a sample type, or else the default. */
  type: string;
  where: string[];
  by: string;
  search: string;
  bottomUp: boolean;
  showsIdle: boolean;
  zoom: string;
  /** A symbol's key. */
  chosen: string;
  sort: string;
}

type Sym = { kind: string; binary: string; name: string; file: string; key: string; hash: number };

/** One graph's values, by node and by symbol. */
interface Side {
  own: Float64Array;
  /** The same, but with each wait at the function that waited. */
  blamed: Float64Array;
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

/** The figures that a thinned tree cannot give. Each pair is for now and before, and nothing in it is scaled yet. */
interface Exact {
  bottomUp: Tree | null;
  search: { text: string; totals: number[]; error: string } | null;
  chosen: { key: string; sides: Neighbours[] } | null;
}

type Neighbour = { symbol: Sym; now: number; before: number };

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
type Matches = { keys: Set<string>; now: number; before: number };
type Pen = CanvasRenderingContext2D;
type Lane = { top: number; height: number };
type Child = Node | string | null | undefined | false;
