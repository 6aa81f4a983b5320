-- The keys of each write to `saved`, in hex, so that a server learns of the others' without reading that table again.
-- `entry` is the place in the record that was next at the time.
CREATE TABLE saved_keys (entry INTEGER NOT NULL, keys TEXT NOT NULL);
CREATE INDEX saved_keys_by_entry ON saved_keys (entry);
