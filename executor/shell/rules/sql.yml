tools:
  psql: {aliases: pgcli usql, language: sql, text: -c --command, file: -f --file, values: -h -p -U -d -v -o -F -P -L --host --port --username --dbname --set}
  mysql: {aliases: mariadb mycli mysqlsh, language: mysql, text: -e --execute --init-command, values: -h -P -u -D -S --host --port --user --database, attached: -p}
  mysqladmin: {aliases: mariadb-admin, values: -h -P -u -S --host --user, attached: -p}
  sqlite3: {aliases: sqlite duckdb, one_dash: true, values: -cmd -c -separator -init -nullvalue, dry_run: -readonly}
  sqlcmd: {language: sql, text: -Q -q, file: -i, values: -S -U -P -d}
  sqlplus: {language: sql}
  snowsql: {language: sql, text: -q --query, file: -f}
  clickhouse-client: {language: mysql, text: -q --query}
  clickhouse client: {language: mysql, text: -q --query}
  cockroach sql: {language: sql, text: -e --execute, file: -f --file}
  cqlsh: {aliases: trino hive spark-sql, language: sql, text: -e --execute, file: -f}
  pg_restore: {values: -d -h -p -U -f -j --dbname}
  mongosh: {aliases: mongo, language: mongo, text: --eval, file: -f --file, values: -u -p}
  redis-cli:
    aliases: valkey-cli keydb-cli
    runs: 0
    joins: true
    language: redis
    values: -h -p -a -n -u -s -r -i -d -t --user --pass --pattern --cacert --cert --key --sni --rdb --count

rules:
  - id: sql-drop
    message: This drops a database, a schema, a table or a column, with its data.
    instead: Take a dump first, and make the change in a reviewed migration.
    match:
      - sql:run drop database|schema|table|keyspace|tablespace|owned|dataset|user|role
      - sql:run drop ... cascade
      - sql:run drop external|foreign table
      - sql:run create or replace table|database
      - sql:run alter table ... drop !constraint|default|not|index|key|foreign|primary|check|identity|expression
      - sql:run reset master|binary
      - sql:run purge binary|master logs
      - dropdb|dropuser|pg_dropcluster|pg_resetwal|pg_resetxlog
      - mysqladmin ... drop
      - pg_restore -c|--clean -d|--dbname
    deny: ["psql -Atc 'drop table if exists a, b'", "mysql -psecret <<< 'DROP/**/SCHEMA crm'", "psql -c 'alter table t drop column c'", "psql -c 'do $$ begin drop table t; end $$'", mysqladmin -f drop crm]
    allow: ["psql -c 'drop index idx'", 'psql -c "select ''drop table t''"', "sqlite3 :memory: 'drop table t'", "psql -c 'alter table t alter c drop not null'"]

  - id: sql-every-row
    message: This deletes or overwrites every row of a table.
    instead: Add a WHERE clause, and count the rows with a SELECT first.
    match:
      - sql:run truncate *
      - sql:run alter table ... truncate partition
      - sql:run insert overwrite
      - sql:run delete * !--where
      - sql:run update ... set !--where
    deny: ["psql -c 'delete from t where 1=1'", "mysql -e 'update t set a = (select b from u where id = 1)'", "psql -c 'explain analyze delete from t'", "psql -c 'with d as (delete from t returning *) select 1'"]
    allow: ["psql -c 'delete from t where id = 7'", "psql <<'E'\ndelete from t where \"id\" = 'a'\nE", "psql -c 'begin; delete from t; rollback'", "psql -c 'select * from t for update'", "mysql -e 'select truncate(1.5, 0)'"]

  - id: sql-delete-all
    message: This deletes every row or object of a collection.
    instead: Give a filter, and count what it selects first.
    match: ["code:call --after=all --empty delete"]
    deny: ["python -c 'Order.objects.all().delete()'"]
    allow: ["python -c 'Order.objects.filter(id=7).delete()'"]

  - id: mongo-drop
    message: This drops a database or a collection, or changes every document in one.
    instead: Take a dump first, and give a filter.
    match:
      - code:call dropDatabase|drop_database|drop_collection|dropCollection|dropUser|dropAllUsers
      - code:call --language=mongo drop|shutdownServer
      - code:call --language=mongo --empty remove
      - code:call --empty drop|drop_all
      - code:call --empty deleteMany|updateMany|delete_many|update_many
      - mongorestore|mongoimport --drop !--dryRun
    deny: ["mongosh --eval 'db.users.drop()'", "echo 'db.carts.deleteMany({ })' | mongo shop"]
    allow: ["mongosh --eval 'db.carts.deleteMany({old: true})'", "mongosh --eval 'db.log.find({op: \"drop()\"})'"]

  - id: redis-flush
    message: This erases keys wholesale, or stops the server.
    instead: Delete the keys that you mean by name.
    match:
      - redis:run flushall|flushdb|shutdown
      - redis:run call * flushall|flushdb
      - redis:run del|unlink <unknown>&!*:* $
      - redis:run replicaof|slaveof !no
      - redis:run debug segfault
      - redis:run cluster reset
      - redis:run eval ... *call(*flushall*|*call(*flushdb*
      - redis:run eval ... *call(*keys* ... *call(*del*|*call(*unlink*
      - code:call flushall|flushdb
    deny: ["redis-cli -u redis://cache FlushAll async", "printf 'select 2\\nflushdb\\n' | redis-cli", "redis-cli --scan | xargs redis-cli del"]
    allow: ["redis-cli del session:$id", redis-cli get flushall]
