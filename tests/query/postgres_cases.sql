-- Each line gives the same rows here as in PostgreSQL, or fails in both. `t` is four rows with NULLs.
select 1 + 2 * 3, -2 ^ 2, 2 ^ 3 ^ 2, 7 % -3, -7 % 3, - -1, 5 - 2 - 1
select 49::float / 49, x / 49 * 49 from t order by i
select 9223372036854775807 + i from t
select -9223372036854775807 - i from t
select 9223372036854775807 * i from t
select abs(-9223372036854775808)
select 9223372036854775808, -9223372036854775808, 99999999999999999999 + 1
select sum(9223372036854775807 + 0 * i), sum(9223372036854775807 + 0 * i) - 1 from t
select sum(i + 99999999999999999999), sum(sum(i)) over () from t
select 1 / 0
select x / (i - 1) from t
select i % (i - 1) from t
select null::float / 0
select case when i <> 1 then x / (i - 1) end from t order by i
select i from t where i <> 1 and x / (i - 1) > 0 order by i
select i from t where i = 1 or x / (i - 1) > 0 order by i
select coalesce(i, 1 / (i - 1)) from t order by i
select sqrt(x) from t
select ln(0)
select 1e308::float * 10
select x * 1e308 from t
select round(x), floor(x), ceil(x), trunc(x), sign(x), x::int from t order by i
select round(2.5), round(-2.5), 2.5::int, round(2.675, 2), round(1234.5, -2), trunc(1.15, 2), 1.005::numeric(5, 2)
select round(x::numeric), round(x::numeric, 0), x::numeric::int from t order by i
select power(2, 10), exp(1), ln(10), floor(log(1000)), log(2, 8), cbrt(27), pi(), atan2(1, 2), mod(7, 3)
select null and false, null and true, null or true, null or false, not null, null = null, null is null
select b is true, b is not true, b is false, b is not false, b is unknown, b isnull, b notnull from t order by i
select i in (1, null), i not in (1, null), i not in (1, 2), null in (1) from t order by i
select i in (select 1 where false), i not in (select i from t), i = any (select 2), i <> all (select 2) from t order by i
select i between 1 and 2, i not between 2 and null, i is distinct from null from t order by i
select not i = 1, not i is null, i = 1 is null, i + 1 is not null from t order by i
select sum(x), avg(x), min(s), max(i), count(x), count(*), stddev(x), bool_and(b), string_agg(s, ',') from t where false
select stddev(x), var_samp(x), var_pop(x), stddev_pop(x) from t where i = 1
select count(*) from t where false group by i
select round(avg(i), 2), date_trunc('day', max(ts))::text, round(sum(sum(i)) over (), 1), max(s) like 'b' from t
select 1 from t having count(*) > 100
select count(1), sum(1), max('a'), count(null), count(distinct 1) from t
select mode() within group (order by b), percentile_disc(0.5) within group (order by s) from t
select i from t order by i desc
select i from t order by x nulls first, i
select i as x from t order by x
select i as x from t order by x + 0, 1
select i % 2 as p, count(*) from t group by p order by count desc, p
select i, s from t group by i
select s from t where count(*) > 1
select sum(count(*)) from t
select distinct b from t order by i
select i from t order by 2
select i from t order by i limit all offset 1
select i from t order by i limit null
select i from t order by i offset 1 fetch first 2 rows only
select i from t order by i fetch first row only
select i from t limit -1
select s + 1 from t
select i from t where s = 1
select i from t where i
select i from t where i = 'one'
select i from t where i = '1' or x = ' 2.5 ' or b = 'no' order by i
select (select i from t)
select (select i from t where false), exists (select 1 from t where false)
select 'a' || 1, 'a' || null, concat('a', null, 2.5), x || '', i::text, b::text from t order by i
select length('温度'), upper('e'), reverse('ab'), position('度' in '温度'), strpos('a', 'b'), strpos('a', '')
select substring('hello' from 0 for 3), substr('hello', -1), substr('hello', 4, 9), left('hello', -2), right('hello', -2)
select substr(s, i::int, i::int), left(s, i::int), right(s, i::int), strpos(s, s), strpos('xa%', s), substr('hello', i::int), starts_with('a%', s) from t order by i
select substr('hello', 1, -1)
select trim('  a '), trim(leading 'x' from 'xax'), rtrim('axy', 'yx'), lpad('ab', 4, '0'), rpad('abc', 2)
select split_part('a/b', '/', 2), split_part('a/b', '/', 3), split_part('a/b', '/', -1), replace('a.b', '.', '$1')
select s like 'a\%', s like 'a_', s not like 'a!%' escape '!', s ilike 'B%', s like '.', s ~ '^a', s !~* 'b' from t order by i
select regexp_replace('a1b22', '([0-9]+)', '<\1>', 'g'), regexp_replace('aA', 'a', '$', 'i')
select ('{"a": [1, "x"]}'::json -> 'a') ->> 1, '[null]'::json ->> 0, '[1]'::json ->> 5
select '12'::int, ' 1e3 '::float, 'yes'::bool, 1::bool, true::int, cast('2.5' as double precision)
select s::int from t
select 1e30::bigint
select greatest(1, null, 2.5), least(null, null), nullif(1, 1), coalesce(null, 'a'), case i when 1 then 'one' end from t order by i
select case when b then 1 else 'x' end from t
select (ts + interval '1 month')::text, (ts - interval '1 year 2 days')::text, (ts + '90 minutes')::text from t order by i
select (ts - timestamp '2026-01-01')::text, ts::date::text, ts::date - date '2026-01-01', (ts::date + 1)::text from t order by i
select extract(epoch from ts), extract(second from ts), extract(isodow from ts), date_part('quarter', ts) from t order by i
select date_trunc('week', ts)::text, date_trunc('quarter', ts)::text, date_trunc('year', ts)::text from t order by i
select date_bin('7 minutes', ts, '2001-01-01')::text, to_char(ts, 'YYYY-MM-DD"T"HH24:MI:SS.MS Mon') from t order by i
select (ts at time zone 'America/New_York')::text, (ts at time zone 'UTC' at time zone 'Asia/Tokyo')::text from t order by i
select to_timestamp(1.5)::text, (interval '1 hour' * 2.5)::text, extract(epoch from interval '1.5 days'), (-interval '5 minutes')::text
select avg(ts - ts)::text, (max(ts) - min(ts))::text, sum(interval '1 second')::text from t
select '2026-02-30'::timestamp
select row_number() over w, sum(x) over w, count(*) over (), lag(1) over w from t window w as (order by i) order by i
select i, max(b::int) over (order by i rows between 5 following and 6 following) from t order by i
select sum(x) over (order by i), rank() over (order by i) from t where false
select row_number() from t
select i from t where row_number() over () = 1
select a.i, c.k from t a left join (select i, 1 as k from t where i = 1) c on a.i = c.i order by 1
select count(*) from t a cross join t c, t d where a.i = d.i
select * from (select i, x from t) a natural full join (select i + 1 as i from t) c order by 1, 2
select i from t a join t c on true
select count(*) from t a left join t c on false
select count(*) from (t a join t c on a.i = c.i) left join t d on d.i > c.i
select 1 union select 2.5 union all select null order by 1
select 1 union select 2 intersect select 3 order by 1
select 1 except select 1 union select 2
select 1 union all (select i from t order by i limit 1) order by 1 limit 5
select i from t union select s from t
with a as (select 1 as v), b (w) as (select v + 1 from a) select * from a, b
select (select count(*) from t c where c.i <= a.i and exists (select 1 from t d where d.i = a.i + c.i)) from t a order by i
select b, (select count(*) from t c where c.b = a.b) from t a group by b order by b
select (select a.i + 1), (select sum(c.x) from t c where c.i < a.i) from t a order by i
select I, T.X, "i" + 1 from T order by I
select 1,
select from where
select (x * 3)::bigint % 49, trunc(x / 0.7), floor(x / 7), i * 49 % 49, i * 49 % i from t order by i
select ts::time, ts::time between '02:00' and '10:20', cast(ts as time) >= time '2:30', ts::time + interval '23 hours' from t order by i
select ts::time - '03:00', ts::time - time '03:00', extract(hour from ts::time), ts::date + time '06:00', ts::time::text from t order by i
select min(ts::time), count(*) filter (where ts::time in ('02:30', '04:00')) from t
select '25:00'::time
select ts + (i || ' hours')::interval, ts::timestamp(0), ts::timestamp(1) from t order by i
select round(corr(x, i)::numeric, 9), covar_samp(x, i), covar_pop(x, i), regr_slope(x, i), regr_intercept(x, i), regr_count(x, i) from t
select corr(x, 0 * i + 1), regr_slope(x, 0 * i + 1), regr_slope(1, i), regr_r2(1, i), corr(1, i), regr_r2(x, i), covar_pop(x, i) filter (where false) from t
select b, regr_slope(x, i) over (), covar_pop(x, i) over (partition by b) from t order by i
select (i, s) in ((1, 'a%'), (2, 'x')), (i, x) not in ((3, 1), (2, null)), (i, x) > (2, -4), (i, x) <= (3, 0), (i, x) <> (3, 1), (i, b) is distinct from (null::int, null::bool) from t order by i
select (b, i) in (select b, max(i) from t group by b), (b, i) not in (select b, i from t where i < 3), (b, i) in (select b, i from t where false) from t order by i
select (i, x) in (select g, g + 1.5 from generate_series(1, 300) g), (i, b) in (select i, b from t u where u.s = t.s) from t order by i
select (i, x) = (1, 2, 3) from t
select count(distinct (b, s)), count(distinct (b, null::int)) from t
select b, s, count(*) from t group by (b, s) order by 1, 2
select i = any(array[1, 2]), i <> all(array[1, null]), s like any (array['a%', 'b']), s not like all (array['a%', 'b']), s not like any (array['a%', '%']) from t order by i
select i & 2, i | 4, i # 1, i << 4, -9 * i >> 1, (i & 1) = 1, i & 1 = 1, 1 + i << 2 from t order by i
select width_bucket(x, 0, 49, 7), width_bucket(x, 10, -10, 4) from t order by i
select g, count(i) from generate_series(0, 5, 2) g left join t on i = g group by g order by g
select * from generate_series(timestamp '2026-01-01', '2026-01-01 01:00', '25 min') as g (at) where at > '2026-01-01' order by at
select count(*), min(g), (select count(*) from generate_series(2, 1)), (select sum(generate_series) from generate_series(3, 1, -1)) from generate_series(1, 1000) g
select * from generate_series(1, 2, 0)
select to_char(ts, 'Day|FMDay|DY|month|MON|Q|IYYY-IW-ID|FMDD.FMMM|HH12 am'), to_char(ts, '""') from t order by i
select to_date('25.10.2026', 'DD.MM.YYYY'), to_timestamp('2026-10-25 10:00:01.5', 'YYYY-MM-DD HH24:MI:SS.MS') at time zone 'UTC', make_date(2026, 2, 3), make_timestamp(2026, 1, 2, 3, 4, 5.5)
select make_date(2026, 2, 30)
select to_date(s, 'YYYY') from t
select date_trunc('day', ts at time zone 'UTC', 'America/New_York') at time zone 'UTC', date_trunc('hour', (ts + interval '4 hours') at time zone 'UTC', 'America/New_York') at time zone 'UTC' from t order by i
select timestamp '2026/1/2 3:04', timestamp without time zone '2026-1-2', timestamp with time zone '2026-10-25 02:30 Europe/Berlin' at time zone 'UTC'
select concat_ws('-', s, i, null, b), initcap('pump_ONE 2nd ' || s), substring('ab12' || s from '[0-9]+'), substring(s from '(a)%'), regexp_like(s, '^a'), E'a\tb' from t order by i
select b, s, sum(x), count(distinct i) from t group by rollup (b, s) order by 1, 2, 3, 4
select b, i % 2, count(*) from t group by cube (b, i % 2) having count(*) < 4 order by 1, 2, 3
select b, s from t where false group by rollup (b, s)
select i, b, s, sum(count(*)) over () from t group by i, rollup ((b, s)) order by 1, 2, 3
select percentile_cont(0.25) within group (order by ts - timestamp '2026-01-01') from t
