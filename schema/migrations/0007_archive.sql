-- What upstream servers answered. Unlike the log it expires, so a page names its reply without a foreign key.
create table ledgerfold.responses (
    id uuid primary key,
    source_key text collate "C" not null,
    endpoint text not null,
    method text not null default 'GET',
    request_params jsonb,
    status_code integer,
    latency_ms integer check (latency_ms >= 0),
    error_kind text check (error_kind in ('timeout', 'transport')),
    error_message text check (length(error_message) <= 1000),
    content_type text,
    collection_run_id text collate "C",
    subject text collate "C",
    collected_at timestamptz not null,
    expires_at timestamptz,  -- null is a legal hold
    outcome text collate "C" not null
        check (outcome in ('ok', 'client_error', 'server_error', 'timeout', 'transport_error')),
    -- The hash and the size are of the whole body as it arrived, before any cut or redaction.
    body_hash bytea check (length(body_hash) = 32),
    body_bytes bigint not null check (body_bytes >= 0),
    body_truncated boolean not null,
    body_redacted boolean not null,
    body bytea  -- one Zstandard frame; null, like the hash, when no body arrived
);
alter table ledgerfold.responses alter body set storage external;  -- so that Postgres does not compress it again

create index responses_by_time on ledgerfold.responses (collected_at, id);
create index responses_by_source on ledgerfold.responses (source_key, collected_at, id);
create index responses_by_outcome on ledgerfold.responses (outcome, collected_at, id);
create index responses_by_subject on ledgerfold.responses (subject, collected_at, id) where subject is not null;
create index responses_by_run on ledgerfold.responses (collection_run_id, collected_at, id)
    where collection_run_id is not null;
create index responses_by_expiry on ledgerfold.responses (expires_at) where expires_at is not null;

-- When the daily sweep last finished, by which a worker knows that one was missed.
create table ledgerfold.sweeps (
    singleton boolean primary key default true check (singleton),
    swept_at timestamptz not null
);
insert into ledgerfold.sweeps (swept_at) values (now());
