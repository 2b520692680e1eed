-- What a connector must remember for a while, such as the remote files that it has taken and left in place.
CREATE TABLE connector_record (
    scope      TEXT NOT NULL, -- a hash of the value chain and of what the connector reads or writes
    record_key TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    content    BLOB NOT NULL,
    PRIMARY KEY (scope, record_key)
) STRICT;
CREATE INDEX connector_record_expiry ON connector_record (expires_at);

-- What a receiver answered for a message, such as an AS2 MDN.
CREATE TABLE evidence (
    message_id  INTEGER NOT NULL,
    name        TEXT NOT NULL,
    recorded_at INTEGER NOT NULL,
    content     BLOB NOT NULL,
    PRIMARY KEY (message_id, name)
) STRICT;
