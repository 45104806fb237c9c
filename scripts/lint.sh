#!/usr/bin/env bash
# Runs go vet, golangci-lint and shellcheck, fetching the last two into .deps.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"
cd "$root"

tools=$deps/lint/bin
[ -x "$tools/golangci-lint" ] || conda_install "$deps/lint" \
	"The linters come from conda-forge: put micromamba, mamba or conda on the PATH." \
	'golangci-lint=2.12.2' shellcheck

go vet -tags=grocksdb_clean_link,chaos,deploy ./...
CGO_ENABLED=0 go vet ./...
"$tools/golangci-lint" run ./...
"$tools/shellcheck" --external-sources .ci/run scripts/*.sh compose/*.sh
