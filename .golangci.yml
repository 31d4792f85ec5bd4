version: "2"
linters:
  default: standard
  enable: [copyloopvar, misspell, unconvert, wastedassign]
  settings:
    misspell:
      mode: restricted
      ignore-rules: [licence]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
