units: [caddy]
listens: true
files: [--config]
installs:
  - program: /usr/bin/caddy
    users: [caddy] # as root, validate would create log files that caddy cannot open
    config: {command: [$PROGRAM, validate, --config, /etc/caddy/Caddyfile]}
