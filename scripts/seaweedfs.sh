#!/usr/bin/env bash
# Makes sure that there is a SeaweedFS in .deps/seaweedfs, which tests run as their S3
# server.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# Version 4.18 holds writes back for its first 15 seconds.
dir=$deps/seaweedfs
[ -x "$dir/bin/weed" ] || conda_install "$dir" \
	"The tests' S3 server, SeaweedFS, comes from conda-forge: put micromamba, mamba or conda on the PATH." \
	'seaweedfs=4.09'
