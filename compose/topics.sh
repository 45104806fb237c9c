#!/usr/bin/env bash
# topics.sh BROKER TOPIC... creates the topics that are missing. It runs in Kafka's image.
set -euo pipefail
PATH=$PATH:/opt/kafka/bin

for topic in "${@:2}"; do
	kafka-topics.sh --bootstrap-server "$1" --create --if-not-exists --topic "$topic" --partitions 4
done
