units: [nginx]
listens: true
workers: [www-data, nginx, http, nobody]
foreground: {check: [-t], reload: HUP}
installs:
  - program: /usr/sbin/nginx
    pidfile: /run/nginx.pid
    config: {command: [$PROGRAM, -t]}
