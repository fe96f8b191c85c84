#!/bin/sh
# A fleet on loopback, in a temporary folder and as any user: a hub of three nodes,
# a witness and five hosts, a rollout, one that halts, and the proof. It takes the
# nine ports from $PORT up.
set -eu
. "$(dirname "$0")/show.sh"
PATH=$(cd "${1:?usage: fleet-demo.sh FOLDER-WITH-SERMO}" && pwd):$PATH
port=${PORT:-24220} hosts='web1 web2 web3 web4 web5' daemons=
dir=$(mktemp -d)
cd "$dir"
umask 077
export SERMO_FLEET="$dir/fleet"

cleanup() {
	for host in $hosts; do
		sermo request stop greeter --config "$dir/$host/sermo.yml" >/dev/null 2>&1 || true
	done
	kill $daemons 2>/dev/null || true
	wait
	rm -rf "$dir"
}
trap cleanup EXIT
trap 'exit 130' INT TERM

# daemon NAME starts a sermod with the configuration on standard input.
daemon() {
	mkdir "$1"
	{ echo 'paths: {runtime: run, state: state}'; echo 'on_demand: false'; cat; } >"$1/sermo.yml"
	sermod --config "$dir/$1/sermo.yml" >"$1/log" 2>&1 &
	daemons="$daemons $!"
}

# await COMMAND... tries a command for a minute or so.
await() {
	end=$(($(date +%s) + 60))
	until "$@" >await.log 2>&1; do
		[ "$(date +%s)" -lt $end ] || { tail await.log ./*/log >&2; exit 1; }
		sleep 0.2
	done
}

ssh-keygen -q -t ed25519 -N '' -C alice -f alice
show 0 sermo fleet init 127.0.0.1:$port 127.0.0.1:$((port + 3)) 127.0.0.1:$((port + 6))
show 0 sermo fleet enrol --label role=web $hosts

printf '\n# start the hub and the hosts\n'
for n in 1 2 3; do
	daemon hub$n <<-EOF
	fleet: {hub: ../fleet/hub/node$n.conf}
	EOF
done
for host in $hosts; do
	echo 'greeting=hello' >$host.conf
	daemon $host <<-EOF
	fleet: {join: ../fleet/members/$host.pem, operators: ../alice.pub}
	services:
	  greeter:
	    command: [sleep, "600"]
	    preflight:
	      config: {command: [awk, '!/^greeting=/ {print "unknown setting " \$0; exit 1}', $dir/$host.conf]}
	EOF
done
await sermo fleet status
daemon witness <<-EOF
fleet: {witness: ../fleet, silence: 4s}
EOF

show 0 sermo fleet request start greeter --all --unstaged --key alice
show 0 sermo fleet status
show 0 sermo fleet request restart greeter --label role=web --parallel 2 --settle 200ms --key alice
printf '\n# break web3.conf\n'
echo 'greting=hi' >>web3.conf
show 1 sermo fleet request restart greeter --label role=web --parallel 2 --settle 200ms --key alice
await sh -c '[ "$(grep -o accepted fleet/witness.json | wc -l)" = 5 ]'
show 0 sermo fleet verify
