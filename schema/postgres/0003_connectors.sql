-- SQLite's schema explains these tables and columns.
ALTER TABLE queue ADD COLUMN max_backoff_ms bigint;

ALTER TABLE receipt ADD COLUMN payload_hash bigint;

ALTER TABLE node ADD COLUMN process text, ADD COLUMN connectors text;

CREATE TABLE source_lease (
    node_id bigint,
    fence   bigint NOT NULL,
    seen_at bigint NOT NULL,
    name    text COLLATE "C" PRIMARY KEY,
    cursor  text
);

CREATE TABLE paused_connector (
    value_chain_id bigint NOT NULL,
    name           text COLLATE "C" NOT NULL,
    PRIMARY KEY (value_chain_id, name)
);

-- Logical replication refuses to delete from a table that has no way to identify a row.
CREATE TABLE write_probe (filler bytea NOT NULL);
ALTER TABLE write_probe REPLICA IDENTITY FULL;

ALTER TABLE submission ADD COLUMN filtered_by bigint;
ALTER TABLE audit_entry ADD COLUMN filtered_by bigint;
CREATE INDEX audit_entry_undelivered ON audit_entry (event) WHERE event IN ('filtered', 'routed', 'skipped', 'cancelled');
