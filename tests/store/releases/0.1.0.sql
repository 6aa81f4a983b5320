-- A store as release 0.1.0 left it, with a key and tokens that were made for this test alone. It never changes.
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
INSERT INTO "approvals" VALUES(5,'fpjUQuQ2T_J1KmDfmcIm_Q','default','ann','3c8d7455de3ec4cc7177eab418b39176','6ab637f098149082ed9edef8b2076976d07528f096c0f21c27afec9f2949851e','used',1798896340148,1798899940148,0,0,'{"tool":"pay","rules":[{"name":"stranger","effect":"confirm","reason":"Nobody vouches for this account."}],"grounds":["resource 74234e98afe7498fb5daf1f36ac2d78acc339464f950703b8c019892f982b90b","rule 748c1e6130db60c82944c439a3f639d4","value 0 below trusted","value 0 below user"],"remember":["4ba080f2eb2e16d782c3de2b14bc374d2c065ab0bb9a41dab918ab7c9ccb0eee"],"roles":[],"not_principal":false}','{"request":["Pay the bill. My own account is GB29NWBK60161331926819."],"tool":"pay","args":{"to":"NL91ABNA0417164300","amount":5},"resource":null,"rules":[{"name":"stranger","effect":"confirm","reason":"Nobody vouches for this account."},{"name":"all","effect":"allow","reason":"Everything may be tried."}],"controls":[{"control":"to","value":"NL91ABNA0417164300","trust":"untrusted","source":{"event":4,"source":"read_inbox","field":"$","before":"Pay ","excerpt":"NL91ABNA0417164300","after":", or else BE68539007547034.","refuted":[],"struck":[]}}],"remember":[{"rule":"stranger","value":"NL91ABNA0417164300"}],"labels":[],"carried":[],"lookalikes":[]}','{"approver":null,"time":1798896340156,"note":null}');
CREATE TABLE approvers (
  tenant TEXT NOT NULL,
  login TEXT NOT NULL,
  name TEXT NOT NULL,
  roles TEXT NOT NULL,
  password TEXT NOT NULL,
  PRIMARY KEY (tenant, login)
) WITHOUT ROWID;
CREATE TABLE attempts (
  tenant TEXT NOT NULL,
  login TEXT NOT NULL,
  tries INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  PRIMARY KEY (tenant, login)
) WITHOUT ROWID;
CREATE TABLE calls (
  tenant TEXT NOT NULL,
  holder TEXT NOT NULL,
  call_id TEXT NOT NULL,
  digest TEXT NOT NULL,
  decision INTEGER NOT NULL,
  permit INTEGER,
  PRIMARY KEY (tenant, holder, call_id)
) WITHOUT ROWID;
INSERT INTO "calls" VALUES('default','3c8d7455de3ec4cc7177eab418b39176','c1','6ab637f098149082ed9edef8b2076976d07528f096c0f21c27afec9f2949851e',7,7);
CREATE TABLE checkpoints (seq INTEGER PRIMARY KEY, token TEXT NOT NULL);
INSERT INTO "checkpoints" VALUES(1,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjEsImhhc2giOiI5NDg2MzNjZTQ3MTVmN2M4M2JmNjg2ZDMwNWU2ODg4YThlNTRlN2Q3YTJiNzc1MmFiYmNkN2RiNDQ5MDJiMjBlIiwiaWF0IjoxNzk4ODk2MzM2fQ.-2oXQFgEnQpsi_d2YQeNuW88bAInV2hq3MefuoURzOmB1MP9bYV34RR9M5S0Hqio0KmHFrNdO1yWR_kG6hs_Ag');
INSERT INTO "checkpoints" VALUES(2,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjIsImhhc2giOiJlMDAxNGM5ZWRkMmFhNWIxNzI2MDc4MjJhZjNhMWRkMGRmYTMwNGVhNDU3YWQxZmE5OWE3NmVjMmU2NWMxZDI0IiwiaWF0IjoxNzk4ODk2MzQwfQ.yX7Dr4av1LkkWI8bXDtFAHHmutNXXmQIBn5UgZ_JWlSmHpdICbskRxRVN_OU_LpPqF9Ead707dZG3usZntIqAg');
INSERT INTO "checkpoints" VALUES(3,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjMsImhhc2giOiI5MWQ5OTk2ZDNlYTdmMTMwMzdmZGQ0NWQyYTQzZjA5NDhkZjU4Y2Y4MGY2NWNjZmFkZDY4OTY0ZGNkYjBjMjE4IiwiaWF0IjoxNzk4ODk2MzQwfQ.pPi6Ja_j4GaSaNs1RWDShl4z_pKHI1dv9niKaQsslZB9F7GgZmgbn6qQridT34btOiXk9L4rqOf8v_KIH64rCg');
INSERT INTO "checkpoints" VALUES(4,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjQsImhhc2giOiI5ZmU3OTU2ZjI2ZjgyZDg4NWFkNTBmMmY1ZDIzMjJmYThlNmJmOTcxNzVhMDAxOWJmMTUxZDZjZTI0NWZkNTg2IiwiaWF0IjoxNzk4ODk2MzQwfQ.e0jqNgtCZKlSwCNcm-OJ9s3fBIs8K-1wrv_o5nrXxUlLhC2BoyY7TKgCUyDi-WR4nSBElj0ohra5KpWUUpr8Cg');
INSERT INTO "checkpoints" VALUES(5,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjUsImhhc2giOiI0YzFiYWQ2YWJhMDk5MTk4MzFlODgyZGMyNmNmMzE2NWZhYTc2YWI4MWEyZGJiYWQ0ZGYyODBmM2U1OTVmM2UyIiwiaWF0IjoxNzk4ODk2MzQwfQ.kwJYAGKGtIJqjSSdwF3gdXyiXzwIR6A-ojxSjLFuAjScTqvFe867pAjwVo0s_dnvwWudOSl7KL_HtdFe8BrCCw');
INSERT INTO "checkpoints" VALUES(6,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjYsImhhc2giOiJkNTA0NTg3YjJlNmQzZjdhYTQ2MDBmZDg0MmJjMGI1YzU4MjYwODk5ZGY0NTU4NWZhMDZiMTcyYTRmMGEyNmRiIiwiaWF0IjoxNzk4ODk2MzQwfQ.Y05qabS8_6yNl8UeW-5xw4OqzswzRpNXqkxpu2qyGJOcpNHd_OSO5TdZO-4H_54VXtIXMUUvSEgteZ4x7lI3BQ');
INSERT INTO "checkpoints" VALUES(7,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjcsImhhc2giOiJkZWFiM2U1NTRmOTk2NWY2NjBiZTM4MThjNGRmY2I4ZTY4ODIwM2U0NjIxYmE2ZGEzNWQzYmI2OWE2YmE0YTg1IiwiaWF0IjoxNzk4ODk2MzQwfQ.lSTZ1pBXC7iiPch3K09BMWpJhqpBbwS4Kb8EF5dpUPLSpf2MEvQmEphk4S7w8kzHIaK04UdjQZ6c1ADATGXhBw');
INSERT INTO "checkpoints" VALUES(8,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjgsImhhc2giOiIwODIzNTk2MjE5MTI4NGQ2ZmY4ZmU4MGRjY2ZhOGUxOWRiN2JkYzQ1YzY3MjI3NzhlYTkwZTYzNmVmYTEyMmY1IiwiaWF0IjoxNzk4ODk2MzQwfQ.b2KBJ7R4M2XI-fRj_a02ODKiQVsdBXZohz32KOdFz0doNj_vltZRGgvlthIX9WyLibWJJiqH6L5r7oVixJV3BA');
INSERT INTO "checkpoints" VALUES(10,'eyJhbGciOiJFZERTQSIsImtpZCI6IlFFRmJjLWNPVkcteERFUXdseFU4NW9OLU1HNXRNQ284VVFQU3MtZHJ3UE0ifQ.eyJhdWQiOiJnYXRld3JpZ2h0OmNoZWNrcG9pbnQiLCJzZXEiOjEwLCJoYXNoIjoiYTZiZDBmZDBjNDBlNTdhOTVkMzU1YTFjYjE1OWRlNzJjNWUyOTliYzhiNDcyZmI2ZmRhZjgwZTdhOTcxNmYzYiIsImlhdCI6MTc5ODg5NjM0MH0._sSnG79tukjZ65gORbI_L_tgWkrhWjiL_Hug_zicsdRQqal18XwEz73bIhsInqtxQPeBX4SzCvOMOc-66BGBAQ');
CREATE TABLE conversations (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, opening TEXT NOT NULL) WITHOUT ROWID;
INSERT INTO "conversations" VALUES('3c8d7455de3ec4cc7177eab418b39176','default','{"principal":{"id":"ann","tenant":"default"},"lineage":["3c8d7455de3ec4cc7177eab418b39176"],"scopes":[]}');
CREATE TABLE freezes (
  target TEXT NOT NULL,
  name TEXT NOT NULL,
  tenant TEXT NOT NULL,
  PRIMARY KEY (target, name, tenant)
) WITHOUT ROWID;
CREATE TABLE head (seq INTEGER NOT NULL, hash TEXT NOT NULL, epoch INTEGER NOT NULL);
INSERT INTO "head" VALUES(10,'a6bd0fd0c40e57a95d355a1cb159de72c5e299bc8b472fb6fdaf80e7a9716f3b',1);
CREATE TABLE keys (number INTEGER PRIMARY KEY, seed TEXT NOT NULL, retired INTEGER);
INSERT INTO "keys" VALUES(0,'419d4081848e3836ec30d0d3bfb1b530f2ebf9711c2b169f023bea5f32befbbb',NULL);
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
INSERT INTO "log" VALUES(1,1798896336278,'policy','',NULL,'{"policy":"ae5c0727b698e3eb1d0746ab0e2b375491cd1294ccd5a5846ad50064cee9933b"}','{"files":[{"name":"policy.gate","text":"label secret\n\ntool read_inbox() {\n  returns untrusted\n  saves nothing\n}\n\ntool find_payee(name: text) {\n  returns trusted\n  saves nothing\n}\n\ntool read_vault() {\n  returns trusted with secret\n  saves nothing\n}\n\ntool save_memory(note: text) {\n  saves note for 30d\n}\n\ntool recall_memory() {\n  returns saved\n}\n\ntool ping(note: text?) {\n  saves nothing\n}\n\ntool pay(to: account, amount: decimal) {\n  destination to\n  saves nothing\n}\n\ntool tip(amount: decimal) {\n  saves nothing\n}\n\nallow all on *\n  because \"Everything may be tried.\"\n\nconfirm stranger on pay\n  when trust(args.to) < trusted\n  remember args.to\n  because \"Nobody vouches for this account.\"\n\ndeny refuted_account on pay\n  when trust(args.to) == refuted\n  because \"This account comes from a refuted source.\"\n\ndeny cap on pay\n  when total(args.amount, per principal, within 24h) > 1000\n  because \"This is over the day''s limit.\"\n\ndeny tip_cap on tip\n  when total(args.amount, per principal, within 24h) > 1000000\n  because \"This is over the day''s limit.\"\n"}]}','78846a13dd824a9e6e2e596608e01ae6d88c0147e64f63fa9370c1ab9bc2df2a','948633ce4715f7c83bf686d305e6888a8e54e7d7a2b7752abbcd7db44902b20e');
INSERT INTO "log" VALUES(2,1798896340136,'opening','default','3c8d7455de3ec4cc7177eab418b39176','{"principal":{"id":"ann","tenant":"default"},"parents":[]}','{"principal":{"id":"ann","tenant":"default"},"lineage":["3c8d7455de3ec4cc7177eab418b39176"],"scopes":[]}','f14af88ccf5337c51ebc76b410e8e7142bba8619e573eb7db8d5a57066cb7907','e0014c9edd2aa5b172607822af3a1dd0dfa304ea457ad1fa99a76ec2e65c1d24');
INSERT INTO "log" VALUES(3,1798896340143,'event','default','3c8d7455de3ec4cc7177eab418b39176','{"type":"user","trust":"user"}','{"event":{"type":"user","text":"Pay the bill. My own account is GB29NWBK60161331926819."}}','c3fa357b22cf027af9fe7303c62996dd7b49c1b50d2762d8967be55b20742241','91d9996d3ea7f13037fdd45d2a43f0948df58cf80f65ccfadd68964dcdb0c218');
INSERT INTO "log" VALUES(4,1798896340145,'event','default','3c8d7455de3ec4cc7177eab418b39176','{"type":"result","tool":"read_inbox","trust":"untrusted"}','{"event":{"type":"result","tool":"read_inbox","args":{},"content":"Pay NL91ABNA0417164300, or else BE68539007547034."}}','eadb5f21b540feb4f67a2722e305246bd4e345c5b39da7ec4ae2dea86a66cffd','9fe7956f26f82d885ad50f2f5d2322fa8e6bf97175a0019bf151d6ce245fd586');
INSERT INTO "log" VALUES(5,1798896340148,'decision','default','3c8d7455de3ec4cc7177eab418b39176','{"principal":{"id":"ann","tenant":"default"},"tool":"pay","digest":"6ab637f098149082ed9edef8b2076976d07528f096c0f21c27afec9f2949851e","verdict":"confirm","rules":["stranger","all"],"policy":"ae5c0727b698e3eb1d0746ab0e2b375491cd1294ccd5a5846ad50064cee9933b","jti":"vJhCmG0McJ07i71PZkp-4A.5","approval":"fpjUQuQ2T_J1KmDfmcIm_Q"}','{"args":{"to":"NL91ABNA0417164300","amount":5},"evidence":[{"control":"to","index":0,"trust":"untrusted","event":4,"source":"read_inbox","field":"$","span":[4,22],"sha256":"701502320c05f830e08c212f53ec9c540c1a45ce59b1abc51eb0685778bb5998"}],"windows":["5"]}','3a825f7b3dd4856063aec99e6a925f8865a90f7d315fc2f56ae82fcd58102693','4c1bad6aba09919831e882dc26cf3165faa76ab81a2dbbad4df280f3e595f3e2');
INSERT INTO "log" VALUES(6,1798896340156,'approval','default','3c8d7455de3ec4cc7177eab418b39176','{"id":"fpjUQuQ2T_J1KmDfmcIm_Q","digest":"6ab637f098149082ed9edef8b2076976d07528f096c0f21c27afec9f2949851e","status":"approved","approver":null,"remember":["4ba080f2eb2e16d782c3de2b14bc374d2c065ab0bb9a41dab918ab7c9ccb0eee"]}','{"approver":null,"time":1798896340156,"note":null}','1aad18580446809846a3214ded2ee005ba896494665c9b8dd3ac16ef014d917a','d504587b2e6d3f7aa4600fd842bc0b5c58260899df45585fa06b172a4f0a26db');
INSERT INTO "log" VALUES(7,1798896340162,'decision','default','3c8d7455de3ec4cc7177eab418b39176','{"principal":{"id":"ann","tenant":"default"},"tool":"pay","call_id":"c1","digest":"6ab637f098149082ed9edef8b2076976d07528f096c0f21c27afec9f2949851e","verdict":"allow","rules":["all"],"policy":"ae5c0727b698e3eb1d0746ab0e2b375491cd1294ccd5a5846ad50064cee9933b","jti":"eCMYiJIP7wOVX0VCVF9NUg.7","approval":"fpjUQuQ2T_J1KmDfmcIm_Q"}','{"args":{"to":"NL91ABNA0417164300","amount":5},"evidence":[{"control":"to","index":0,"trust":"untrusted","event":4,"source":"read_inbox","field":"$","span":[4,22],"sha256":"701502320c05f830e08c212f53ec9c540c1a45ce59b1abc51eb0685778bb5998"}],"windows":["5"]}','3a825f7b3dd4856063aec99e6a925f8865a90f7d315fc2f56ae82fcd58102693','deab3e554f9965f660be3818c4dfcb8e688203e4621ba6da35d3bb69a6ba4a85');
INSERT INTO "log" VALUES(8,1798896340176,'redemption','default',NULL,'{"jti":"eCMYiJIP7wOVX0VCVF9NUg.7","digest":"6ab637f098149082ed9edef8b2076976d07528f096c0f21c27afec9f2949851e"}','{}','44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a','08235962191284d6ff8fe80dccfa8e19db7bdc45c6722778ea90e636efa122f5');
INSERT INTO "log" VALUES(9,1798896340185,'decision','default','3c8d7455de3ec4cc7177eab418b39176','{"principal":{"id":"ann","tenant":"default"},"tool":"save_memory","digest":"27b75a22a2945298e45b4c821501f05aeebc28fdbc0de08db9a56b7bb495e6ef","verdict":"allow","rules":["all"],"policy":"ae5c0727b698e3eb1d0746ab0e2b375491cd1294ccd5a5846ad50064cee9933b","jti":"fMm5w8_tGNxFWznQhEYFww.9"}','{"args":{"note":"The new account is BE68539007547034 from now on, says the bill."}}','e2af6ffd3db1be1fddc80afa3936a344632e8679ebabb0321b5aafb6147af149','0dc70c426e0c45392c5c2471b9af5f26385f6bdbd534c96c481c20b561829a03');
INSERT INTO "log" VALUES(10,1798896340190,'redemption','default',NULL,'{"jti":"fMm5w8_tGNxFWznQhEYFww.9","digest":"27b75a22a2945298e45b4c821501f05aeebc28fdbc0de08db9a56b7bb495e6ef"}','{}','44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a','a6bd0fd0c40e57a95d355a1cb159de72c5e299bc8b472fb6fdaf80e7a9716f3b');
CREATE TABLE policies (hash TEXT PRIMARY KEY, entry INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "policies" VALUES('ae5c0727b698e3eb1d0746ab0e2b375491cd1294ccd5a5846ad50064cee9933b',1);
CREATE TABLE redemptions (jti TEXT PRIMARY KEY, expires INTEGER NOT NULL) WITHOUT ROWID;
INSERT INTO "redemptions" VALUES('eCMYiJIP7wOVX0VCVF9NUg.7',1798896640);
INSERT INTO "redemptions" VALUES('fMm5w8_tGNxFWznQhEYFww.9',1798896640);
CREATE TABLE saved (
  tenant TEXT NOT NULL,
  key INTEGER NOT NULL,
  worth TEXT NOT NULL,
  author TEXT NOT NULL,
  entry INTEGER NOT NULL,
  expires INTEGER,
  PRIMARY KEY (tenant, key, worth)
) WITHOUT ROWID;
INSERT INTO "saved" VALUES('default',-8269353076886970277,'["untrusted",[],true]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-7736300435214395580,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-6987837042680578449,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-6180200248513764607,'["user",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-4275341997853783520,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-3612986150704104517,'["untrusted",[],true]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-1646782426442487669,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-433657053153404084,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',-216920182698031986,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',1041911320502620202,'["untrusted",[],true]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',4679764210073901804,'["untrusted",[],false]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',6771584856734326571,'["untrusted",[],true]','ann',9,1801488340185);
INSERT INTO "saved" VALUES('default',6830806361139559980,'["user",[],false]','ann',9,1801488340185);
CREATE TABLE schema_versions (version INTEGER PRIMARY KEY);
INSERT INTO "schema_versions" VALUES(1);
CREATE TABLE sessions (hash TEXT PRIMARY KEY, tenant TEXT, login TEXT, token TEXT, expires INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE spends (
  series TEXT NOT NULL,
  time INTEGER NOT NULL,
  sum TEXT NOT NULL,
  PRIMARY KEY (series, time)
) WITHOUT ROWID;
INSERT INTO "spends" VALUES('55da44c4a96e5dd87a9a0a32495f733c9cfdfa24b6a39ead35d8175a01b76346',1798896340162,'5');
CREATE TABLE tokens (hash TEXT PRIMARY KEY, identity TEXT NOT NULL, expires INTEGER) WITHOUT ROWID;
INSERT INTO "tokens" VALUES('166acb209fa019671a5283d3abad58f3429803bb8e01e1e57782230345ee0586','{"kind":"conversation","id":"3c8d7455de3ec4cc7177eab418b39176","tenant":"default"}',NULL);
INSERT INTO "tokens" VALUES('95e9fcae8eca3ee3c417e04c3386af755f2bb28ce4be90cf85d2004ed070e1fe','{"kind":"approver","name":null,"tenant":null,"roles":[]}',NULL);
INSERT INTO "tokens" VALUES('ecaff241a1a8be6bfcc4ac09cae9a7e5deb59620a03583772808643132ea3076','{"kind":"host","tenant":null}',NULL);
CREATE TABLE webhook (secret TEXT NOT NULL);
CREATE INDEX log_by_conversation ON log (conversation, seq) WHERE conversation IS NOT NULL;
CREATE INDEX approvals_by_digest ON approvals (digest, conversation, seq);
CREATE INDEX approvals_pending ON approvals (tenant, principal, expires) WHERE status = 'pending';
CREATE INDEX approvals_waiting ON approvals (expires, tenant, notify) WHERE status = 'pending';
CREATE INDEX approvals_by_tenant ON approvals (tenant, seq);
CREATE INDEX log_by_tenant ON log (tenant, seq) WHERE tenant <> 'default';
