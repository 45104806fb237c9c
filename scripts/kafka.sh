#!/usr/bin/env bash
# Runs a single-node Apache Kafka on 127.0.0.1:9092 in the background.
#   kafka.sh up     starts it on an empty log folder, unless it is running
#   kafka.sh down   stops it and removes its data
#   kafka.sh command  prints, a word on each line, the command that runs a class of Kafka's
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

home=$deps/kafka
config=$root/scripts/kafka/server.properties

# The process ID may have been reused since it was written, so check the command too.
running() {
	[ -f "$home/pid" ] && ps -ww -o args= -p "$(cat "$home/pid")" | grep -qF "kafka.Kafka $config"
}

listening() { (: </dev/tcp/127.0.0.1/9092) 2>/dev/null; }

# prepare fetches the jars, and sets java to the command that runs one of their classes.
prepare() {
	fetch_jars kafka "Apache Kafka"
	java=("$(command -v java)" -Xmx1g -XX:+UseParallelGC -cp "$home/libs/*"
		-Dorg.slf4j.simpleLogger.showDateTime=true -Dorg.slf4j.simpleLogger.defaultLogLevel=warn
		-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info)
}

up() {
	running && return
	if listening; then
		die "Another program listens on 127.0.0.1:9092: stop it, or set WEIR_TEST_BROKERS to test against it."
	fi
	prepare
	cd "$home"
	rm -rf data
	"${java[@]}" kafka.tools.StorageTool format --cluster-id d2Vpci10ZXN0LWJyb2tlcg --config "$config" >log 2>&1 ||
		die "Could not format Kafka's storage: see $home/log"
	nohup "${java[@]}" kafka.Kafka "$config" </dev/null >>log 2>&1 &
	echo $! >pid
	for _ in $(seq 600); do
		if grep -q 'Kafka Server started' log; then
			echo "Kafka is up on 127.0.0.1:9092" >&2
			return
		fi
		kill -0 "$(cat pid)" 2>/dev/null || break
		sleep 0.2
	done
	die "Kafka did not start: see $home/log"
}

down() {
	if running; then
		kill -KILL "$(cat "$home/pid")"
		while running || listening; do sleep 0.1; done
	fi
	rm -rf "$home/pid" "$home/data"
}

case ${1:-} in
up) up ;;
down) down ;;
command)
	prepare
	printf '%s\n' "${java[@]}"
	;;
*) die "usage: kafka.sh up|down|command" ;;
esac
