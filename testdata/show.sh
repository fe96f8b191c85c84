# show EXIT-CODE COMMAND... prints a command, runs it and checks how it ends.
show() {
	want=$1 got=0
	shift
	printf '\n$ %s\n' "$*"
	"$@" || got=$?
	[ "$got" = "$want" ] || { echo "$(basename "$0" .sh): that exited $got, not $want" >&2; exit 1; }
}
