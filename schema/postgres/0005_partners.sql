-- SQLite's migration of this number describes the tables.
CREATE TABLE connector_record (
    scope      text NOT NULL,
    record_key text NOT NULL,
    expires_at bigint NOT NULL,
    content    bytea NOT NULL,
    PRIMARY KEY (scope, record_key)
);
CREATE INDEX connector_record_expiry ON connector_record (expires_at);

CREATE TABLE evidence (
    message_id  bigint NOT NULL,
    name        text NOT NULL,
    recorded_at bigint NOT NULL,
    content     bytea NOT NULL,
    PRIMARY KEY (message_id, name)
);
