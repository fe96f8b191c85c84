units: [haproxy]
listens: true
workers: [haproxy]
foreground: {check: [-c]}
files: [-f]
installs:
  - program: /usr/sbin/haproxy
    pidfile: /run/haproxy.pid
    command: [$PROGRAM, -f, /etc/haproxy/haproxy.cfg]
    config: {command: [$PROGRAM, -c, $ARGS]}
