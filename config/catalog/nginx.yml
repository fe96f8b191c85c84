units: [nginx]
listens: true
workers: [www-data, nginx, http, nobody]
foreground: {check: [-t], reload: HUP}
files: [-c, -p]
installs:
  - program: /usr/sbin/nginx
    pidfile: /run/nginx.pid
    config: {command: [$PROGRAM, -t, $ARGS]}
