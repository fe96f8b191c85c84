#!/bin/sh
# A throw-away Debian host with a real init system and real servers. Needs root.
#
#	container.sh build                 make the tree, unless it is cached
#	container.sh systemd|openrc BIN    boot it, with BIN as /usr/local/bin
#
# A booted container prints the pid of its init, for `nsenter --all --target PID`,
# and ends when standard input does. It has its own network, starts no server by
# itself, and forgets all that was written in it.
set -eu
packages='apache2 caddy cron curl dbus haproxy mariadb-server memcached nginx-light openrc openssh-server php-fpm
	postfix postgresql procps redis-server rsyslog systemd systemd-container systemd-sysv'
cache=${XDG_CACHE_HOME:-$HOME/.cache}/sermo-test
tree=$cache/bookworm-$(echo $packages | cksum | cut -d ' ' -f 1)

build() {
	[ ! -d "$tree" ] || return 0
	rm -rf --one-file-system "$tree.new"
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
	unshare --mount mmdebstrap --quiet --variant=apt --include="$(echo $packages)" \
		--dpkgopt=force-unsafe-io --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
		bookworm "$tree.new" "deb ${mirror:-http://deb.debian.org/debian} bookworm main"
	mv "$tree.new" "$tree"
}

# nspawn runs in namespaces of its own. There the container's cgroup is the root
# of a pure version 2 hierarchy, which systemd's freezer needs. The program comes
# from the tree, since installing it would upgrade this machine's systemd.
nspawn() {
	mount -t cgroup2 none /sys/fs/cgroup
	mount -t tmpfs none /run
	LD_LIBRARY_PATH=$(echo "$tree"/usr/lib/*/systemd) exec "$tree/usr/bin/systemd-nspawn" --quiet --directory "$tree" \
		--volatile=overlay --private-network --register=no --keep-unit --link-journal=no --console=pipe "$@"
}

# The file $ready has to be one that the container makes itself. What nspawn makes is
# there too early, and is also seen through a helper process that is about to exit.
boot() {
	cgroup=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)/sermo-test-$$
	mkdir "$cgroup"
	trap clean_up EXIT
	trap exit INT TERM PIPE
	sh -c 'echo 0 >"$0/cgroup.procs" && exec unshare --cgroup --pid --fork --mount-proc "$@"' "$cgroup" "$0" nspawn "$@" </dev/null >&2 &
	until outer=$(pgrep --parent $!) && init=$(pgrep --parent "$outer") &&
		[ -e "/proc/$init/root/$ready" ] && [ -d "/proc/$init/root/run/host" ]; do
		kill -0 $!
		sleep 0.02
	done
	nsenter --all --target "$init" sh -ec "$prepare" >&2
	echo "$init"
	cat >/dev/null
}

clean_up() {
	echo 1 >"$cgroup/cgroup.kill"
	until grep -q 'populated 0' "$cgroup/cgroup.events"; do sleep 0.02; done
	find "$cgroup" -depth -type d -delete
}

case ${1:-} in
build)
	mkdir -p "$cache"
	(flock 9 && build) 9>"$tree.lock"
	;;
systemd)
	ready=run/systemd/private prepare='systemctl start basic.target'
	boot --bind-ro="$2:/usr/local/bin" --boot -- --unit=basic.target --show-status=no
	;;
openrc)
	ready=run/booted prepare='rm -r /etc/runlevels/*/*; mkdir -p /run/openrc /run/lock; touch /run/openrc/softlevel; rc-update -q -u'
	boot --bind-ro="$2:/usr/local/bin" --as-pid2 sh -c ': >/run/booted; exec sleep infinity'
	;;
nspawn) shift && nspawn "$@" ;;
*) echo "usage: $0 build | systemd BIN | openrc BIN" >&2 && exit 64 ;;
esac
