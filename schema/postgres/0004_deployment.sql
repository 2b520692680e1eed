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
