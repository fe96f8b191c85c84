units: [ssh, sshd]
listens: true
spares: true
foreground: {check: [-t], reload: HUP}
files: [-f]
installs:
  # Run by root, Debian's sshd -t fails while the server is stopped, for want of /run/sshd.
  - program: /usr/sbin/sshd
    where: /etc/debian_version
    pidfile: /run/sshd.pid
    config: {command: [setpriv, --reuid=sshd, --inh-caps=+dac_read_search, --ambient-caps=+dac_read_search, $PROGRAM, -t, $ARGS]}
  - program: /usr/sbin/sshd
    pidfile: /run/sshd.pid
    config: {command: [$PROGRAM, -t, $ARGS]}
