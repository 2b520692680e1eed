-- The longest wait between attempts. Where it is null, the wait stops growing at 256 times the first.
ALTER TABLE queue ADD COLUMN max_backoff_ms INTEGER;

-- The start of the payload's SHA-256, which tells a true repeat from another payload under the same id.
ALTER TABLE receipt ADD COLUMN payload_hash INTEGER;

-- What lets another process on the same machine see that this one has ended.
ALTER TABLE node ADD COLUMN process TEXT;
-- JSON: the state of each of its sources and destinations.
ALTER TABLE node ADD COLUMN connectors TEXT;

-- A source that runs on one node at a time. The lease lasts while its node is alive.
CREATE TABLE source_lease (
    name    TEXT PRIMARY KEY, -- of the thing that is read, such as a folder
    node_id INTEGER, -- null once it is released
    fence   INTEGER NOT NULL, -- a write on the source's behalf must show it
    seen_at INTEGER NOT NULL,
    cursor  TEXT
) STRICT, WITHOUT ROWID;

CREATE TABLE paused_connector (
    value_chain_id INTEGER NOT NULL,
    name           TEXT NOT NULL,
    PRIMARY KEY (value_chain_id, name)
) STRICT, WITHOUT ROWID;

-- After a write has failed, a row is written here and deleted again, to learn whether there is room.
CREATE TABLE write_probe (filler BLOB NOT NULL) STRICT;

-- The rule that filtered it. It is null for what format 1 stored.
ALTER TABLE submission ADD COLUMN filtered_by INTEGER;
ALTER TABLE audit_entry ADD COLUMN filtered_by INTEGER;
-- Counts the done messages that were not delivered, without reading the others.
CREATE INDEX audit_entry_undelivered ON audit_entry (event) WHERE event IN ('filtered', 'routed', 'skipped', 'cancelled');
