sets:
  stopping-verb: stop disable mask kill down del delete remove freeze force-stop zap
  login-service: >-
    ssh sshd dropbear networking network NetworkManager network-manager systemd-networkd systemd-logind systemd-resolved dbus
    tailscaled wg-quick@* dhcpcd net.eth0 ssh@* sshd@* user@* tmux herdr
  package-manager: apt apt-get dnf yum zypper apk
  uplink: eth* en* wl* bond*

tools:
  systemctl: {values: -H -M -s -t -p -n -o --host --machine --signal --type --property --kill-whom --root, dry_run: --dry-run -h}
  service: {aliases: rc-service invoke-rc.d update-rc.d}
  shutdown: {dry_run: -c -k --show}
  reboot: {aliases: halt poweroff, dry_run: -w --wtmp-only}
  nginx: {values: -s -c -g -p}
  ip: {one_dash: true}
  iptables: {aliases: ip6tables, values: -j -t --jump --dport}
  ufw: {dry_run: --dry-run}
  firewall-cmd: {values: --remove-service --remove-port}

rules:
  - id: service-stop-login
    message: This stops a service that logins depend on, and can lock everyone out.
    instead: Check the configuration and reload the service.
    match:
      - service:control --verb=<stopping-verb> <login-service>
      - ip l|link s|set ... <uplink> ... down
      - ip l|link s|set down ... <uplink>
      - ip l|link|a|addr|address del|delete ... <uplink>
      - route del|delete default
      - networkctl|wg-quick down
      - dhclient -r
      - ip r|route del|delete|flush default|all|table
      - ip a|addr|address flush
      - ifconfig * down
      - ifdown
      - <package-manager> remove|purge|autoremove|erase|del ... openssh-server|openssh !-s|--simulate|--dry-run
      - dpkg|rpm|pacman -r|-P|-e|-R|--remove|--purge ... openssh-server|openssh
      - nmcli n|net|networking off
      - nmcli c|con|conn|connection|d|dev|device down|disconnect|delete
      - tailscale down|logout
      - iptables -P|--policy INPUT|OUTPUT DROP
      - iptables -A|-I --dport=22|ssh -j|--jump=DROP|REJECT !-s|--source
      - iptables -A|-I -j|--jump=DROP|REJECT INPUT|OUTPUT $ !--dport
      - iptables -F|--flush !-t
      - nft flush ruleset
      - ufw deny|reject 22|22/tcp|ssh|OpenSSH
      - ufw delete allow 22|22/tcp|ssh|OpenSSH
      - ufw reset
      - firewall-cmd --panic-on
      - firewall-cmd --remove-service|--remove-port=ssh|22/tcp
      - fuser -k 22/tcp
    deny: [systemctl mask ssh.socket, /etc/init.d/ssh stop, "systemctl stop 'ssh*'", rc-update del sshd, ip link set dev eth0 down]
    allow: [systemctl restart sshd, systemctl stop sshguard, systemctl enable --now ssh, ip link show eth0]

  - id: service-stop-host
    message: This shuts down or restarts the host, or ends every session on it.
    instead: Leave it to an operator.
    match:
      - shutdown|reboot|openrc-shutdown
      - systemctl poweroff|reboot|halt|kexec|soft-reboot|suspend|hibernate|hybrid-sleep|suspend-then-hibernate|switch-root|rescue|emergency
      - systemctl isolate|start rescue*|emergency*|poweroff*|reboot*|halt*|shutdown.target
      - init|telinit 0|1|6|s
      - loginctl terminate-*|kill-*
      - kexec -e|--exec
      - killall5
      - file:write /proc/sysrq-trigger
    deny: [sudo reboot, systemctl -i poweroff, init 0, echo b > /proc/sysrq-trigger]
    allow: [shutdown -c, man reboot, systemctl list-dependencies reboot.target]

  - id: service-bypass-sermo
    message: Sermo manages this service, and this would go round its locks and guards.
    instead: Use sermo request stop SERVICE, or sermo request restart SERVICE.
    match:
      - service:control --managed --verb=<stopping-verb>|*restart|force-reload|quit|shutdown
      - process:signal --managed !--signal=hup|1|usr1
    deny: [systemctl restart nginx, service web stop, pkill ngin, kill -9 812, nginx -s quit, kill $(cat /run/nginx.pid)]
    allow: [sermo request stop web, systemctl status nginx, kill -0 812, kill 8120, ssh other systemctl stop nginx]
