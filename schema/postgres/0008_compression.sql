-- These may now be compressed; the engine's `store/compression.rs` has the format. Under the old name, a node of an
-- earlier release that is still running would deliver the compressed bytes. Now it gets an error instead.
ALTER TABLE submission RENAME COLUMN payload TO stored_payload;
ALTER TABLE body RENAME COLUMN payload TO stored_payload;
