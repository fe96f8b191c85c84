_sermo() {
	mapfile -t COMPREPLY < <(sermo __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _sermo sermo
