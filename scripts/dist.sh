#!/usr/bin/env bash
# dist.sh JOB OUT builds the main package in the folder JOB, and packs it with its libraries
# as OUT/weir-<version>-linux-<arch>.tar.gz. It needs the CGO flags that `make dist` supplies.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

[ $# -eq 2 ] || die "usage: dist.sh JOB OUT"
job=$1 out=$2
[ -d "$job" ] || die "JOB=$job is not a folder: name the one that holds the job's main package."
[ "$(go list -C "$job" -f '{{.Name}}')" = main ] || die "JOB=$job does not hold a main package."

PATH=$PATH:$deps/patchelf/bin
command -v patchelf >/dev/null || conda_install "$deps/patchelf" \
	"The archive needs patchelf: install it, or put micromamba, mamba or conda on the PATH." patchelf

version=${VERSION:-$(git -C "$job" describe --tags --always --dirty 2>/dev/null || echo dev)}
name=weir-${version//[^A-Za-z0-9._+-]/-}-linux-$(go env GOARCH)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
tree=$stage/$name
mkdir -p "$tree"/{bin,lib} "$out"

go build -C "$job" -ldflags='-s -w' -o "$tree/bin/processor"

# Every library but glibc's, which must match the machine's own loader. Search paths are
# rewritten after linking because other CGO flags would compile nearly every package again.
libraries=$(ldd "$tree/bin/processor")
! grep 'not found' <<<"$libraries" >&2 || die "The binary needs libraries that are missing."
while read -r library path; do
	case $library in libc.so.* | libm.so.* | libdl.so.* | libpthread.so.* | libresolv.so.* | librt.so.*) continue ;; esac
	install --strip --mode=755 "$path" "$tree/lib/$library"
	patchelf --set-rpath "\$ORIGIN" "$tree/lib/$library"
done < <(sed -n 's/^\t\(lib[^ ]*\) => \(.*\) (0x.*/\1 \2/p' <<<"$libraries")
patchelf --set-rpath "\$ORIGIN/../lib" "$tree/bin/processor"

cp "$root/LICENSE" "$tree"
shopt -s nullglob
# add_licences NAME FILE...
add_licences() {
	local to=$tree/licences/$1
	shift
	[ $# -eq 0 ] || { mkdir -p "$to" && cp -R --no-preserve=mode "$@" "$to"; }
}
while read -r module dir; do
	add_licences "$module" "$dir"/{LICEN[CS]E,COPYING,NOTICE}*
done < <(go list -C "$job" -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' | sort -u)
rocksdb=${ROCKSDB_DIR:-$deps/rocksdb}
add_licences . "$rocksdb"/share/licenses/*
for package in "$rocksdb"/conda-meta/*.json; do
	add_licences "$(basename "$package" .json)" "$(sed -n 's/.*"extracted_package_dir": "\(.*\)".*/\1/p' "$package")"/info/licenses/*
done
tar --create --gzip --file "$stage/archive" --directory "$stage" --sort=name --owner=0 --group=0 --numeric-owner --mode=u+rw,go=rX "$name"
mv "$stage/archive" "$out/$name.tar.gz"
echo "$out/$name.tar.gz"
