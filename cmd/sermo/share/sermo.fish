function __sermo_complete
    set -l typed (commandline --current-token --cut-at-cursor)
    sermo __complete (commandline --tokenize --current-process --cut-at-cursor)[2..] "$typed" 2>/dev/null
end
complete --command sermo --no-files --condition 'count (__sermo_complete) >/dev/null' --arguments '(__sermo_complete)'
