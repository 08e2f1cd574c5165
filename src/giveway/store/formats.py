"""The tables, as the numbered migrations that make them. A released one never changes."""

_FORMAT_1 = """
CREATE TABLE giveway_meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE giveway_projects (
    id {serial},
    name TEXT NOT NULL UNIQUE,
    slots BIGINT NOT NULL DEFAULT 1,
    default_flow TEXT
);
INSERT INTO giveway_projects (name) VALUES ('default');

CREATE TABLE giveway_queues (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    slots BIGINT,  -- Null follows the project.
    declared BIGINT,  -- The code last declared this. Only an edit of it undoes a live change.
    PRIMARY KEY (project, name)
);

CREATE TABLE giveway_flows (
    id {serial},
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    spec TEXT NOT NULL,
    held BIGINT NOT NULL DEFAULT 0,
    import_error TEXT,
    jdm TEXT,  -- Starts have asked to keep this mapping.
    UNIQUE (project, name)
);

CREATE TABLE giveway_runs (
    id {given_id},
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    queue TEXT NOT NULL,
    status TEXT NOT NULL,
    priority BIGINT NOT NULL,
    position BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    worker TEXT,
    lent_by BIGINT,
    began_at DOUBLE PRECISION,
    ended_at DOUBLE PRECISION,
    updated_at DOUBLE PRECISION NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    run_key TEXT,
    task_id BIGINT,
    parent_id BIGINT,
    idempotency_key TEXT,
    queued_by_user_id BIGINT,
    queued_by_text TEXT,
    terms TEXT NOT NULL,  -- This is `RunOptions` as JSON.
    standing TEXT NOT NULL,  -- This is `RunState` as JSON.
    activity TEXT,  -- This is the step in flight and the progress, as JSON.
    jdm_info TEXT,  -- The start carried this mapping.
    jdm TEXT,  -- This is that mapping, merged into the flow's when the run began.
    stop_reason TEXT,
    error TEXT,
    params TEXT NOT NULL,  -- It is empty if they are in giveway_params.
    result TEXT
);
CREATE INDEX giveway_runs_live
    ON giveway_runs (project, queue, began_at, priority DESC, position, flow)
    WHERE ended_at IS NULL;
CREATE INDEX giveway_runs_ended ON giveway_runs (project, queue, ended_at)
    WHERE ended_at IS NOT NULL AND began_at IS NOT NULL;
CREATE INDEX giveway_runs_flow ON giveway_runs (flow, id) WHERE ended_at IS NOT NULL;
CREATE INDEX giveway_runs_trouble ON giveway_runs (status, id, project, flow, queue)
    -- With `IN`, SQLite would build a table at every write of a run.
    WHERE status = 'needs_you' OR status = 'failed' OR status = 'stopped';
CREATE INDEX giveway_runs_parent ON giveway_runs (parent_id, id) WHERE parent_id IS NOT NULL;
CREATE INDEX giveway_runs_task ON giveway_runs (task_id, id) WHERE task_id IS NOT NULL;
CREATE UNIQUE INDEX giveway_runs_once ON giveway_runs (project, flow, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

-- Large parameters stand apart, since SQLite writes a whole row again at each pause and resume.
CREATE TABLE giveway_params (run_id {given_id}, value TEXT NOT NULL);

CREATE TABLE giveway_outcomes (
    run_id BIGINT NOT NULL,
    seq BIGINT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    digest TEXT NOT NULL,
    status TEXT NOT NULL,
    attempt BIGINT NOT NULL,
    started_at DOUBLE PRECISION NOT NULL,
    ended_at DOUBLE PRECISION NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (run_id, seq)
) {clustered};

CREATE TABLE giveway_waits (
    run_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    kind TEXT NOT NULL,
    terms TEXT NOT NULL,
    PRIMARY KEY (run_id, name)
) {clustered};

CREATE TABLE giveway_events (
    seq {given_id},
    at DOUBLE PRECISION NOT NULL,
    run_id BIGINT,
    kind TEXT NOT NULL,
    data TEXT NOT NULL
);
CREATE INDEX giveway_events_run ON giveway_events (run_id, seq);

CREATE TABLE giveway_logs (
    run_id BIGINT NOT NULL,
    epoch BIGINT NOT NULL,
    number BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    step TEXT,
    source TEXT NOT NULL,
    text TEXT NOT NULL,
    PRIMARY KEY (run_id, epoch, number)
);

CREATE TABLE giveway_tasks (
    id {given_id},
    project TEXT NOT NULL,
    title TEXT NOT NULL,
    flow TEXT,
    params TEXT NOT NULL,
    queue TEXT,
    parent_id BIGINT,
    branch TEXT,
    run_id BIGINT,  -- This is its latest run.
    created_at DOUBLE PRECISION NOT NULL,
    done_at DOUBLE PRECISION
);
CREATE INDEX giveway_tasks_open ON giveway_tasks (id) WHERE done_at IS NULL;
CREATE INDEX giveway_tasks_parent ON giveway_tasks (parent_id, id) WHERE parent_id IS NOT NULL;

CREATE TABLE giveway_relations (
    task_id BIGINT NOT NULL,  -- It waits on needs_id.
    needs_id BIGINT NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (task_id, needs_id, kind)
) {clustered};
CREATE INDEX giveway_relations_needs ON giveway_relations (needs_id, task_id);

CREATE TABLE giveway_schedules (
    id TEXT PRIMARY KEY,
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    cron TEXT NOT NULL,
    tz TEXT NOT NULL,
    params TEXT NOT NULL,
    next_at DOUBLE PRECISION NOT NULL
);

CREATE TABLE giveway_subscribers (name TEXT PRIMARY KEY, delivered BIGINT NOT NULL, worker TEXT);

CREATE TABLE giveway_rates (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    last_call DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (project, name)
);

CREATE TABLE giveway_users (
    id {serial},
    name TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    created_at DOUBLE PRECISION NOT NULL,
    removed_at DOUBLE PRECISION  -- The row stays, since runs name the user who asked.
);

CREATE TABLE giveway_tokens (
    id {serial},
    user_id BIGINT NOT NULL,
    kind TEXT NOT NULL,  -- It is an API token, a one-time sign-in link or a browser's session.
    hash TEXT NOT NULL UNIQUE,
    label TEXT,
    created_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION,
    revoked_at DOUBLE PRECISION
);

CREATE TABLE giveway_inbox (run_id {given_id});

CREATE TABLE giveway_receipts (
    client {given_id},
    seq BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    answer {blob} NOT NULL
);
{own_tables}
"""

