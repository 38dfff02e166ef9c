-- The risk registry's facts: one observation for each run of a market, whether it succeeded or not.

-- Who the markets are. Each cycle writes this from the worker's settings, so an API needs none of its own.
create table ledgerfold.markets (
    id text collate "C" primary key,
    name text not null,
    chain text not null,
    adapter text not null,
    contract_id text,
    logo text,
    site text,
    docs text,
    deployed_on jsonb,  -- {host, label}
    findings jsonb not null default '[]',  -- [{title, body, verify}]
    listed boolean not null default true  -- false once it is dropped from the settings; its observations stay
);

create table ledgerfold.observations (
    sequence bigint primary key check (sequence > 0),  -- gapless, and in commit order
    run_at timestamptz not null,
    duration_ms integer not null,
    ok boolean not null,
    market text collate "C" not null,
    document bytea not null  -- JSON, as one Zstandard frame; see indexer/markets/observations.py
) with (toast_tuple_target = 8160);  -- kept in the row, so that a fold makes no second look-up for each
create index observations_by_market on ledgerfold.observations (market, sequence);

create trigger append_only before update or delete or truncate on ledgerfold.observations
    for each statement execute function ledgerfold.refuse_change();
alter table ledgerfold.observations enable always trigger append_only;
alter table ledgerfold.observations alter document set storage main;

-- The newest cycle. Its number fences appends: a worker whose cycle was overtaken can add nothing.
create table ledgerfold.observer (
    singleton boolean primary key default true check (singleton),
    cycle bigint not null default 0,
    began_at timestamptz,
    ended_at timestamptz,
    stored bigint not null default 0  -- the last cycle all of whose runs reached the log
);
insert into ledgerfold.observer default values;

-- Callers that wait for a cycle. All who wait when one begins share it.
create table ledgerfold.cycle_requests (
    id bigint generated always as identity primary key,
    expires_at timestamptz not null,
    cycle bigint,
    report text  -- JSON
);

-- Alerts wait here until the webhook has taken them. They are no fold's work, so no rebuild repeats one.
create table ledgerfold.alerts (
    id bigint generated always as identity primary key,
    cycle bigint,  -- null for one about the registry itself
    rank integer not null,  -- its market's place in the operator's list
    alert text not null  -- JSON
);
