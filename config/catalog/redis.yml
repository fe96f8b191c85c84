units: [redis-server, redis, "redis-server@*"]
database: true
listens: true
grace: 5m
timeout: 10m
# Redis has no checker, but one that detaches exits with 0 once it has read its file.
# These options leave the detached copy nothing to open, and it ends by itself.
# Not every build knows tls-port, so it gets an address on which nothing can listen.
foreground:
  check: [
    --daemonize, "yes", --supervised, "no", --port, "0", --bind, "ff02::1",
    --unixsocket, "", --pidfile, /dev/null, --logfile, "",
    --syslog-enabled, "no", --save, "", --appendonly, "no", --cluster-enabled, "no"]
files: [redis-server] # the file is its first argument
installs:
  - program: /usr/bin/redis-server
    users: [redis]
    pidfile: /run/redis/redis-server.pid
    command: [$PROGRAM, /etc/redis/redis.conf]
    config: {command: [$PROGRAM, $ARGS, $CHECK]}
    where: /etc/redis/redis.conf
  - program: /usr/bin/redis-server
    users: [redis]
    command: [$PROGRAM, /etc/redis.conf]
    config: {command: [$PROGRAM, $ARGS, $CHECK]}
  - program: /usr/bin/redis-server
    instance: true
    users: [redis]
    command: [$PROGRAM, /etc/redis/redis-$INSTANCE.conf]
    config: {command: [$PROGRAM, $ARGS, $CHECK]}
