-- Hashes of what agents wrote, eight bytes each, and what is known of them. They replace `saved` and `saved_keys`.
-- `seq` is the entry that they came with, and `expires` when pruning may drop them.
CREATE TABLE saved_sets (
  tenant TEXT NOT NULL,
  seq INTEGER NOT NULL,
  expires INTEGER,
  about TEXT NOT NULL,
  keys BLOB NOT NULL
);
CREATE INDEX saved_sets_by_tenant ON saved_sets (tenant, seq);

-- Large content is written here in pieces before its entry, which then has no `content` and names them in `chunks`.
CREATE TABLE chunks (id TEXT NOT NULL, number INTEGER NOT NULL, time INTEGER NOT NULL, piece TEXT NOT NULL);
CREATE UNIQUE INDEX chunks_by_id ON chunks (id, number);
ALTER TABLE log ADD COLUMN chunks TEXT;
CREATE INDEX log_by_chunks ON log (chunks) WHERE chunks IS NOT NULL;

-- The permits whose spends are given back if they expire unredeemed. `expires` is in seconds.
CREATE TABLE permits (seq INTEGER PRIMARY KEY, jti TEXT NOT NULL, expires INTEGER NOT NULL);

-- Lasting approvals. `key` is a hash of the holder, the rule and the value, and `entry` the decision that asked.
CREATE TABLE lasting (
  id TEXT PRIMARY KEY,
  key TEXT NOT NULL,
  tenant TEXT NOT NULL,
  entry INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  about TEXT NOT NULL
);
CREATE INDEX lasting_by_key ON lasting (key, expires);
CREATE INDEX lasting_by_entry ON lasting (entry);

-- The search index and the overview's counts, for one stretch of the record each. All of it is derived from the log,
-- and a server builds again whatever is missing.
CREATE TABLE search_segments (first_seq INTEGER PRIMARY KEY, last_seq INTEGER NOT NULL);

-- The entries that hold each term, spread over shards so that a search reads little.
CREATE TABLE search_terms (
  shard INTEGER NOT NULL,
  segment INTEGER NOT NULL,
  postings BLOB NOT NULL,
  PRIMARY KEY (shard, segment)
);

-- An empty `tenant` stands for all. `last_hour` is the start of the latest hour that is counted.
CREATE TABLE search_tallies (
  tenant TEXT NOT NULL,
  segment INTEGER NOT NULL,
  last_hour INTEGER NOT NULL,
  tallies TEXT NOT NULL,
  PRIMARY KEY (tenant, segment)
);

-- With its public key, as a JWK, a `seed` is encrypted under the key file.
ALTER TABLE keys ADD COLUMN public TEXT;

-- Each order that restored the store. No permit or token file from before the last is accepted.
CREATE TABLE restores (seq INTEGER PRIMARY KEY, time INTEGER NOT NULL);

-- The public halves of approvers' passkeys, as JSON.
CREATE TABLE passkeys (
  tenant TEXT NOT NULL,
  login TEXT NOT NULL,
  id TEXT NOT NULL,
  created INTEGER NOT NULL,
  passkey TEXT NOT NULL,
  PRIMARY KEY (tenant, login, id)
);

-- The requests whose end the webhook has yet to announce, when it may next try, and how often it has.
CREATE TABLE endings (seq INTEGER PRIMARY KEY, due INTEGER NOT NULL, tries INTEGER NOT NULL);
-- The last request that has been given a row there.
ALTER TABLE webhook ADD COLUMN watched INTEGER;
