version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - funlen
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - testifylint
    - thelper
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    funlen:
      lines: 100
      statements: 50
    gocognit:
      min-complexity: 32
    gocritic:
      disabled-checks:
        - argOrder # asking whether a constant set holds a character is meant
    thelper:
      test:
        begin: false # subtests take a *testing.T too
    testifylint:
      disable:
        - require-error # a table of cases should report all that fail
  exclusions:
    presets:
      - std-error-handling
    rules:
      # Replies keep Redis's wording, capitals and full stops included.
      - path: ^(server|internal/(command|resp|script))/
        text: "ST1005|error-strings"

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    gofumpt:
      module-path: rlserver
    goimports:
      local-prefixes:
        - rlserver

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
