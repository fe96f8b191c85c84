units: [rsyslog]
foreground: {check: [-N1]}
files: [-f]
installs:
  # Its unit is Type=notify, and reports once the inputs are open.
  - program: /usr/sbin/rsyslogd
    pidfile: /run/rsyslogd.pid
    config: {command: [$PROGRAM, -N1, $ARGS]}
