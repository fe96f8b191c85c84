units: [php-fpm, "php[0-9]*-fpm"]
listens: true
workers: [www-data, apache, http]
foreground: {check: [-t], reload: USR2}
files: [--fpm-config, -y, -c, -p, --prefix]
running:
  brackets: true
  hides: [-c]
  flags: DFORen
  below: {-p: etc/php-fpm.conf, --prefix: etc/php-fpm.conf}
  usual: [/etc/php/*/fpm/php-fpm.conf, /etc/php-fpm.conf, /usr/local/etc/php-fpm.conf]
installs:
  - program: /usr/sbin/php-fpm$VERSION
    pidfile: /run/php/php$VERSION-fpm.pid
    config: {command: [$PROGRAM, -t, $ARGS]}
