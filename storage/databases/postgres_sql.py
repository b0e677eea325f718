"""PostgreSQL's catalog queries, and the functions and triggers that keep us aware of what users do."""

from collections.abc import Collection, Sequence

from storage.databases.connection import OWN_MARK, literal, literals

_GUARD = "_headrace_guard_"
# Our own inserts are already counted, and lie beyond every segment. Those of a user's trigger are not ours.
_NOT_OURS = "when (current_setting('headrace.writer', true) is distinct from 'on' or pg_trigger_depth() > 0)"
_WORKING_GUARDS = f"starts_with(tgname, '{_GUARD}') and tgenabled = 'A'"

SERVER_FACTS = """select coalesce(current_schema(), 'public')::text,
    current_setting('max_locks_per_transaction')::int * current_setting('max_connections')::int,
    has_database_privilege(current_database(), 'temporary')"""


def functions(schema: str) -> str:
    """They run as their owner, so a user needs no rights on our tables to change rows in theirs."""
    options = f"language plpgsql security definer set search_path = pg_catalog, {schema}, pg_temp"
    return f"""
        create table if not exists _headrace_inserts (table_name text not null);

        create or replace function _headrace_next_row_id(wanted text) returns bigint {options} as $$
        declare issued bigint; highest bigint;
        begin
            -- Waits for the writer, which locks the same row.
            select last_row_id into issued from _headrace_tables where name = wanted for update;
            execute format('select max(row_id) from %s.%I', {literal(schema)}, wanted) into highest;
            return greatest(issued, highest, 0) + 1;
        end $$;

        create or replace function _headrace_note_insert() returns trigger {options} as $$
        begin
            insert into _headrace_inserts values (tg_argv[0]);
            return null;
        end $$;

        -- A log, since the segment that a change spoils may not be visible to it yet.
        create or replace function _headrace_note_change() returns trigger {options} as $$
        declare low bigint; high bigint;
        begin
            if tg_op <> 'INSERT' then
                select min(row_id), max(row_id) into low, high from old_rows;
            end if;
            if tg_op <> 'DELETE' then
                select least(low, min(row_id)), greatest(high, max(row_id)) into low, high from new_rows;
            end if;
            if low is not null then
                insert into _headrace_changes values (tg_table_name, low, high);
            end if;
            return null;
        end $$
    """


def create_stage(name: str, declared: Sequence[str]) -> str:
    columns = "".join(f", c{index} {type}" for index, type in enumerate(declared))
    return f"create temporary table if not exists {name} (run integer{columns}) on commit delete rows"


def deal_out(stage: str, inserts: Sequence[str], order: str) -> str:
    """Moves each run's staged rows to its relation. Runs count from 1, and each has an `insert ... select`."""
    block = f"""
        declare inserts text[] := array[{", ".join(map(literal, inserts))}]; each record;
        begin
            for each in select run, array_agg(staged order by {order}) as rows from pg_temp.{stage} staged group by run
            loop
                execute inserts[each.run] || ' from unnest($1)' using each.rows;
            end loop;
            delete from pg_temp.{stage};
        end
    """
    return f"do {literal(block)}"


def insert_trigger(relation: str, table: str) -> str:
    return (
        f"create trigger _headrace_insert after insert or update of row_id on {relation} for each statement "
        f"{_NOT_OURS} execute function _headrace_note_insert({literal(table)})"
    )


def guards(relation: str) -> str:
    """TRUNCATE needs none: it gives the relation a new file, and that changes its stamp."""
    events = {
        "insert": f"new table as new_rows for each statement {_NOT_OURS}",
        "update": "old table as old_rows new table as new_rows for each statement",
        "delete": "old table as old_rows for each statement",
    }
    return ";".join(
        f"create or replace trigger {_GUARD}{event} after {event} on {relation} referencing {rows} "
        f"execute function _headrace_note_change(); alter table {relation} enable always trigger {_GUARD}{event}"
        for event, rows in events.items()
    )


def vacuum_locks(relation: str) -> str:
    here = "database = (select oid from pg_database where datname = current_database())"
    mode = "mode = 'ShareUpdateExclusiveLock' and granted"
    return f"select 1::bigint from pg_locks where {here} and relation = {literal(relation)}::regclass and {mode}"


def count_guards(relation: str) -> str:
    return f"select count(*) from pg_trigger where tgrelid = {literal(relation)}::regclass and {_WORKING_GUARDS}"


def describe(schema: str, names: Collection[str]) -> str:
    """A trigger's `xmin` changes if it is disabled, even for a moment."""
    return f"""
        select c.relname::text,
            exists (select from pg_constraint where conrelid = c.oid and conname = '{OWN_MARK}') as ours,
            c.relispartition,
            c.relfilenode::bigint,
            case when c.relhastriggers then array(
                select xmin::text from pg_trigger
                where tgrelid in (c.oid, case when c.relispartition then pg_partition_root(c.oid)::oid end)
                    and {_WORKING_GUARDS}
                order by oid
            )::text else '{{}}' end as guards,
            coalesce((
                select json_agg(
                    json_build_array(attnum, attname, format_type(atttypid, atttypmod), atthasdef or atthasmissing)
                    order by attnum
                )
                from pg_attribute where attrelid = c.oid and attnum > 0 and not attisdropped
            )::text, '[]') as columns
        from pg_class c
        where c.relnamespace = (select oid from pg_namespace where nspname = {literal(schema)})
            and c.relname in {literals(names)}
    """


def grants(relation: str) -> str:
    """Gives the statements that grant again what has been granted on a relation."""
    return f"""
        select format(
            'grant %s on %s to %s%s', privilege_type, {literal(relation)},
            case when grantee = 0 then 'public' else grantee::regrole::text end,
            case when is_grantable then ' with grant option' end
        )
        from pg_class, aclexplode(relacl) where oid = {literal(relation)}::regclass and grantee <> relowner
    """
