version: "2"
linters:
  default: standard
  enable: [copyloopvar, forbidigo, lll, misspell, unconvert, wastedassign]
  settings:
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: '^lua\.(LTable\.(RawGet|RawGetInt|RawSet|Next|Len|MaxN|ForEach)|LState\.(GetTable|SetTable))$'
          msg: it does not see sparse integer keys; use internal/luavm/tables, or Machine.Set
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      mode: restricted
      ignore-rules: [licence]
  exclusions:
    rules:
      - { linters: [forbidigo], path: internal/luavm/(tables/|machine/index\.go) }
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
