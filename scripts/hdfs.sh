#!/usr/bin/env bash
# Runs a real HDFS on 127.0.0.1 for tests, from Hadoop's jars in .deps/hdfs.
#   hdfs.sh fetch     only fetches the jars
#   hdfs.sh run DIR   runs it with its data in DIR, until its standard input ends
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

home=$deps/hdfs

fetch() { fetch_jars hdfs "Apache Hadoop"; }

case ${1:-}:$# in
fetch:1) fetch ;;
run:2)
	fetch
	exec java -Xmx512m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -cp "$home/libs/*" -Djava.io.tmpdir="$2" \
		-Dorg.slf4j.simpleLogger.defaultLogLevel=warn "$root/scripts/hdfs/Cluster.java" "$2"
	;;
*) die "usage: hdfs.sh fetch | run DIR" ;;
esac
