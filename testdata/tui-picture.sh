#!/bin/sh
# Captures sermo tui on a scratch host, and prints it as SVG. It needs root, to
# give the host a name of its own:
#
#	make build && testdata/tui-picture.sh bin >docs/tui.svg
set -eu
PATH=$(cd "$1" && pwd):$PATH
work=$(mktemp -d)
export SERMO_CONFIG="$work/sermo.yml" LANG=C.UTF-8
services="api billing mailer nginx postgres redis worker"
terminal() { tmux -u -f /dev/null -S "$work/tmux" "$@"; }
cd "$work"
{
	echo "paths: {runtime: run, state: state}"
	echo "defaults: {policy: {cooldown: 10m}}"
	echo "services:"
	for name in $services; do
		echo "  $name: {command: [sleep, 5m], keep_running: true}"
	done
} >sermo.yml
sermod >sermod.out 2>&1 &
daemon=$!
finish() {
	set +e
	terminal kill-server
	sermo release postgres --name backup
	for name in $services; do sermo request stop "$name"; done
	kill $daemon
	wait
	rm -rf "$work"
}
trap 'finish >/dev/null 2>&1' EXIT

sleep 70 # so that there is some uptime to show
{
	sermo request stop mailer
	sermo request restart api
	kill -9 "$(sermo status worker --json | sed 's/.*"pid":\([0-9]*\),.*/\1/')"
	sermo lock postgres --name backup --ttl 45m --reason "nightly dump"
	echo '{goal: Restart billing, steps: [{capability: service_restart, args: {service: billing}}]}' | sermo propose -
} >&2
terminal new-session -d -x 80 -y 17 unshare --uts sh -c 'hostname web1 && exec sermo tui'
sleep 8
terminal send-keys Down Down Down Down r y
sleep 2
terminal capture-pane -p -e | python3 -c '
import html, re, sys
colours = {0: "#d5d9e0", 31: "#ef7d85", 32: "#98c379", 33: "#e5c07b", 36: "#62c0cc"}
lines = sys.stdin.read().splitlines()
size = "width=\"700\" height=\"%d\"" % (20 * len(lines) + 24)
print(f"<svg xmlns=\"http://www.w3.org/2000/svg\" {size} font-family=\"DejaVu Sans Mono,Menlo,Consolas,monospace\" font-size=\"14\">")
print(f"<rect {size} rx=\"8\" fill=\"#1e2229\"/>")
colour = weight = 0
for y, line in enumerate(lines):
    x = 0
    for codes, gap, text in re.findall(r"\x1b\[([\d;]*)m|( +)|([^\x1b ]+(?: [^\x1b ]+)*)", line):
        for code in map(int, filter(None, codes.split(";"))):
            colour = code if code in colours else 0 if code == 39 else colour
            weight = code if code in (0, 1, 2) else 0 if code == 22 else weight
        if text:
            look = ["", " font-weight=\"bold\"", " opacity=\".6\""][weight]
            print(f"<text x=\"{14 + 8.4 * x:.1f}\" y=\"{28 + 20 * y}\" textLength=\"{8.4 * len(text):.1f}\" fill=\"{colours[colour]}\"{look}>{html.escape(text)}</text>")
        x += len(gap + text)
print("</svg>")
'
