units: [caddy]
listens: true
omit: [run, start, --environ, -e, --watch, -w, --pidfile VALUE]
files: [--config, -c]
installs:
  - program: /usr/bin/caddy
    users: [caddy] # as root, validate would create log files that caddy cannot open
    command: [$PROGRAM, --config, /etc/caddy/Caddyfile]
    config: {command: [$PROGRAM, validate, $ARGS]}
