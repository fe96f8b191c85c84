#!/bin/sh
# The main job, in a temporary folder and as any user: a gated restart, a refused
# one, their history, and the proof. It uses nginx if that is installed.
set -eu
. "$(dirname "$0")/show.sh"
PATH=$(cd "${1:?usage: demo.sh FOLDER-WITH-SERMO}" && pwd):$PATH:/usr/sbin
dir=$(mktemp -d)
export SERMO_CONFIG="$dir/sermo.yml"

cleanup() {
	sermo request stop "$name" >/dev/null 2>&1 || true
	if pid=$(cat "$dir/run/sermod.pid" 2>/dev/null) && kill $pid 2>/dev/null; then
		flock "$dir/run/sermod.pid" true
	fi
	rm -rf "$dir"
}

if nginx=$(command -v "${NGINX:-nginx}"); then
	name=nginx
	cat >"$dir/nginx.conf" <<-EOF
	daemon off;
	pid nginx.pid;
	events {}
	http {
	  access_log off;
	  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	  server { listen unix:$dir/web.sock; return 200 "hello\n"; }
	}
	EOF
	run="$nginx, -e, stderr, -p, $dir, -c, nginx.conf"
	service="
    command: [$run]
    preflight:
      config: {command: [$run, -t]}
    postflight:
      serves: {unix: $dir/web.sock, send: \"GET / HTTP/1.0\\r\\n\\r\\n\", expect: hello}"
else
	name=greeter
	echo 'greeting=hello' >"$dir/greeter.conf"
	cat >"$dir/greeter" <<-EOF
	#!/bin/sh
	if grep -nv '^greeting=' $dir/greeter.conf; then echo 'greeter: unknown setting'; exit 1; fi
	[ "\$1" = check ] || exec sleep 600
	EOF
	chmod +x "$dir/greeter"
	service="
    command: [$dir/greeter, serve]
    preflight:
      config: {command: [$dir/greeter, check]}"
fi
cat >"$SERMO_CONFIG" <<EOF
paths: {runtime: run, state: state}
services:
  $name:$service
    guards:
      backup: {when: {file: backup.flag}, blocks: [stop, restart]}
EOF
chmod 644 "$SERMO_CONFIG"
trap cleanup EXIT
trap 'exit 130' INT TERM

cd "$dir"
show 0 sermo request start $name
show 0 sermo request restart $name
printf '\n# break %s.conf\n' $name
echo 'servr {}' >>$name.conf
show 1 sermo request restart $name
show 0 sermo events $name
show 0 sermo verify-audit --pubkey state/signing.pub
