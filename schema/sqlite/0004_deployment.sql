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
