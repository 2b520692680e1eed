// What the API answers, as far as the console reads it. /openapi.json has the whole.

type Child = Node | string | number | null | undefined | false | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>;
type Arguments = Record<string, string | number | boolean | null | undefined | (string | number)[]>;
type Bytes = Uint8Array<ArrayBuffer>;
type Tone = "plain" | "good" | "warn" | "bad" | "accent";
type Stage = "Enqueue" | "Dequeue";
type State = "ready" | "leased" | "waiting" | "held" | "done" | "failed";

/** What a page is drawn from. */
type Visit = {
  path: string;
  id: string;
  query: URLSearchParams;
  /** It fires when the page is left. */
  signal: AbortSignal;
  /** What the page finds again when the user comes back to it. */
  memory: { shown?: number; lint?: { shown?: number }; found?: (Search & { text?: string })[] };
  /** Changes the address, and leaves the page as it is. */
  setQuery: (given: Arguments) => void;
  /** Goes on once the work is saved, by default to this page afresh, unless the user has left meanwhile. */
  finish: (hash?: string) => unknown;
};
/** The line or segment of an error. */
type Spot = { unit: string; number: number };

type Problem = { code: string; detail: string; rule?: number };
type Session = {
  version: string;
  token: { name: string; role: string; value_chain: number } | null;
  value_chains: number[];
};
type Connector = {
  name: string;
  kind: string;
  direction: "source" | "destination";
  queue: string;
  forwards_to: string | null;
  state: string;
  since: string;
  error: string | null;
  host: string;
  pid: number;
};
type Port = { rule: number; class: string; port: string; queue: string };
type Cause = { kind: "failed" | "held" | "refused"; queue: string; error: string; at: string; ids: number[] };
type Attention = { refused: { queue: string; count: number }[]; causes: Cause[]; complete: boolean };
type Resource = {
  name: string;
  revision: number;
  at: string;
  size: number;
  sha256: string | null;
  actor: string | null;
};
type Queue = Record<State, number> & { queue: string; paused: boolean; oldest_ready_ms: number | null };
type Slot = { start: number; enqueued: number; done: number; failed: number };
type Throughput = { first: number; last: number; slot_seconds: number; queues: { queue: string; slots: Slot[] }[] };

type Rule = Record<string, string | number | boolean | null> & {
  id: number;
  revision: number;
  transform_class: string;
  transform_on: Stage;
  precedence: number | string | null;
  config: string | null;
  description: string | null;
  enabled: boolean;
  rematch: boolean;
};
type Revision = Rule & { action: "added" | "changed" | "removed"; at: string; actor: string | null };
type RevisionInContext = { previous: Revision | null; latest: Revision } & Revision;
type Imported = {
  changes: { action: string; before: Rule | null; after: Rule | null }[];
  unchanged: number;
  warnings?: string[];
};
type Finding = { rule: number; class: string; severity: string; kind: string; other: number | null; text: string };
type TransformClass = {
  name: string;
  description: { summary: string; options: { name: string; meaning: string }[]; examples: { config: string }[] };
};

type Envelope = {
  queue: string;
  sender: string | null;
  sender_id: string | null;
  type_name: string | null;
  order_key?: string;
  file_name?: string;
  line?: number;
  keys: Record<string, string>;
  metadata: Record<string, string>;
  references?: Record<string, string[]>;
  statuses: { severity: string; code: string; text: string }[];
};
type Payload = { payload?: string; payload_base64?: string };
type Output = Envelope & Payload & { id: string; port?: string };
type ChainLink = { rule: number; revision: number; class: string; resources?: Record<string, number> };
type SegmentNames = { segment: number; name: string; elements: [string, string][] };
type LogLine = { rule: number; level: string; text: string };
type Received = { original?: string; original_base64?: string; enqueue_chain: ChainLink[]; enqueue_log: LogLine[] };
type Message = Envelope & {
  id: number;
  state: State;
  outcome: string | null;
  filtered_by: number | null;
  attempts: number;
  error: string | null;
  submission: number;
  parent: number | null;
  port: string | null;
  batch: number | null;
  blocked_by: number | null;
  created_at: string;
  due_at: string | null;
};
type AuditEntry = {
  at: string;
  attempt: number;
  event: string;
  actor: string | null;
  chain: ChainLink[];
  error: string | null;
  log: LogLine[];
  delivered: Output[];
};
type MessageDetails = Message &
  Payload &
  Received & {
    trail: AuditEntry[];
    expectations: Expectation[];
    corrected_as: number | null;
    replayed_as: number | null;
    replayed_by: string | null;
  };
type Submission = Envelope & {
  id: number;
  received_at: string;
  outcome: string;
  filtered_by: number | null;
  error: string | null;
  replay_of: number | null;
  replayed_as: number | null;
};
type SubmissionDetails = Submission & Received & { messages: number[]; actor: string | null };
type Replayed = {
  submission: number;
  messages: { id: number; queue: string }[];
  cancelled: number[];
  delivered: number[];
  rejected: number;
  withheld_ports: string[];
};
type ReplayPlan = Omit<Replayed, "submission" | "messages"> & {
  queued: Record<string, number>;
  partly_purged: boolean;
  corrections: number;
  resent: boolean;
  error: string | null;
};
type Search = { messages: Message[]; journal: Submission[]; before: number | null; reached: string | null };
type TraceEntry = {
  at: string;
  event: string;
  queue: string;
  message: number | null;
  submission: number;
  text: string;
};
type Expectation = {
  id: number;
  queue: string;
  name: string;
  key: string[];
  state: string;
  message: number | null;
  due_at: string | null;
  answer: number | null;
  reason: string | null;
};
type Batch = { id: number; queue: string; members: number; open: boolean; due_at: string | null };

type Change = { place: string; before: string | null; after: string | null };
type Stop = { stage: Stage; queue: string; fate: string; error: string; rule: number | null };
type RuleHead = { rule: number; class: string; enabled: boolean };
type Step = RuleHead & {
  microseconds: number | null;
  received: number | null;
  onward: number | null;
  to_ports: number | null;
  outputs: (Output & { changes: Change[] | null })[];
  log: LogLine[];
  stop: Stop | null;
};
type Miss = RuleHead & {
  details: { field: string; wanted: string; found: string | null; slip: string | null }[];
  near: boolean;
  already_ran: boolean;
  would_match_after: number | null;
};
type Stream = {
  stage: Stage;
  reached: boolean;
  input: Output;
  steps: Step[];
  misses: Miss[];
  more_misses: number;
  stop: Stop | null;
};
type Explanation = {
  streams: Stream[];
  untraced: number;
  duplicate: boolean;
  prediction: { deliveries: Output[]; stops: Stop[]; filtered: number };
};
type Effect = "changed" | "newly_failed" | "newly_filtered" | "mended";
type Affected = { submission: Submission; effect: Effect; partners: string[] };
type Preview = Record<Effect | "examined" | "unchanged" | "stopped", number> & {
  first_stop: Stop | null;
  partners: (Partial<Record<Effect | "unchanged", number>> & { partner: string | null })[];
  affected: Affected[];
  differences: (Affected & { changes: Change[] })[];
};
