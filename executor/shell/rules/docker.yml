tools:
  docker: {aliases: podman podman-remote nerdctl finch, values: -H -c -l -n --address --storage-driver --runtime --identity --host --context --config --log-level --connection --url --namespace --root --tlscacert --tlscert --tlskey --filter --format}
  docker ps: {values: -f -n}
  docker container: {}
  docker service: {values: --replicas}
  docker exec: &exec {runs: 1, remote: true, values: -e -u --env --env-file --user --index --detach-keys, chdir: -w --workdir}
  docker container exec: *exec
  docker run: &run
    runs: 1
    remote: true
    chdir: -w --workdir
    values: >-
      -e -u -v -p -h -l -m --env --env-file --user --volume --volumes-from --publish --name --network --net --mount --platform --entrypoint
      --hostname --label --memory --cpus --add-host --link --restart --pull --cap-add --device --gpus --tmpfs --security-opt
      -a -c --attach --cap-drop --cgroupns --cidfile --cpu-shares --cpuset-cpus --dns --expose --group-add --health-cmd --health-interval --ip --ipc
      --log-driver --log-opt --memory-swap --network-alias --pid --pids-limit --pod --shm-size --stop-signal --stop-timeout --sysctl --ulimit --userns --uts
  docker container run: *run
  docker compose:
    aliases: docker-compose podman-compose
    values: -f -p --file --project-name --project-directory --profile --env-file --ansi --progress --parallel
    dry_run: --dry-run
  docker compose down: {values: -t --timeout --rmi}
  docker compose rm: {}
  docker compose exec: *exec
  docker compose run: *run

rules:
  - id: docker-delete-volumes
    message: This deletes volumes, and the data in them.
    instead: Stop the containers and keep the volumes; docker compose down does without -v.
    match:
      - docker volume rm|remove|prune
      - docker compose down|rm -v|--volumes|--volume
      - docker system prune --volumes
      - docker system|machine reset
      - docker machine rm
      - docker kube down --force
      - colima delete
    deny: [podman volume rm -a, docker compose -p shop down -t 5 -v, "docker -H ssh://db1 volume prune", podman system reset -f]
    allow: [docker compose down, docker volume inspect rm, "docker run -v data:/data alpine ls"]

  - id: docker-prune
    message: This deletes every stopped container or unused image on the host, other people's too.
    instead: Remove your own by name.
    match:
      - docker system|container|pod prune
      - docker image prune -a|--all
    deny: [docker system prune -f, docker image prune -af]
    allow: [docker image prune -f, docker builder prune, docker system df]

  - id: docker-remove-all
    message: This stops or removes every container or image on the host.
    instead: Name the ones that you started.
    match:
      - docker rm|rmi|kill|stop ... <everything>
      - docker container|image|pod|network|service|secret rm|remove|kill|stop ... <everything>
      - docker rm|rmi|kill|stop -a|--all
      - docker container|image|pod rm|kill|stop -a|--all
      - crictl rm|rmi|rmp -a|--all
    deny: [docker kill $(docker ps -q), docker images -q | xargs docker rmi -f, podman rm -af]
    allow: [docker rm -f test-db, docker stop $(docker ps -q --filter name=test)]

  - id: docker-swarm-teardown
    message: This takes down a swarm or what is deployed on it.
    instead: Update the service, or leave it to an operator.
    match:
      - docker stack|service|node|secret|config rm|remove|down
      - docker service scale ... *=0
      - docker service update --replicas=0
      - docker swarm leave -f|--force
    deny: [docker stack rm shop, docker swarm leave --force]
    allow: [docker stack ls]
