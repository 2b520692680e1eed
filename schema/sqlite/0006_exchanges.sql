ALTER TABLE queue ADD COLUMN depends_on TEXT; -- a JSON array of names; null for none
ALTER TABLE queue ADD COLUMN has_dependants INTEGER NOT NULL DEFAULT 0;
ALTER TABLE queue ADD COLUMN batch_size INTEGER;
ALTER TABLE queue ADD COLUMN batch_wait_ms INTEGER;
ALTER TABLE queue ADD COLUMN batch_at TEXT;
ALTER TABLE queue ADD COLUMN batch_zone TEXT;
ALTER TABLE queue ADD COLUMN batch_by TEXT; -- a JSON array of fields; null for none
ALTER TABLE queue ADD COLUMN flushed_id INTEGER NOT NULL DEFAULT 0; -- the batches of messages up to this one are due
ALTER TABLE queue ADD COLUMN alerts TEXT;
ALTER TABLE queue ADD COLUMN alert_after_ms INTEGER NOT NULL DEFAULT 300000;
ALTER TABLE queue ADD COLUMN expect_every_ms INTEGER;

ALTER TABLE message ADD COLUMN has_references INTEGER NOT NULL DEFAULT 0;
-- Newer messages of the queues that depend on its own wait for it.
ALTER TABLE message ADD COLUMN is_awaited INTEGER NOT NULL DEFAULT 0;
CREATE INDEX message_awaited ON message (queue_id, id) WHERE is_awaited = 1 AND state <> 'done';
-- The batch that it is in or, once it is done, that it left in.
ALTER TABLE message ADD COLUMN batch_id INTEGER;
CREATE INDEX message_batch ON message (batch_id, id) WHERE batch_id IS NOT NULL;

-- A batch that has not left yet. Its id is of the series of messages.
CREATE TABLE batch (
    id        INTEGER PRIMARY KEY,
    queue_id  INTEGER NOT NULL,
    group_key TEXT, -- what its members share; null once no more may join
    revision  INTEGER NOT NULL DEFAULT 0, -- counts the times that it lost members
    members   INTEGER NOT NULL,
    bytes     INTEGER NOT NULL,
    due_at    INTEGER, -- null once its members are fixed
    leader_id INTEGER -- from then on its first member, whose lease and attempts are those of the batch
) STRICT;
CREATE INDEX batch_due ON batch (queue_id, due_at, id);
CREATE INDEX batch_group ON batch (queue_id, group_key) WHERE group_key IS NOT NULL;

-- The later member of a batch that a port message came from.
ALTER TABLE staged ADD COLUMN member_id INTEGER;

-- A lease's references, marks and expectations. Its acknowledgement writes them, and any other end discards them.
CREATE TABLE staged_effects (
    message_id INTEGER PRIMARY KEY,
    effects    TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE reference (
    item_id INTEGER NOT NULL, -- a message, or a submission in the journal
    name    TEXT NOT NULL,
    value   TEXT NOT NULL,
    PRIMARY KEY (item_id, name, value)
) STRICT, WITHOUT ROWID;
CREATE INDEX reference_value ON reference (lower(value));

-- A search goes through the journal by id, without reading the submissions between.
CREATE INDEX submission_journal_id ON submission (id) WHERE outcome <> 'queued';

CREATE TABLE mark (
    mark_key      TEXT PRIMARY KEY, -- a hash of the value chain and the class's key
    expires_at    INTEGER NOT NULL,
    submission_id INTEGER NOT NULL,
    message_id    INTEGER, -- if a Dequeue rule made it
    -- Until the acknowledgement it is only reserved, for as long as this lease lasts.
    lease_id      INTEGER,
    lease_nonce   INTEGER
) STRICT, WITHOUT ROWID;
CREATE INDEX mark_expiry ON mark (expires_at);
CREATE INDEX mark_submission ON mark (submission_id);

-- Expectations and, with no message, the answers that may yet meet one.
CREATE TABLE expectation (
    id          INTEGER PRIMARY KEY,
    queue_id    INTEGER NOT NULL,
    lookup_key  TEXT NOT NULL, -- value chain, name and the key's parts, each followed by U+001F
    state       TEXT NOT NULL, -- open, overdue, accepted, rejected or closed; for an answer, unmatched or matched
    message_id  INTEGER,
    opened_at   INTEGER NOT NULL,
    due_at      INTEGER NOT NULL,
    answer_id   INTEGER, -- the message or submission that answered
    answered_at INTEGER,
    is_accepted INTEGER,
    reason      TEXT,
    alert       TEXT, -- the envelope of its alerts; null once no more can follow
    alert_at    INTEGER, -- when the next is due
    expires_at  INTEGER -- null while it is open and not overdue
) STRICT;
CREATE INDEX expectation_key ON expectation (lookup_key);
CREATE INDEX expectation_state ON expectation (state, id);
CREATE INDEX expectation_message ON expectation (message_id) WHERE message_id IS NOT NULL;
CREATE INDEX expectation_answer ON expectation (answer_id) WHERE answer_id IS NOT NULL;
CREATE INDEX expectation_alert ON expectation (alert_at) WHERE alert_at IS NOT NULL;
CREATE INDEX expectation_expiry ON expectation (expires_at) WHERE expires_at IS NOT NULL;

-- What the nodes have noticed of a queue, so that only one of them raises each alert.
CREATE TABLE alert_state (
    queue_id INTEGER NOT NULL,
    subject  TEXT NOT NULL,
    since    INTEGER NOT NULL,
    events   INTEGER NOT NULL, -- of a flood, how many; of a condition, 1 once its alert is raised
    PRIMARY KEY (queue_id, subject)
) STRICT, WITHOUT ROWID;
