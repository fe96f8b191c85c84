units: [postfix, "postfix@*"]
listens: true
programs: [postfix, postmulti]
omit: [start, start-fg, debian-systemd-start]
files: [-c, -i]
running: {hides: [-c, -i]}
installs:
  - program: /usr/lib/postfix/sbin/master
    instance: true
    command: [/usr/sbin/postmulti, -i, $INSTANCE, -p]
    config: &check {command: [$PROGRAM, $ARGS, check], timeout: 1m}
    ready: {command: [/usr/sbin/postmulti, -i, $INSTANCE, -p, status]}
  - program: /usr/lib/postfix/sbin/master
    pidfile: /var/spool/postfix/pid/master.pid
    command: [/usr/sbin/postfix]
    config: *check
    ready: &status {command: [/usr/sbin/postfix, status]}
  - program: /usr/libexec/postfix/master
    pidfile: /var/spool/postfix/pid/master.pid
    command: [/usr/sbin/postfix]
    config: *check
    ready: *status
