version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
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
    depguard: # imports point one way: see docs/architecture.md
      rules:
        engine:
          files: ["${base-path}/engine/**", "!$test"]
          list-mode: lax
          allow: [rlserver/engine, rlserver/internal/ascii, rlserver/internal/beat, rlserver/internal/wire]
          deny:
            - { pkg: rlserver, desc: "the engine knows nothing of rules, protocols, disks or peers" }
        limiter:
          files: ["${base-path}/internal/limiter/**", "${base-path}/internal/keyspace/**", "${base-path}/rules/**", "${base-path}/client/**", "!$test"]
          list-mode: lax
          allow: [rlserver/cluster/slotmap]
          deny:
            - { pkg: rlserver/cluster, desc: the Go client links these packages }
            - { pkg: rlserver/persist, desc: the Go client links these packages }
            - { pkg: rlserver/server, desc: the Go client links these packages }
            - { pkg: rlserver/internal/command, desc: the Go client links these packages }
            - { pkg: rlserver/internal/service, desc: the Go client links these packages }
        handlers:
          files: ["${base-path}/internal/command/**", "!$test"]
          list-mode: lax
          allow: [rlserver/cluster/slotmap]
          deny:
            - { pkg: net, desc: a handler cannot see a socket }
            - { pkg: crypto/tls, desc: a handler cannot see a socket }
            - { pkg: rlserver/server, desc: a handler cannot see a socket }
            - { pkg: rlserver/internal/service, desc: use command.Host }
            - { pkg: rlserver/cluster, desc: use the keyspace }
            - { pkg: rlserver/persist, desc: use the keyspace }
        front-ends:
          files: ["${base-path}/server/**", "!$test"]
          list-mode: lax
          allow: [rlserver/cluster/slotmap]
          deny:
            - { pkg: rlserver/cluster, desc: a front end cannot see Raft }
            - { pkg: github.com/hashicorp/raft, desc: a front end cannot see Raft }
            - { pkg: rlserver/persist, desc: a front end cannot see the disk }
            - { pkg: rlserver/internal/datadir, desc: a front end cannot see the disk }
        storage:
          files: ["${base-path}/cluster/**", "${base-path}/persist/**", "!$test"]
          deny:
            - { pkg: rlserver/server, desc: storage knows nothing of protocols }
            - { pkg: rlserver/internal/command, desc: storage knows nothing of protocols }
            - { pkg: rlserver/internal/resp, desc: storage knows nothing of protocols }
            - { pkg: rlserver/internal/service, desc: storage knows nothing of protocols }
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
      - path: ^(server|internal/(command|resp|script|service))/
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
