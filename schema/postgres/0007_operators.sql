-- Who did it: a token, a user, or what an application says. Null for the engine's own work, and for SQL.
ALTER TABLE audit_entry ADD COLUMN actor text;
ALTER TABLE submission ADD COLUMN actor text; -- of a replay
ALTER TABLE resource_revision ADD COLUMN actor text;
-- Triggers write `rule_history`, whose last columns must stay those of a rule.
CREATE TABLE rule_actor (
    revision bigint PRIMARY KEY,
    actor    text NOT NULL
);

-- The first of the messages that a correction put in its place.
ALTER TABLE message ADD COLUMN corrected_as bigint;
