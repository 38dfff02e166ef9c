-- What proves that the log is unchanged, and what makes its digests quick. See docs/auditing.md.

-- Each run of events that an append wrote, with the hash that they had on their way in.
create table ledgerfold.receipts (
    id bigint generated always as identity primary key,
    page bigint,  -- whose reply carried them; null for an import
    epoch smallint not null,
    ledgers int8range not null,
    contracts integer[] not null,
    hash bytea not null,
    positions bytea not null  -- in order, 12 bytes each
);
alter table ledgerfold.receipts alter positions set storage external;  -- compressing would slow an append
create index receipts_by_ledger on ledgerfold.receipts using gist (ledgers);
create trigger append_only before update or delete or truncate on ledgerfold.receipts
    for each statement execute function ledgerfold.refuse_change();
alter table ledgerfold.receipts enable always trigger append_only;

-- The rest is derived from events that match their receipts; see indexer/audit/sealing.py.
create table ledgerfold.unsealed (
    receipt bigint primary key,
    events integer not null,
    queued_at timestamptz not null default now(),
    refused boolean not null default false  -- its events no longer match it
);

-- Four bytes of the hash of each of a receipt's events. They prove nothing, but tell which one was changed.
create table ledgerfold.marks (
    receipt bigint primary key,
    marks bytea not null
);

create table ledgerfold.ledger_seals (
    contract integer,
    ledger integer,
    events integer not null,
    hash bytea not null,
    primary key (contract, ledger)
);

create table ledgerfold.bucket_seals (
    contract integer,
    bucket integer,  -- the ledger divided by 10,000
    events bigint,
    hash bytea,  -- null while the bucket is still filling
    primary key (contract, bucket)
);
create index filling_buckets on ledgerfold.bucket_seals (bucket) where hash is null;

-- A recovery breaks the seals from its cut on. The cut may lie inside a ledger, which is then sealed again.
create function ledgerfold.unseal() returns trigger language plpgsql as $$
declare cut integer := ('x' || encode(substr(new.cut, 1, 4), 'hex'))::bit(32)::integer;
begin
    delete from ledgerfold.ledger_seals where ledger >= cut;
    update ledgerfold.bucket_seals set events = null, hash = null where bucket >= cut / 10000;
    insert into ledgerfold.unsealed (receipt, events)
        select id, length(positions) / 12 from ledgerfold.receipts where ledgers @> cut::bigint
        on conflict do nothing;
    return null;
end $$;
create trigger unseal after insert on ledgerfold.epochs for each row execute function ledgerfold.unseal();
