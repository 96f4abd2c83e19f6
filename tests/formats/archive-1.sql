BEGIN TRANSACTION;
CREATE TABLE routines_archive (
	id INTEGER NOT NULL,
	format INTEGER NOT NULL,
	birth VARCHAR(32) NOT NULL,
	PRIMARY KEY (id)
);
INSERT INTO "routines_archive" VALUES(1,1,'af0e377c637548187d6746a71f309da3');
CREATE TABLE routines_jobs (
	id VARCHAR(255) NOT NULL,
	namespace VARCHAR(255) NOT NULL,
	routine VARCHAR(255) NOT NULL,
	agent VARCHAR(255),
	parent VARCHAR(255),
	is_child BOOLEAN NOT NULL,
	kind VARCHAR(20) NOT NULL,
	triggered_by VARCHAR(20) NOT NULL,
	state VARCHAR(20) NOT NULL,
	attempts INTEGER NOT NULL,
	slot DATETIME NOT NULL,
	created_at DATETIME NOT NULL,
	started_at DATETIME,
	ended_at DATETIME NOT NULL,
	reason TEXT,
	error TEXT,
	record TEXT NOT NULL,
	details TEXT,
	PRIMARY KEY (id, namespace)
);
INSERT INTO "routines_jobs" VALUES('9f819170-7c53-f52a-afc8-a7a97535c8c1','celery','flow-news','ada',NULL,0,'flow','schedule','succeeded',1,'2030-01-07 01:00:00.000000','2030-01-07 01:00:00.000000','2030-01-07 01:00:00.000000','2030-01-07 01:00:00.000000',NULL,NULL,'{"sent":1893978000000,"worker":"test@localhost","steps":"[{\"name\":\"note\",\"state\":\"succeeded\",\"ms\":0,\"items\":0}]","agent":"ada","created":1893978000000,"gen":1893974400000,"routine":"flow-news","started":1893978000000,"slot":1893978000000,"queue":"celery","state":"succeeded","attempt":1,"since":1893978000000,"kind":"flow","id":"9f819170-7c53-f52a-afc8-a7a97535c8c1"}','{"result":"[]"}');
INSERT INTO "routines_jobs" VALUES('55e9f4c1-d811-37d8-488a-a62f7b611be4','celery','system-invoice','ada','febfe5cd-38f8-ae54-c9d7-748ccab3ca16',1,'agent','schedule','succeeded',1,'2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000',NULL,NULL,'{"parent":"febfe5cd-38f8-ae54-c9d7-748ccab3ca16","sent":1893981600000,"queue":"celery","worker":"test@localhost","is_noted":true,"created":1893981600000,"routine":"system-invoice","slot":1893981600000,"attempt":1,"since":1893981600000,"state":"succeeded","started":1893981600000,"kind":"agent","agent":"ada","id":"55e9f4c1-d811-37d8-488a-a62f7b611be4"}','{"result":"{\"total\": 42}","attempts":[{"number":1,"log":[[1893981600002,"WARNING","shop","Billing ada"]],"started":1893981600000,"sent":1893981600000,"worker":"test@localhost","state":"succeeded","ended":1893981600000,"logged":1}]}');
INSERT INTO "routines_jobs" VALUES('64e58359-e49d-5fab-7070-d3d5bea78151','celery','system-invoice','bob','febfe5cd-38f8-ae54-c9d7-748ccab3ca16',1,'agent','schedule','failed',1,'2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000',NULL,'PermanentError: no card','{"parent":"febfe5cd-38f8-ae54-c9d7-748ccab3ca16","sent":1893981600000,"queue":"celery","worker":"test@localhost","is_noted":true,"created":1893981600000,"routine":"system-invoice","slot":1893981600000,"attempt":1,"since":1893981600000,"state":"failed","started":1893981600000,"kind":"agent","agent":"bob","error":"PermanentError: no card","id":"64e58359-e49d-5fab-7070-d3d5bea78151"}','{"attempts":[{"number":1,"log":[[1893981600000,"WARNING","shop","Billing bob"]],"started":1893981600000,"sent":1893981600000,"worker":"test@localhost","state":"failed","traceback":"Traceback (most recent call last):\n  File \"shop.py\", line 12, in invoice\n    raise PermanentError(\"no card\")\nroutines.errors.PermanentError: no card","ended":1893981600000,"error":"PermanentError: no card","logged":1}]}');
INSERT INTO "routines_jobs" VALUES('9523de33-28e2-e088-f4f4-9433eaed19b2','celery','flow-news','ada',NULL,0,'flow','schedule','succeeded',1,'2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000',NULL,NULL,'{"sent":1893981600000,"worker":"test@localhost","steps":"[{\"name\":\"note\",\"state\":\"succeeded\",\"ms\":0,\"items\":0}]","agent":"ada","created":1893981600000,"gen":1893974400000,"routine":"flow-news","started":1893981600000,"slot":1893981600000,"queue":"celery","state":"succeeded","attempt":1,"since":1893981600000,"kind":"flow","id":"9523de33-28e2-e088-f4f4-9433eaed19b2"}','{"result":"[]"}');
INSERT INTO "routines_jobs" VALUES('febfe5cd-38f8-ae54-c9d7-748ccab3ca16','celery','system-invoice',NULL,NULL,0,'system','schedule','partial',1,'2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','2030-01-07 02:00:00.000000','1 of 2 agents did not succeed',NULL,'{"stored_agents":true,"sent":1893981600000,"reason":"1 of 2 agents did not succeed","worker":"test@localhost","children":{"failed":1,"succeeded":1},"listed_by":"65022952d698edc0","created":1893981600000,"gen":1893974400001,"is_noted":true,"started":1893981600000,"attempt":1,"queue":"celery","open":0,"since":1893981600000,"state":"partial","slot":1893981600000,"routine":"system-invoice","kind":"system","id":"febfe5cd-38f8-ae54-c9d7-748ccab3ca16"}','{"attempts":[{"number":1,"ended":1893981600000,"token":"***","started":1893981600000,"state":"succeeded","sent":1893981600000,"worker":"test@localhost"}]}');
CREATE TABLE routines_waivers (
	namespace VARCHAR(255) NOT NULL,
	routine VARCHAR(255) NOT NULL,
	record TEXT NOT NULL
);
INSERT INTO "routines_waivers" VALUES('celery','system-invoice','{"first":1893981600000,"last":1893981600000,"note":"By hand","by":"cy","at":1893982200000}');
CREATE INDEX routines_waivers_routine ON routines_waivers (namespace, routine);
CREATE INDEX routines_jobs_agent ON routines_jobs (namespace, agent, slot);
CREATE INDEX routines_jobs_end ON routines_jobs (namespace, ended_at);
CREATE INDEX routines_jobs_state ON routines_jobs (namespace, state, ended_at);
CREATE INDEX routines_jobs_routine ON routines_jobs (namespace, routine, is_child, slot);
CREATE INDEX routines_jobs_parent ON routines_jobs (namespace, parent, agent);
CREATE INDEX routines_jobs_slot ON routines_jobs (namespace, slot);
COMMIT;
