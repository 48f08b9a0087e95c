version: "2"

run:
  build-tags: [guest, training, frameworks, traces]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - funlen
    - gocheckcompilerdirectives
    - gocritic
    - godox
    - intrange
    - makezero
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - sloglint
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # Nothing useful can follow a failure to print.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    funlen:
      lines: 70
      statements: -1
    gocritic:
      disabled-checks: [ifElseChain, mapKey, argOrder]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling] # Close, Flush, os.Remove and the like
    rules:
      # A table of cases may be as long as it likes.
      - path: _test\.go
        linters: [funlen, unparam]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/muster/muster]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
