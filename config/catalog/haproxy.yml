units: [haproxy]
listens: true
workers: [haproxy]
foreground: {check: [-c]}
files: [-f]
installs:
  - program: /usr/sbin/haproxy
    pidfile: /run/haproxy.pid
    config: {command: [$PROGRAM, -c, -f, /etc/haproxy/haproxy.cfg]}
