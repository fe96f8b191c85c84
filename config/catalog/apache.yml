units: [apache2, httpd, "apache2@*", "httpd@*"]
listens: true
workers: [www-data, apache, http]
foreground: {check: [-t], reload: USR1}
programs: [apache2, httpd, apachectl, apache2ctl]
omit: [start, -k VALUE]
files: [-f, -d]
running: {variables: {APACHE_CONFDIR: -d}, usual: [/etc/apache2]}
installs:
  - program: /usr/sbin/apache2
    where: /etc/apache2/envvars
    pidfile: /run/apache2/apache2.pid
    command: [/usr/sbin/apache2ctl]
    config: {command: [$PROGRAM, -t, $ARGS]}
  - program: /usr/sbin/httpd
    pidfile: /run/httpd/httpd.pid
    config: {command: [$PROGRAM, -t, $ARGS]}
