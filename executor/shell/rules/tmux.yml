tools:
  tmux: {values: -L -S -f -c -T -t}
  tmux new-session: &starts {runs: 0, joins: true, language: shell, values: -s -n -t -e -x -y -F -l -p, chdir: -c}
  tmux new: *starts
  tmux new-window: *starts
  tmux neww: *starts
  tmux split-window: *starts
  tmux splitw: *starts
  tmux run-shell: *starts

rules:
  - id: tmux-kill
    message: This ends tmux sessions and all that runs in them, perhaps this one too.
    instead: Send C-c to the pane that you started, or use a server of your own with tmux -L test-NAME.
    match:
      - tmux kill-ser*|kill-ses* !-C !-L|-S=*test*|*scratch*|tmp*|temp*|/tmp/tmp.*
      - tmux kill-window|killw|kill-pane|killp -a
    deny: [tmux kill-serv, tmux kill-session -t main, 'tmux new -d \; kill-server', tmux -L default kill-server]
    allow: [tmux -L test kill-server, tmux kill-pane -t %7, tmux ls]
