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
    subject text collate "C",  -- several are joined by commas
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
create index responses_by_subject on ledgerfold.responses using gin (string_to_array(subject, ',')) with (fastupdate = off);
create index responses_by_run on ledgerfold.responses (collection_run_id, collected_at, id)
    where collection_run_id is not null;
create index responses_by_expiry on ledgerfold.responses (expires_at) include (source_key) where expires_at is not null;

-- How many records there are, so that nobody counts millions of them.
create table ledgerfold.response_counts (
    source_key text collate "C" not null,
    outcome text collate "C" not null,
    count bigint not null,
    primary key (source_key, outcome)
);

create function ledgerfold.count_responses() returns trigger language plpgsql as $$
begin
    if tg_op = 'TRUNCATE' then
        delete from ledgerfold.response_counts;
    else
        -- One writer at a time: a recorder and a sweep would take these rows in different orders, and deadlock.
        perform pg_advisory_xact_lock(tg_relid::bigint);
        insert into ledgerfold.response_counts
        select source_key, outcome, case tg_op when 'INSERT' then count(*) else -count(*) end
        from changed group by 1, 2
        on conflict (source_key, outcome) do update set count = response_counts.count + excluded.count;
    end if;
    return null;
end $$;
create trigger count_inserted after insert on ledgerfold.responses referencing new table as changed
    for each statement execute function ledgerfold.count_responses();
create trigger count_deleted after delete on ledgerfold.responses referencing old table as changed
    for each statement execute function ledgerfold.count_responses();
create trigger count_truncated after truncate on ledgerfold.responses
    for each statement execute function ledgerfold.count_responses();

create index pages_by_reply on ledgerfold.pages (reply_id);

-- The swept replies that carried events, by which provenance tells one that expired from one that was never stored.
create table ledgerfold.expired_replies (
    id uuid primary key,
    expired_at timestamptz not null
);

create function ledgerfold.note_expired_replies() returns trigger language plpgsql as $$
begin
    insert into ledgerfold.expired_replies
    select id, expires_at from swept
    where expires_at <= now() and exists (select from ledgerfold.pages where reply_id = swept.id)
    on conflict do nothing;
    return null;
end $$;
create trigger note_expired after delete on ledgerfold.responses referencing old table as swept
    for each statement execute function ledgerfold.note_expired_replies();

-- When the daily sweep last finished, by which a worker knows that one was missed.
create table ledgerfold.sweeps (
    singleton boolean primary key default true check (singleton),
    swept_at timestamptz not null
);
insert into ledgerfold.sweeps (swept_at) values (now());