_FORMAT_2 = """
CREATE TABLE giveway_backlogs (
    project TEXT NOT NULL,
    queue TEXT NOT NULL,
    queued BIGINT NOT NULL,
    PRIMARY KEY (project, queue)
) {clustered};
"""

# A run's `standing` says what cleanup it needs, which an earlier scheduler would drop.
_FORMAT_3 = """
-- A run's latest attempt is not here, but in the run's own row.
CREATE TABLE giveway_attempts (
    run_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    status TEXT NOT NULL,
    version TEXT,
    began_at DOUBLE PRECISION,
    ended_at DOUBLE PRECISION NOT NULL,
    stop_reason TEXT,
    error TEXT,
    result TEXT,
    retry_kind TEXT NOT NULL,  -- This and the rest say how the next attempt came about.
    retry_step TEXT,
    retried_by TEXT,
    retried_at DOUBLE PRECISION NOT NULL,
    last_event BIGINT NOT NULL,
    PRIMARY KEY (run_id, number)
);

-- A flow has looked these runs up, and so looks them up again on replay.
CREATE TABLE giveway_lookups (
    run_id BIGINT NOT NULL,
    target_id BIGINT NOT NULL,
    PRIMARY KEY (run_id, target_id)
) {clustered};
CREATE INDEX giveway_lookups_target ON giveway_lookups (target_id);

CREATE TABLE giveway_subscriber_workers (
    worker TEXT NOT NULL,  -- Its code declares the subscriber.
    subscriber TEXT NOT NULL,
    PRIMARY KEY (worker, subscriber)
) {clustered};

CREATE TABLE giveway_failed_deliveries (
    subscriber TEXT NOT NULL,
    seq BIGINT NOT NULL,
    failed_at DOUBLE PRECISION NOT NULL,
    error TEXT NOT NULL,
    due BIGINT NOT NULL,  -- Someone has asked for it to be delivered again.
    PRIMARY KEY (subscriber, seq)
);
CREATE INDEX giveway_failed_deliveries_seq ON giveway_failed_deliveries (seq);
CREATE INDEX giveway_failed_deliveries_due ON giveway_failed_deliveries (subscriber, seq)
    WHERE due = 1;
{own_format_3}
"""

