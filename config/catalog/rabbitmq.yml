# RabbitMQ has no check that works on a stopped node. Its process is Erlang's.
units: [rabbitmq-server, rabbitmq]
database: true
grace: 5m
timeout: 10m
installs:
  - program: /usr/lib/erlang/erts-*/bin/beam.smp
    users: [rabbitmq]
    ready: {command: [/usr/sbin/rabbitmq-diagnostics, --quiet, check_running], timeout: 2m}
  - program: /usr/lib64/erlang/erts-*/bin/beam.smp
    users: [rabbitmq]
    ready: {command: [/usr/sbin/rabbitmq-diagnostics, --quiet, check_running], timeout: 2m}
