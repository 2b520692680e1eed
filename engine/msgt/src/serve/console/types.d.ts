// What the API answers, as far as the console reads it. /openapi.json has the whole.

type Child = Node | string | number | null | undefined | false | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: Event) => unknown)>;
type Arguments = Record<string, string | number | boolean | null | undefined>;
type Tone = "plain" | "good" | "warn" | "bad" | "accent";
type Stage = "Enqueue" | "Dequeue";
type State = "ready" | "leased" | "waiting" | "held" | "done" | "failed";

/** What a page is drawn from. The signal fires when it is left. */
type Visit = { id: string; query: URLSearchParams; signal: AbortSignal };

type Session = { version: string; token: { name: string; role: string } | null; value_chains: number[] };
type Queue = Record<State, number> & { queue: string; paused: boolean; oldest_ready_ms: number | null };
type Slot = { start: number; enqueued: number; done: number; failed: number };
type Throughput = { first: number; last: number; slot_seconds: number; queues: { queue: string; slots: Slot[] }[] };

type Rule = Record<string, string | number | boolean | null> & {
  id: number;
  revision: number;
  transform_class: string;
  transform_on: Stage;
  precedence: number | null;
  config: string | null;
  description: string | null;
  enabled: boolean;
  rematch: boolean;
};
type Revision = Rule & { action: "added" | "changed" | "removed"; at: string };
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
  keys: Record<string, string>;
  metadata: Record<string, string>;
  statuses: { severity: string; code: string; text: string }[];
};
type Payload = { payload?: string; payload_base64?: string };
type Output = Envelope & Payload & { id: string; port?: string };
type ChainLink = { rule: number; revision: number; class: string };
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
  created_at: string;
  due_at: string | null;
};
type AuditEntry = {
  at: string;
  attempt: number;
  event: string;
  chain: ChainLink[];
  error: string | null;
  log: LogLine[];
  delivered: Output[];
};
type MessageDetails = Message & Payload & Received & { trail: AuditEntry[] };
type Submission = Envelope & {
  id: number;
  received_at: string;
  outcome: string;
  filtered_by: number | null;
  error: string | null;
  replay_of: number | null;
  replayed_as: number | null;
};
type SubmissionDetails = Submission & Received & { messages: number[] };

type Change = { place: string; before: string | null; after: string | null };
type Stop = { stage: Stage; fate: string; error: string; rule: number | null };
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
