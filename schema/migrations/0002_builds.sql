-- Bookkeeping for the read models. Their tables live in one Postgres schema for each build.

create table ledgerfold.builds (
    id integer generated always as identity primary key,
    projection text not null,
    version integer not null,
    fingerprint text not null,
    tables jsonb not null,  -- their layout, so that a reader needs none of the code that filled them
    state text not null check (state in ('filling', 'live', 'retired')),
    retired_at timestamptz,
    replay_wanted boolean not null default false,
    error text  -- why folding has halted
);
create unique index one_live_build on ledgerfold.builds (projection) where state = 'live';

-- The observation log is folded as one deployment.
insert into ledgerfold.contracts overriding system value values (-1, 'markets');

create table ledgerfold.checkpoints (
    build integer not null references ledgerfold.builds on delete cascade,
    deployment integer not null references ledgerfold.contracts,
    after text collate "C" not null,
    through text collate "C" not null,
    quarantined bigint not null,
    skipped numeric not null,  -- positions that lay in accepted gaps, to notice when one is filled
    basis jsonb not null,  -- the epoch and the settings that it was folded under
    revision bigint not null default nextval('ledgerfold.revisions'),
    primary key (build, deployment)
);

create table ledgerfold.quarantine (
    build integer not null references ledgerfold.builds on delete cascade,
    event_id text collate "C" not null,
    contract text not null,
    tx_hash text not null,
    symbol text,
    reason text not null,
    primary key (build, event_id)
);

-- The roles that `migrate --api-role` has named. Each new build and migration grants to them; see schema/grants.py.
create table ledgerfold.api_roles (
    name text primary key
);
