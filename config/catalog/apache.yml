units: [apache2, httpd]
listens: true
workers: [www-data, apache, http]
foreground: {check: [-t], reload: USR1}
installs:
  - program: /usr/sbin/apache2
    where: /etc/apache2/envvars
    pidfile: /run/apache2/apache2.pid
    config: {command: [/usr/sbin/apache2ctl, configtest]}
  - program: /usr/sbin/httpd
    pidfile: /run/httpd/httpd.pid
    config: {command: [$PROGRAM, -t]}
