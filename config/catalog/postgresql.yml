units: [postgresql, "postgresql@*", "postgresql-[0-9]*"]
aliases: [postgres]
database: true
listens: true
signal: INT # TERM would wait for every client to leave
grace: 5m
timeout: 10m
foreground: {check: [-C, port], reload: HUP}
programs: [postgres, postmaster]
files: [-D]
installs:
  - program: /usr/lib/postgresql/$VERSION/bin/postgres
    instance: true
    users: [postgres]
    pidfile: /run/postgresql/$INSTANCE.pid
    options: /etc/postgresql/$VERSION/$CLUSTER/pg_ctl.conf
    config: {command: [$PROGRAM, -D, /etc/postgresql/$VERSION/$CLUSTER, -C, port]}
    ready: {command: [/usr/bin/pg_isready, --cluster, $VERSION/$CLUSTER], timeout: 5m}
    guards:
      # Only a running server can read pg_hba.conf, and it would not start again with a bad one.
      pg_hba:
        when:
          command:
            - /usr/bin/psql
            - --cluster
            - $VERSION/$CLUSTER
            - -XAtw
            - --dbname=dbname=postgres connect_timeout=3 options=-cstatement_timeout=3s
            - --command=select 'error in pg_hba.conf line ' || line_number || coalesce(', ' || error, '') from pg_hba_file_rules where error is not null
          expect: error in pg_hba.conf line
        no_on: [2] # a server that psql cannot reach may well need the restart
        blocks: [restart, reload]
      # Nor would it without its certificate, of which postgres -C says nothing.
      certificate:
        when:
          command:
            - /usr/bin/psql
            - --cluster
            - $VERSION/$CLUSTER
            - -XAtw
            - --dbname=dbname=postgres connect_timeout=3 options=-cstatement_timeout=3s
            - >-
              --command=select 'ssl needs the missing file ' || setting from pg_file_settings
              where case when applied and name in ('ssl_cert_file', 'ssl_key_file') then (pg_stat_file(setting, true)).size is null end
              and exists (select from pg_file_settings where case when applied and name = 'ssl' then setting::bool end)
          expect: ssl needs the missing file
        no_on: [2]
        blocks: [restart]
  - program: /usr/bin/postgres
    where: /var/lib/pgsql/data
    users: [postgres]
    command: [$PROGRAM, -D, /var/lib/pgsql/data]
    config: {command: [$PROGRAM, $CHECK, $ARGS]}
  - program: /usr/pgsql-$VERSION/bin/postgres
    users: [postgres]
    command: [$PROGRAM, -D, /var/lib/pgsql/$VERSION/data]
    config: {command: [$PROGRAM, $CHECK, $ARGS]}
