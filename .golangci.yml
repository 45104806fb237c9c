version: "2"

run:
  build-tags: [chaos, deploy, grocksdb_clean_link]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    errcheck:
      # Closing what was only read, or is being thrown away, has nothing to report.
      exclude-functions:
        - (*os.File).Close
        - (io.ReadCloser).Close
        - (net.Conn).Close
        - os.RemoveAll
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
