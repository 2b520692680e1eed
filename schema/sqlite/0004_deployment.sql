-- The last revisions of each resource file. The newest is in force, unless it is a removal.
-- The content comes last, so that the other columns are read without passing over it.
CREATE TABLE resource_revision (
    value_chain_id INTEGER NOT NULL,
    name           TEXT NOT NULL, -- a path: a folder is the files whose names start with its name and a slash
    revision       INTEGER NOT NULL, -- counts the changes of the value chain; files that changed together share it
    changed_at     INTEGER NOT NULL,
    size           INTEGER NOT NULL,
    sha256         TEXT, -- null for a removal, as is the content
    content        BLOB,
    PRIMARY KEY (value_chain_id, name, revision)
) STRICT;

-- Whether each message that leaves the rule is matched again, against the rules that come later.
ALTER TABLE message_transform ADD COLUMN rematch INTEGER NOT NULL DEFAULT 0
    CONSTRAINT "rematch must be 0 or 1" CHECK (rematch IN (0, 1));
ALTER TABLE rule_history ADD COLUMN rematch INTEGER NOT NULL DEFAULT 0;

-- The two triggers that write the history name its columns.
DROP TRIGGER rule_head_removed;
CREATE TRIGGER rule_head_removed AFTER DELETE ON rule_head BEGIN
    INSERT INTO rule_history (
        rule_id, action, value_chain_id, inbound_queue_value_chain_id, inbound_queue_enterprise_name,
        inbound_queue_name, inbound_interface, inbound_interface_version, outbound_queue_value_chain_id,
        outbound_queue_enterprise_name, outbound_queue_name, outbound_interface, outbound_interface_version,
        transform_class, transform_on, precedence, config, enabled, ports, description, timeout_ms, rematch
    ) SELECT
        rule_id, 'removed', value_chain_id, inbound_queue_value_chain_id, inbound_queue_enterprise_name,
        inbound_queue_name, inbound_interface, inbound_interface_version, outbound_queue_value_chain_id,
        outbound_queue_enterprise_name, outbound_queue_name, outbound_interface, outbound_interface_version,
        transform_class, transform_on, precedence, config, enabled, ports, description, timeout_ms, rematch
    FROM rule_history WHERE revision = OLD.revision;
END;

DROP TRIGGER rule_written_record;
CREATE TRIGGER rule_written_record INSTEAD OF INSERT ON rule_written BEGIN
    DELETE FROM rule_head WHERE rule_key = NEW.rule_key AND rule_id <> NEW.rule_id;
    INSERT INTO rule_history (
        rule_id, action, value_chain_id, inbound_queue_value_chain_id, inbound_queue_enterprise_name,
        inbound_queue_name, inbound_interface, inbound_interface_version, outbound_queue_value_chain_id,
        outbound_queue_enterprise_name, outbound_queue_name, outbound_interface, outbound_interface_version,
        transform_class, transform_on, precedence, config, enabled, ports, description, timeout_ms, rematch
    ) SELECT
        id, iif(EXISTS (SELECT 1 FROM rule_head WHERE rule_id = NEW.rule_id), 'changed', 'added'),
        value_chain_id, inbound_queue_value_chain_id, inbound_queue_enterprise_name,
        inbound_queue_name, inbound_interface, inbound_interface_version, outbound_queue_value_chain_id,
        outbound_queue_enterprise_name, outbound_queue_name, outbound_interface, outbound_interface_version,
        transform_class, transform_on, precedence, config, enabled, ports, description, timeout_ms, rematch
    FROM message_transform WHERE id = NEW.rule_id;
    UPDATE rule_head SET revision = (SELECT max(revision) FROM rule_history), rule_key = NEW.rule_key
    WHERE rule_id = NEW.rule_id;
    INSERT INTO rule_head SELECT NEW.rule_id, (SELECT max(revision) FROM rule_history), NEW.rule_key
    WHERE NOT EXISTS (SELECT 1 FROM rule_head WHERE rule_id = NEW.rule_id);
END;

-- The deployment that owns each rule, resource file, type and queue's settings.
CREATE TABLE deployed_item (
    value_chain_id INTEGER NOT NULL, -- 0 for a rule, whose name is its id
    kind           TEXT NOT NULL,
    name           TEXT NOT NULL,
    deployment     TEXT NOT NULL,
    PRIMARY KEY (value_chain_id, kind, name)
) STRICT;

-- The last deployments of each name, with what each changed, so that it can be undone.
CREATE TABLE deployment (
    id          INTEGER PRIMARY KEY,
    name        TEXT NOT NULL,
    note        TEXT,
    deployed_at INTEGER NOT NULL,
    undone_at   INTEGER,
    edits       TEXT NOT NULL -- JSON
) STRICT;
