-- Who did it: a token, a user, or what an application says. Null for the engine's own work, and for SQL.
ALTER TABLE audit_entry ADD COLUMN actor TEXT;
ALTER TABLE submission ADD COLUMN actor TEXT; -- of a replay
ALTER TABLE resource_revision ADD COLUMN actor TEXT;
-- Triggers write `rule_history`, whose last columns must stay those of a rule.
CREATE TABLE rule_actor (
    revision INTEGER PRIMARY KEY,
    actor    TEXT NOT NULL
) STRICT;

-- The first of the messages that a correction put in its place.
ALTER TABLE message ADD COLUMN corrected_as INTEGER;
