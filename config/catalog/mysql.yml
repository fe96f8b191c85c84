units: [mariadb, mysql, mysqld, "mariadb@*", "mysql@*", "mysqld@*"]
database: true
listens: true
grace: 5m
timeout: 10m
# Only the long help reads every option. It also prints their values, so the one password among the last is blanked.
foreground: {check: [--verbose, --help, --loose-wsrep-sst-auth=]}
# The arguments come first, as --defaults-file has to.
installs:
  - program: /usr/sbin/mariadbd
    users: [mysql]
    pidfile: /run/mysqld/mysqld.pid
    config: {command: [$PROGRAM, $ARGS, $CHECK], timeout: 1m}
  - program: /usr/libexec/mariadbd
    users: [mysql]
    config: {command: [$PROGRAM, $ARGS, $CHECK], timeout: 1m}
  - program: /usr/sbin/mysqld
    users: [mysql]
    pidfile: /run/mysqld/mysqld.pid
    config: {command: [$PROGRAM, $ARGS, --validate-config], timeout: 1m}
