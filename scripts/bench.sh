#!/usr/bin/env bash
# Builds the benchmark's contenders and runs the harness with the given flags (-help lists them).
# It needs a broker, bin/processor and RocksDB's CGO flags, which `make bench` supplies.
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

# build_peer DIR compiles a Maven project and gathers its jars, unless they are up to date.
build_peer() {
	local dir=$1 stamp=$1/target/built
	if [ -f "$stamp" ] && [ -z "$(find "$dir/pom.xml" "$dir/src" bench/jvmcommon -newer "$stamp")" ]; then
		return
	fi
	echo "Building $dir" >&2
	rm -rf "$dir/target"
	mvn --batch-mode --quiet --file "$dir/pom.xml" compile \
		org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies \
		-DincludeScope=runtime -DoutputDirectory=target/libs >&2
	touch "$stamp"
}

cd "$root"
need_java
build_peer bench/kafkastreams
build_peer bench/flink
go build -o bin/bench-copy ./bench/copy
go build -o bin/bench-weirjob ./bench/weirjob
go build -o bin/bench ./bench
exec bin/bench "$@"
