-- How far each webhook has been sent. Its URL and its secret are the operator's, and are never stored.
create table ledgerfold.webhooks (
    name text primary key,
    contract text,  -- of its filter, which decides its horizon
    dropped boolean not null default false,
    start_after text collate "C",
    through text collate "C",  -- null until it is known where it starts
    epoch smallint not null default 0,  -- of the chain that `through` is a position on
    error text
);
