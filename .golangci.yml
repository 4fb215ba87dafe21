version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    rules:
      # Examples show the usual "defer x.Close()".
      - path: example_test\.go
        linters: [errcheck]
        source: defer
      # Redis 6.2 has no CLUSTER SHARDS.
      - linters: [staticcheck]
        text: ClusterSlots is deprecated
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/heatsink/heatsink]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
