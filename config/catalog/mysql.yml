units: [mariadb, mysql, mysqld, "mariadb@*", "mysql@*", "mysqld@*"]
database: true
listens: true
grace: 5m
timeout: 10m
# Only the long help reads every option. It also prints their values, so the one password among the last is blanked.
foreground: {check: [--help, --verbose, --loose-wsrep-sst-auth=]}
installs:
  - program: /usr/sbin/mariadbd
    users: [mysql]
    pidfile: /run/mysqld/mysqld.pid
    config: {command: [$PROGRAM, $CHECK], timeout: 1m}
  - program: /usr/libexec/mariadbd
    users: [mysql]
    config: {command: [$PROGRAM, $CHECK], timeout: 1m}
  - program: /usr/sbin/mysqld
    users: [mysql]
    pidfile: /run/mysqld/mysqld.pid
    config: {command: [$PROGRAM, --validate-config], timeout: 1m}
