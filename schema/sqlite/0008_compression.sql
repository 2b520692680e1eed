-- These may now be compressed; the engine's `store/compression.rs` has the format. Under the old name, a process of an
-- earlier release that is still running would deliver the compressed bytes. Now it gets an error instead.
-- The setting keeps a broken view or trigger of the user's own from stopping the change.
PRAGMA writable_schema = ON;
ALTER TABLE submission RENAME COLUMN payload TO stored_payload;
ALTER TABLE body RENAME COLUMN payload TO stored_payload;
PRAGMA writable_schema = OFF;
