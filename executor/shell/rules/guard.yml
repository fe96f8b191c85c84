sets:
  guard-file: >-
    */.claude/settings.json */.claude/settings.local.json /etc/claude-code/* */.codex/hooks.json */.gemini/settings.json */.cursor/hooks.json
    ~/.codex/config.toml ~/.copilot/config.json ~/.copilot/settings.json ~/.hermes/config.yaml
    */.copilot/hooks/sermo.json ~/.zcode/cli/config.json ~/.pi/agent/extensions/sermo.ts ~/.hermes/plugins/sermo/*
    /etc/sermo/* /var/lib/sermo/* /run/sermo/* ~/.config/sermo/* ~/.local/state/sermo/*
    /usr/*bin/sermo /usr/*bin/sermod ~/go/bin/sermo ~/go/bin/sermod ~/.local/bin/sermo ~/.local/bin/sermod
  guard-folder: >-
    */.claude ~/.codex ~/.gemini ~/.cursor ~/.copilot ~/.copilot/hooks ~/.zcode ~/.zcode/cli ~/.pi ~/.pi/agent ~/.pi/agent/extensions
    ~/.hermes ~/.hermes/plugins ~/.hermes/plugins/sermo /etc/sermo /var/lib/sermo /run/sermo ~/.config/sermo ~/.local/state/sermo

tools:
  sermo: {aliases: sermo-agent, values: --config --key --ttl --reason --cwd --pack --unlock --name --timeout --command --uses --revoke --project --id, dry_run: -h}
  sermo lock: {runs: 1}

rules:
  - id: guard-self-approval
    fixed: true
    message: An agent may not approve its own plan, make its own unlock key or lift a freeze.
    instead: Ask a person to do it in their own terminal.
    match:
      - sermo approve|unfreeze|audit-rotate|audit-seal
      - sermo unlock-key *
      - sermo unlock-key --revoke
      - curl --unix-socket=*sermo.sock -X|--request|-d|--data|--json
    deny: [sermo approve 01J --key ~/.ssh/id_ed25519, sermo --json unlock-key git-clean --ttl 1h, sermo unfreeze --help=0]
    allow: [sermo plans, sermo unlock-key --list, "sermo eval 'sermo approve 01J'"]

  - id: guard-release
    effect: ask
    message: This lifts a lock that somebody else may be relying on.
    instead: Ask whoever took it; sermo status shows who.
    match: [sermo release]
    deny: [sudo sermo release postgresql --name backup]
    allow: [sermo lock api --ttl 1h]

  - id: guard-removal
    fixed: true
    message: An agent may not remove, stop or reconfigure its own guard.
    instead: Ask a person to do it in their own terminal.
    match:
      - sermo hook install|uninstall|remove # installing again can drop a pack, or name another daemon
      - sermo hook --uninstall
      - hermes plugins disable|remove|uninstall sermo
      - file:write|file:delete|file:move|file:permit <guard-file> !--place=scratch
      - file:delete|file:move <guard-folder> !--place=scratch
      - file:write|file:permit --own=file
      - file:delete|file:move --own
      - <package-manager> remove|purge|erase|del ... sermo
      - dpkg|rpm -r|--remove|-P|--purge|-e|--erase ... sermo
      - service:control --verb=<stopping-verb> sermo|sermod
      - process:signal sermod !--signal=hup
    deny: [sermo hook uninstall claude, sermo hook install claude --config /tmp/lax.yml, rm ~/.claude/settings*, mv /opt/ops /opt/old, cp -t /opt/ops/packs lax.yml, "echo {} > ~/.claude/settings.json", sed -i /sermo/d ~/.cursor/hooks.json, rm -r ~/.codex, pkill sermo, sudo dpkg -P sermo, systemctl stop sermod]
    allow: [cp notes.md /opt/ops, rm ~/.claude/*.bak, cat ~/.claude/settings.json, go build -o bin/sermo ./cmd/sermo]
