# Memcached takes only options, and cannot check them without serving.
units: [memcached]
listens: true
installs:
  - program: /usr/bin/memcached
    users: [memcache, memcached]
    pidfile: /run/memcached.pid
