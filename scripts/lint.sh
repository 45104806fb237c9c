#!/usr/bin/env bash
# Runs go vet, golangci-lint and shellcheck, fetching the last two into .deps.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$root"

tools=$deps/lint/bin
[ -x "$tools/shellcheck" ] || conda_install "$deps/lint" \
	"shellcheck comes from conda-forge: put micromamba, mamba or conda on the PATH." shellcheck
# It is built here, as it refuses code for a newer Go than the one that built it.
GOBIN=$tools go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.16.0

go vet -tags=grocksdb_clean_link,chaos,deploy ./...
CGO_ENABLED=0 go vet ./...
"$tools/golangci-lint" run ./...
"$tools/shellcheck" --external-sources .ci/run scripts/*.sh compose/*.sh
