units: [rsyslog]
foreground: {check: [-N1]}
installs:
  # Its unit is Type=notify, and reports once the inputs are open.
  - program: /usr/sbin/rsyslogd
    pidfile: /run/rsyslogd.pid
    config: {command: [$PROGRAM, -N1]}
