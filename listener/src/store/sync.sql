-- In these tables a side is 0 for GitHub and 1 for the tracker, a time is in microseconds, and a record is JSON.

CREATE TABLE repo (id INTEGER PRIMARY KEY, record TEXT NOT NULL) STRICT;

CREATE TABLE link (
    tracker TEXT NOT NULL UNIQUE,
    github TEXT NOT NULL UNIQUE,
    repo INTEGER NOT NULL,
    -- How text in the tracker refers to the issue: `WID-7` or `#7`.
    reference TEXT NOT NULL COLLATE NOCASE,
    birth INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX link_by_reference ON link (repo, reference);
CREATE INDEX link_by_birth ON link (birth, repo);
-- One account can open an issue in many repositories in the same second.
CREATE INDEX link_by_title ON link (birth, json_extract(record, '$.members.github.snapshot.title'));

CREATE TABLE comment_link (
    tracker_issue TEXT NOT NULL REFERENCES link (tracker) ON DELETE CASCADE,
    side INTEGER NOT NULL,
    original TEXT NOT NULL,
    copy TEXT,
    record TEXT NOT NULL,
    PRIMARY KEY (tracker_issue, side, original)
) STRICT, WITHOUT ROWID;
CREATE INDEX comment_link_by_copy ON comment_link (tracker_issue, copy);

-- Issues with no partner.
CREATE TABLE single (
    side INTEGER NOT NULL,
    issue TEXT NOT NULL,
    repo INTEGER NOT NULL,
    record TEXT NOT NULL,
    PRIMARY KEY (side, issue)
) STRICT, WITHOUT ROWID;

-- Unlinked issues that were seen to name an issue on the other side.
CREATE TABLE claim (
    side INTEGER NOT NULL,
    issue TEXT NOT NULL,
    claimed TEXT NOT NULL,
    PRIMARY KEY (side, issue)
) STRICT, WITHOUT ROWID;
CREATE INDEX claim_by_claimed ON claim (claimed);

CREATE TABLE queue (
    side INTEGER NOT NULL,
    issue TEXT NOT NULL,
    repo INTEGER NOT NULL,
    background INTEGER NOT NULL,
    due INTEGER NOT NULL,
    -- The issue's number, so that copies are made in order.
    number INTEGER NOT NULL,
    -- Raised by each hint, so that one which arrives during the work is not deleted with it.
    revision INTEGER NOT NULL DEFAULT 0,
    -- Only a webhook has spoken, so the issue will cost a request unless a listing shows it first.
    unread INTEGER NOT NULL,
    name TEXT,
    parked TEXT,
    setback TEXT,
    hint TEXT NOT NULL,
    UNIQUE (side, issue)
) STRICT;
CREATE INDEX queue_in_order ON queue (side, background, due, number, repo);
CREATE INDEX queue_by_due ON queue (due, repo);
CREATE INDEX queue_parked ON queue (repo, number, name) WHERE parked IS NOT NULL;
CREATE INDEX queue_unread ON queue (repo) WHERE unread;

-- The latest writes, for `explain`.
CREATE TABLE action (id INTEGER PRIMARY KEY, issue TEXT NOT NULL, at INTEGER NOT NULL, what TEXT NOT NULL) STRICT;
CREATE INDEX action_by_issue ON action (issue);

CREATE TABLE job (id INTEGER PRIMARY KEY AUTOINCREMENT, task TEXT NOT NULL, begun INTEGER NOT NULL DEFAULT 0, outcome TEXT) STRICT;
