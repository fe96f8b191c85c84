units: [php-fpm, "php[0-9]*-fpm"]
listens: true
workers: [www-data, apache, http]
foreground: {check: [-t], reload: USR2}
files: [--fpm-config, -y, -c, -p]
running: {brackets: true, hides: [-c, -p], usual: [/etc/php/*/fpm/php-fpm.conf, /etc/php-fpm.conf, /usr/local/etc/php-fpm.conf]}
installs:
  - program: /usr/sbin/php-fpm$VERSION
    pidfile: /run/php/php$VERSION-fpm.pid
    config: {command: [$PROGRAM, -t, $ARGS]}
