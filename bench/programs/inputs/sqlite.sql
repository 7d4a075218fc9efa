-- Fills, indexes, updates, joins, sorts and checks a table.
create table t(id integer primary key, grp int, name text, score real);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 110000)
insert into t select i, i * 7919 % 97, printf('n%05x', i * 2654435761 % 1000003), i * 37 % 1001 / 8.0 from n;
create index by_name on t(name);
begin; delete from t where grp < 50; rollback;
update t set score = score * 2, name = upper(name) where id % 5 = 0;
select grp, count(*), avg(score), max(name) from t group by grp order by 3 desc, 1;
select count(*), sum(a.id * b.grp % 1009) from t a join t b on b.id = a.id * 3 % 110000;
select id, rank() over (partition by grp order by score, id) from t where name like '%a%' order by id;
select json_group_array(name) from (select name from t order by score, id limit 2000);
pragma integrity_check;
