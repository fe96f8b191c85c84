units: [ssh, sshd]
listens: true
spares: true
foreground: {check: [-t], reload: HUP}
files: [-f]
installs:
  - program: /usr/sbin/sshd
    pidfile: /run/sshd.pid
    makes: [/run/sshd]
    config: {command: [$PROGRAM, -t, $ARGS]}
