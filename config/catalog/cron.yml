units: [cron, crond, cronie]
spares: true
installs:
  # Cron starts in spite of a bad table, and skips it, so the check only warns.
  - program: /usr/sbin/cron
    pidfile: /run/crond.pid
    config: {command: [/usr/bin/crontab, -n, /etc/crontab], optional: true}
    ready: {process: {exe: /usr/sbin/cron, user: "0"}}
  - program: /usr/sbin/crond
    pidfile: /run/crond.pid
    config: {command: [/usr/bin/crontab, -T, /etc/crontab], optional: true}
