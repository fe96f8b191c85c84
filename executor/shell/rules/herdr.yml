tools:
  herdr: {values: --session --remote --config, dry_run: -h}

rules:
  - id: block-herdr-server-stop
    message: Stopping the herdr server ends every workspace and agent in it.
    instead: Close only the pane that you opened.
    match: [herdr server stop]
    deny: [herdr --session main server stop]
    allow: [herdr server status]

  - id: block-herdr-session-stop
    message: Stopping a herdr session ends every agent in it.
    instead: Detach from it, or close only the pane that you opened.
    match: [herdr session stop]
    deny: [herdr session stop main --json]
    allow: [herdr session list]

  - id: block-herdr-session-delete
    message: Deleting a herdr session removes its saved state.
    instead: Leave it to the session's owner.
    match: [herdr session delete]
    deny: [herdr session delete --json main]
    allow: [herdr session attach delete]

  - id: block-herdr-workspace-close
    message: Closing a herdr workspace ends every agent in it.
    instead: Close only the pane that you opened.
    match: [herdr workspace close]
    deny: [herdr workspace close w2]
    allow: [herdr workspace list]