_FORMAT_4 = """
ALTER TABLE giveway_runs ADD COLUMN released BIGINT NOT NULL DEFAULT 0;

ALTER TABLE giveway_schedules ADD COLUMN name TEXT;
ALTER TABLE giveway_schedules ADD COLUMN catch_up TEXT NOT NULL DEFAULT 'latest';
ALTER TABLE giveway_schedules ADD COLUMN expect_every DOUBLE PRECISION;
ALTER TABLE giveway_schedules ADD COLUMN in_code BIGINT NOT NULL DEFAULT 1;
ALTER TABLE giveway_schedules ADD COLUMN paused BIGINT NOT NULL DEFAULT 0;
CREATE UNIQUE INDEX giveway_schedules_name ON giveway_schedules (name, project);

CREATE TABLE giveway_ticks (
    project TEXT NOT NULL,
    schedule TEXT NOT NULL,  -- This is its name.
    at DOUBLE PRECISION NOT NULL,
    run_id BIGINT NOT NULL,
    PRIMARY KEY (project, schedule, at)
) {clustered};
CREATE INDEX giveway_ticks_run ON giveway_ticks (run_id);

CREATE TABLE giveway_expectations (
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    schedule TEXT NOT NULL,  -- It is empty for the flow's own `expect_every`.
    expect_every DOUBLE PRECISION NOT NULL,
    since DOUBLE PRECISION NOT NULL,
    last_success DOUBLE PRECISION,
    is_missed BIGINT NOT NULL,
    PRIMARY KEY (project, flow, schedule)
) {clustered};

CREATE TABLE giveway_state (
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    type TEXT NOT NULL,
    updated_at DOUBLE PRECISION NOT NULL,
    updated_by TEXT NOT NULL,
    value TEXT NOT NULL,
    PRIMARY KEY (project, name)
);

-- Only the rates of a pattern's values expire.
ALTER TABLE giveway_rates ADD COLUMN expires_at DOUBLE PRECISION;
CREATE INDEX giveway_rates_expiring ON giveway_rates (expires_at) WHERE expires_at IS NOT NULL;
ALTER TABLE giveway_subscribers ADD COLUMN paces TEXT;

CREATE TABLE giveway_signals (
    id {given_id},
    project TEXT NOT NULL,
    name TEXT NOT NULL,
    idempotency_key TEXT,
    sent_by TEXT NOT NULL,
    sent_at DOUBLE PRECISION NOT NULL,
    expires_at DOUBLE PRECISION NOT NULL,
    taken_by BIGINT,
    problem TEXT,
    unfit_schema TEXT,
    value TEXT NOT NULL  -- It is empty once a run has taken it, and has it in an outcome.
);
CREATE INDEX giveway_signals_named ON giveway_signals (project, name, id) WHERE taken_by IS NULL;
CREATE INDEX giveway_signals_untaken ON giveway_signals (project, id) WHERE taken_by IS NULL;
CREATE INDEX giveway_signals_expiry ON giveway_signals (expires_at);
CREATE UNIQUE INDEX giveway_signals_once ON giveway_signals (project, name, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

CREATE TABLE giveway_attachments (
    run_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    step TEXT,
    value TEXT NOT NULL,  -- This is the JSON that refers to the file.
    PRIMARY KEY (run_id, name)
);

CREATE TABLE giveway_labels (
    run_id BIGINT NOT NULL,
    name TEXT NOT NULL,
    value TEXT NOT NULL,
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    PRIMARY KEY (run_id, name)
) {clustered};
CREATE INDEX giveway_labels_value ON giveway_labels (name, value, project, flow, (run_id + 0));
CREATE INDEX giveway_runs_key ON giveway_runs (substr(run_key, 1, 200), project, flow, (id + 0))
    WHERE run_key IS NOT NULL;

CREATE TABLE giveway_id_blocks (
    block {given_id},  -- The runs whose id / 1024 is this were created between these times.
    earliest DOUBLE PRECISION NOT NULL,
    latest DOUBLE PRECISION NOT NULL
);
INSERT INTO giveway_id_blocks SELECT id / 1024, min(created_at), max(created_at) FROM giveway_runs
    WHERE id < (SELECT max(id) / 1024 * 1024 FROM giveway_runs) GROUP BY 1;

ALTER TABLE giveway_queues ADD COLUMN run_order TEXT NOT NULL DEFAULT 'fifo';

-- Runs of a fair queue share positions, and then go by their ids.
DROP INDEX giveway_runs_live;
CREATE INDEX giveway_runs_live
    ON giveway_runs (project, queue, began_at, priority DESC, position, id, flow)
    WHERE ended_at IS NULL;

CREATE TABLE giveway_turns (
    project TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority BIGINT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (project, queue, priority)
) {clustered};

-- These are the idempotency keys of the later starts that a debounced run has answered.
CREATE TABLE giveway_debounced_keys (
    project TEXT NOT NULL,
    flow TEXT NOT NULL,
    idempotency_key TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    PRIMARY KEY (project, flow, idempotency_key)
) {clustered};
CREATE INDEX giveway_debounced_keys_run ON giveway_debounced_keys (run_id);
"""

