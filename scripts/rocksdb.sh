#!/usr/bin/env bash
# Makes sure that there is a RocksDB that grocksdb compiles against: the one in
# $ROCKSDB_DIR, or else conda-forge's in .deps/rocksdb.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

major=11 minor=8 patch=1
dir=${ROCKSDB_DIR:-$deps/rocksdb}
header=$dir/include/rocksdb/version.h

if [ -z "${ROCKSDB_DIR:-}" ] && [ ! -f "$header" ]; then
	conda_install "$dir" \
		"RocksDB is missing: put micromamba, mamba or conda on the PATH, or set ROCKSDB_DIR to an installed RocksDB $major.$minor." \
		"rocksdb=$major.$minor.$patch=*_default"
fi

[ -f "$header" ] || die "ROCKSDB_DIR=$dir has no include/rocksdb/version.h: name the folder that holds RocksDB's include and lib."
part() { awk -v name="ROCKSDB_$1" '$2 == name { print $3 }' "$header"; }
if [ "$(part MAJOR)" -ne $major ] || [ "$(part MINOR)" -lt $minor ]; then
	die "$dir holds RocksDB $(part MAJOR).$(part MINOR), but Weir needs $major.$minor or a later $major.x: unset ROCKSDB_DIR to fetch it."
fi
