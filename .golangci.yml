version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    misspell:
      ignore-rules: [prefligth, restrat] # the mistakes that tests make on purpose
  exclusions:
    presets: [std-error-handling] # Close of what was only read, and printing
    rules:
      # It has the shape of a probe's answer. unparam sees that in only some runs, so nolint would be flagged in those.
      - {path: executor/probe/network.go, linters: [unparam], text: refusal}
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