_FORMAT_5 = """
ALTER TABLE giveway_tasks ADD COLUMN task_key TEXT;
ALTER TABLE giveway_tasks ADD COLUMN labels TEXT NOT NULL DEFAULT '';
CREATE UNIQUE INDEX giveway_tasks_key ON giveway_tasks (task_key, project)
    WHERE task_key IS NOT NULL;

CREATE TABLE giveway_descriptions (task_id {given_id}, text TEXT NOT NULL);

-- This is what the latest import said of a task, as JSON.
CREATE TABLE giveway_baselines (task_id {given_id}, text TEXT NOT NULL);

CREATE TABLE giveway_comments (
    task_id BIGINT NOT NULL,
    number BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL,
    author TEXT NOT NULL,
    comment_key TEXT,
    text TEXT NOT NULL,
    PRIMARY KEY (task_id, number)
);
CREATE UNIQUE INDEX giveway_comments_key ON giveway_comments (task_id, comment_key)
    WHERE comment_key IS NOT NULL;

ALTER TABLE giveway_tasks ADD COLUMN priority BIGINT NOT NULL DEFAULT 0;
ALTER TABLE giveway_tasks ADD COLUMN cancelled_at DOUBLE PRECISION;
ALTER TABLE giveway_tasks ADD COLUMN may_repeat BIGINT NOT NULL DEFAULT 0;
ALTER TABLE giveway_tasks ADD COLUMN holder_branch TEXT;
CREATE INDEX giveway_tasks_ended ON giveway_tasks (coalesce(done_at, cancelled_at), id, project)
    WHERE coalesce(done_at, cancelled_at) IS NOT NULL;

ALTER TABLE giveway_schedules ADD COLUMN ticking_since DOUBLE PRECISION NOT NULL DEFAULT 0;
UPDATE giveway_schedules SET ticking_since = next_at;

-- These two tables describe the long queues as the scheduler last left them, without the inbox.
DROP TABLE giveway_backlogs;
CREATE TABLE giveway_backlogs (
    project TEXT NOT NULL,
    queue TEXT NOT NULL,
    flow TEXT NOT NULL,
    queued BIGINT NOT NULL,
    PRIMARY KEY (project, queue, flow)
) {clustered};

CREATE TABLE giveway_sections (
    project TEXT NOT NULL,
    queue TEXT NOT NULL,
    minus_priority BIGINT NOT NULL,  -- The section begins at this and the next two columns.
    position BIGINT NOT NULL,
    run_id BIGINT NOT NULL,
    size BIGINT NOT NULL,
    contents TEXT NOT NULL,
    PRIMARY KEY (project, queue, minus_priority, position, run_id)
) {clustered};
{own_format_5}
"""

MIGRATIONS = [_FORMAT_1, _FORMAT_2, _FORMAT_3, _FORMAT_4, _FORMAT_5]
