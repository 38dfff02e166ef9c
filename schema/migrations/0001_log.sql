-- The log: what was observed, and which stretches of the chain were looked at.
-- A position is an event id as text. Where there is one per event, it is packed into 12 bytes.

-- One counter for every revision, so that none repeats.
create sequence ledgerfold.revisions;

create table ledgerfold.network (
    singleton boolean primary key default true check (singleton),
    passphrase text,
    -- How often events have appeared behind the horizon, where a stream client may already have been.
    rewrites bigint not null default 0,
    -- A covered ledger, kept to notice when the node's history stops being ours.
    anchor_ledger integer,
    anchor_hash text,
    anchor_closed_at timestamptz
);
insert into ledgerfold.network default values;

-- A promoted replica may lack a rewrite whose count a stream client holds. So each timeline has its own billion.
create function ledgerfold.count_in_timeline() returns trigger language plpgsql as $$
declare timeline bigint := ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::bigint;
begin
    new.rewrites := greatest(new.rewrites, (timeline - 1) * 1000000000 + 1);
    return new;
end $$;
create trigger count_in_timeline before update of rewrites on ledgerfold.network
for each row when (new.rewrites > old.rewrites) execute function ledgerfold.count_in_timeline();

-- Short numbers for contract ids. The address 'all' stands for the whole network, '' for no contract.
create table ledgerfold.contracts (
    id integer generated always as identity primary key,
    address text collate "C" not null unique
);

create table ledgerfold.watches (
    contract integer primary key references ledgerfold.contracts,
    rank integer,  -- its place in the operator's list; null once it is dropped from that list
    projections text[] not null,
    settings jsonb not null,  -- for its projections; kept here so that every rebuild decides the same way
    holds_horizon boolean not null,  -- false while dropped, stopped at a gap or fetching its earlier events
    revision bigint not null default nextval('ledgerfold.revisions'),
    restart_after text collate "C",  -- set by a recovery from a reorg, and then used in place of the start settings
    parents integer[] not null default '{}',  -- the deployments whose folds have announced it as a child
    followed boolean not null default false,  -- whether any of those is in the operator's list
    start_after text collate "C",  -- where a child's scan begins, in place of the start settings
    latest_ledger integer,  -- the node's tip, when last heard
    polled_at timestamptz,
    error text
);

create table ledgerfold.coverage (
    contract integer not null references ledgerfold.watches,
    after text collate "C" not null,
    through text collate "C" not null,
    kind text not null check (kind in ('scanned', 'imported', 'gap', 'accepted_gap')),
    primary key (contract, after),
    check (after < through)
);

create table ledgerfold.halts (
    id integer generated always as identity primary key,
    detected_at timestamptz not null default now(),
    ledger integer not null,
    detail text not null,
    cleared_at timestamptz
);

-- The last event of each page that has not been read from the node again since it was appended.
create table ledgerfold.witnesses (
    position bytea primary key
);

-- A recovery from a reorg starts a new epoch, and orphans what earlier epochs hold after its cut.
create table ledgerfold.epochs (
    epoch smallint primary key,
    cut bytea not null,
    last_orphan bytea not null,
    began_at timestamptz not null default now()
);

-- The hashes at both ends of each commit of a backfill, which the ledgers next to it must link to.
create table ledgerfold.ledger_hashes (
    epoch smallint not null,
    ledger integer not null,
    hash text not null,
    primary key (epoch, ledger)
);

-- The reply behind each append.
create table ledgerfold.pages (
    id bigint generated always as identity primary key,
    epoch smallint not null,
    after text collate "C" not null,
    through text collate "C" not null,
    contracts integer[] not null,
    source text not null,
    reply_id uuid not null,
    reply_hash bytea not null,
    appended_at timestamptz not null default now()
);

-- No foreign keys here: they would cost a query for each row.
create table ledgerfold.events (
    closed_at timestamptz not null,
    contract integer not null,
    tx_prefix integer not null,  -- the first four bytes of tx_hash, which make a far cheaper index than all of it
    epoch smallint not null,
    type smallint not null,  -- 0 from a contract, 1 from the system, 2 imported
    successful boolean not null,
    position bytea not null,
    tx_hash bytea not null,
    symbol text collate "C",
    topics bytea not null,  -- a MessagePack array of XDR values: some 30 bytes smaller than bytea[]
    value bytea not null,
    primary key (position, epoch) with (fillfactor = 100)
);
create index events_by_contract on ledgerfold.events (contract, position) with (fillfactor = 100);
create index events_by_tx on ledgerfold.events (tx_prefix) with (deduplicate_items = off);

-- Which events have a symbol or name an address; see indexer/postings.py.
create table ledgerfold.postings (
    term integer not null,  -- a checksum, so a reader confirms it in the event
    block integer not null,  -- the ledger divided by 256
    positions bytea not null  -- in order, 12 bytes each
);
create index postings_by_term on ledgerfold.postings (term, block) with (deduplicate_items = off);

create view ledgerfold.log as
select * from ledgerfold.events e
where not exists (select from ledgerfold.epochs later where later.epoch > e.epoch and later.cut < e.position);

create view ledgerfold.orphans as
select * from ledgerfold.events e
where exists (select from ledgerfold.epochs later where later.epoch > e.epoch and later.cut < e.position);

create function ledgerfold.refuse_change() returns trigger language plpgsql as $$
begin
    raise exception '%.% is append-only: % is refused', tg_table_schema, tg_table_name, tg_op
        using errcode = 'insufficient_privilege';
end $$;

do $$
declare name text;
begin
    foreach name in array array['events', 'postings', 'contracts', 'pages', 'epochs'] loop
        execute format('create trigger append_only before update or delete or truncate on ledgerfold.%I
                        for each statement execute function ledgerfold.refuse_change()', name);
        -- "Always", so that session_replication_role does not switch it off.
        execute format('alter table ledgerfold.%I enable always trigger append_only', name);
    end loop;
end $$;
