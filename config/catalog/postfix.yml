units: [postfix, "postfix@*"]
listens: true
installs:
  - program: /usr/lib/postfix/sbin/master
    instance: true
    config: {command: [/usr/sbin/postmulti, -i, $INSTANCE, -p, check], timeout: 1m}
    ready: {command: [/usr/sbin/postmulti, -i, $INSTANCE, -p, status]}
  - program: /usr/lib/postfix/sbin/master
    pidfile: /var/spool/postfix/pid/master.pid
    config: &check {command: [/usr/sbin/postfix, check], timeout: 1m}
    ready: &status {command: [/usr/sbin/postfix, status]}
  - program: /usr/libexec/postfix/master
    pidfile: /var/spool/postfix/pid/master.pid
    config: *check
    ready: *status
