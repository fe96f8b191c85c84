#!/bin/sh
# Installs what the tests and benchmarks need and the machine lacks: the Debian
# packages in each *.packages file here, and then whatever each *.setup fetches.
set -eu
cd "$(dirname "$0")"
missing=
for package in $(sed 's/#.*//' ./*.packages | sort -u); do
	dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed || missing="$missing $package"
done
if [ -n "$missing" ]; then
	[ "$(id -u)" = 0 ] || { echo "run this as root, to install:$missing" >&2; exit 1; }
	# The tests start their own servers, so the packages must not.
	if [ ! -e /usr/sbin/policy-rc.d ]; then
		printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
		chmod +x /usr/sbin/policy-rc.d
		trap 'rm /usr/sbin/policy-rc.d' EXIT
	fi
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends $missing
fi
printf '%s\n' ./*.setup | xargs -n 1 -P 0 env
