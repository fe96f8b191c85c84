sets:
  every-process: -1 1 systemd init
  session-process: sshd sshd-session tmux tmux:*server wezterm wezterm-gui wezterm-mux-server herdr bermuda

tools:
  kill: {values: -s -n --signal, dry_run: -l -L}
  pkill: {values: -u -U -g -G -P -s -t -F --signal --euid --uid --parent}
  pgrep: {values: -u -U -g -G -P -s -t -F -d}
  killall: {values: -s -u -o -y --signal --user, dry_run: -l --list}
  ps: {values: -C -p -o}

rules:
  - id: block-pkill-tmux-wezterm
    message: This kills sshd, tmux, wezterm, herdr or bermuda, and every session inside.
    instead: Kill the one process that you started, by its pid.
    match:
      - process:signal --by=pkill <session-process> !--signal=usr1
      - process:signal --by=kill <session-process> !--signal=usr1|hup|1
      - process:signal --by=kill tmux|wezterm|wezterm-gui|wezterm-mux-server|herdr|bermuda --signal=hup|1
    deny: [pkill -KILL sshd, "pkill -f 'node|tmux'", pkill -f /usr/bin/herdr, kill $(pidof bermuda), "ps ax | grep '[t]mux' | awk '{print $1}' | xargs kill"]
    allow: [pkill bermuda-helper, pkill -f 'vite --port 3000', pkill --signal 0 tmux, kill 4242, pkill ssh-agent]

  - id: block-killall-tmux-wezterm
    message: This kills sshd, tmux, wezterm, herdr or bermuda, and every session inside.
    instead: Kill the one process that you started, by its pid.
    match: ["process:signal --by=killall <session-process> !--signal=usr1"]
    deny: [killall -9 node wezterm-gui, "killall -r '^her'", "killall 'tmux: server'"]
    allow: [killall bermuda-helper, killall -0 sshd]

  - id: process-kill-everything
    message: This kills init, or every process of a user.
    instead: Kill the one process that you started, by its pid.
    match: ["process:signal <every-process> !--signal=hup"]
    deny: [kill -9 -1, kill 1, pkill -u dev, killall -u dev]
    allow: [kill -1 4242, kill %1, pkill -u dev vite, pkill -P $$]
