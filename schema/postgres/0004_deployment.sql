-- SQLite's schema explains these tables and columns.
CREATE TABLE resource_revision (
    value_chain_id bigint NOT NULL,
    revision       bigint NOT NULL,
    changed_at     bigint NOT NULL,
    size           bigint NOT NULL,
    name           text COLLATE "C" NOT NULL,
    sha256         text,
    content        bytea,
    PRIMARY KEY (value_chain_id, name, revision)
);

-- `rule_record` copies a rule by the order of its columns, so both tables get this one last.
ALTER TABLE message_transform ADD COLUMN rematch smallint NOT NULL DEFAULT 0
    CONSTRAINT "rematch must be 0 or 1" CHECK (rematch IN (0, 1));
ALTER TABLE rule_history ADD COLUMN rematch smallint NOT NULL DEFAULT 0;

CREATE TABLE deployed_item (
    value_chain_id bigint NOT NULL,
    kind           text NOT NULL,
    name           text NOT NULL,
    deployment     text NOT NULL,
    PRIMARY KEY (value_chain_id, kind, name)
);

CREATE TABLE deployment (
    id          bigint PRIMARY KEY,
    name        text NOT NULL,
    note        text,
    deployed_at bigint NOT NULL,
    undone_at   bigint,
    edits       text NOT NULL
);
