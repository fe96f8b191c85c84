units: [docker]
listens: true
spares: true
foreground: {reload: HUP}
files: [--config-file]
installs:
  - program: /usr/bin/dockerd
    pidfile: /run/docker.pid
    config: {command: [$PROGRAM, --validate, $ARGS]}
  # Debian's own package, which before version 23 has no --validate.
  - program: /usr/sbin/dockerd
    pidfile: /run/docker.pid
    config: {command: [$PROGRAM, --validate, $ARGS], optional: true}
