-- The record. `content` can be pruned: the chain covers its hash.
CREATE TABLE log (
  seq INTEGER PRIMARY KEY,
  time INTEGER NOT NULL,
  kind TEXT NOT NULL,
  tenant TEXT NOT NULL,
  conversation TEXT,
  body TEXT NOT NULL,
  content TEXT,
  content_hash TEXT NOT NULL,
  hash TEXT NOT NULL
);
CREATE INDEX log_by_conversation ON log (conversation, seq) WHERE conversation IS NOT NULL;

-- One row: the record's last entry, and a counter that tells servers to read keys, tokens and freezes again.
CREATE TABLE head (seq INTEGER NOT NULL, hash TEXT NOT NULL, epoch INTEGER NOT NULL);
INSERT INTO head (seq, hash, epoch) VALUES (0, '', 0);

CREATE TABLE checkpoints (seq INTEGER PRIMARY KEY, token TEXT NOT NULL);

-- The last key signs. A retired one verifies the record, and no permit.
CREATE TABLE keys (number INTEGER PRIMARY KEY, seed TEXT NOT NULL, retired INTEGER);

-- An empty `tenant` stands for all.
CREATE TABLE freezes (
  target TEXT NOT NULL,
  name TEXT NOT NULL,
  tenant TEXT NOT NULL,
  PRIMARY KEY (target, name, tenant)
) WITHOUT ROWID;

-- A revoked token stays, with `expires` 0, so that its file cannot add it again.
CREATE TABLE tokens (hash TEXT PRIMARY KEY, identity TEXT NOT NULL, expires INTEGER) WITHOUT ROWID;

CREATE TABLE conversations (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, opening TEXT NOT NULL) WITHOUT ROWID;

-- The digest that each call_id stands for, its latest decision, and the one that permitted it.
CREATE TABLE calls (
  tenant TEXT NOT NULL,
  holder TEXT NOT NULL,
  call_id TEXT NOT NULL,
  digest TEXT NOT NULL,
  decision INTEGER NOT NULL,
  permit INTEGER,
  PRIMARY KEY (tenant, holder, call_id)
) WITHOUT ROWID;

CREATE TABLE redemptions (jti TEXT PRIMARY KEY, expires INTEGER NOT NULL) WITHOUT ROWID;

-- Running sums, so that a window is the difference of two rows.
CREATE TABLE spends (
  series TEXT NOT NULL,
  time INTEGER NOT NULL,
  sum TEXT NOT NULL,
  PRIMARY KEY (series, time)
) WITHOUT ROWID;

CREATE TABLE approvals (
  seq INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  tenant TEXT NOT NULL,
  principal TEXT NOT NULL,
  conversation TEXT NOT NULL,
  digest TEXT NOT NULL,
  status TEXT NOT NULL,
  created INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  -- When the webhook is next tried, null once it is delivered, and how often it has been.
  notify INTEGER DEFAULT 0,
  tries INTEGER NOT NULL DEFAULT 0,
  terms TEXT NOT NULL,
  shown TEXT,
  settlement TEXT
);
CREATE INDEX approvals_by_digest ON approvals (digest, conversation, seq);
CREATE INDEX approvals_pending ON approvals (tenant, principal, expires) WHERE status = 'pending';
CREATE INDEX approvals_waiting ON approvals (expires, tenant, notify) WHERE status = 'pending';
CREATE INDEX approvals_by_tenant ON approvals (tenant, seq);
-- A quiet tenant's history. A gate with only the default tenant pays nothing for it.
CREATE INDEX log_by_tenant ON log (tenant, seq) WHERE tenant <> 'default';

-- `login` is the name in lower case, and `password` an Argon2 hash.
CREATE TABLE approvers (
  tenant TEXT NOT NULL,
  login TEXT NOT NULL,
  name TEXT NOT NULL,
  roles TEXT NOT NULL,
  password TEXT NOT NULL,
  PRIMARY KEY (tenant, login)
) WITHOUT ROWID;

-- A session stands for an approver, or for the token with that hash.
CREATE TABLE sessions (hash TEXT PRIMARY KEY, tenant TEXT, login TEXT, token TEXT, expires INTEGER NOT NULL) WITHOUT ROWID;

-- Recent tries at each name's password.
CREATE TABLE attempts (
  tenant TEXT NOT NULL,
  login TEXT NOT NULL,
  tries INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  PRIMARY KEY (tenant, login)
) WITHOUT ROWID;

-- At most one row: what every server signs webhooks with.
CREATE TABLE webhook (secret TEXT NOT NULL);

-- Hashes of what agents wrote, with what each part was worth then.
CREATE TABLE saved (
  tenant TEXT NOT NULL,
  key INTEGER NOT NULL,
  worth TEXT NOT NULL,
  author TEXT NOT NULL,
  entry INTEGER NOT NULL,
  expires INTEGER,
  PRIMARY KEY (tenant, key, worth)
) WITHOUT ROWID;

-- Where each policy's text is in the record.
CREATE TABLE policies (hash TEXT PRIMARY KEY, entry INTEGER NOT NULL) WITHOUT ROWID;
