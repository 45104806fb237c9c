#!/usr/bin/env bash
# generate.sh BROKER TOPIC [SECONDS] writes a reading for each of 100 sensors every second,
# by default until it is stopped. It runs in Kafka's image.
set -euo pipefail
PATH=$PATH:/opt/kafka/bin

for ((second = 0; second != ${3:--1}; second++)); do
	for ((sensor = 0; sensor < 100; sensor++)); do
		# The readings drift upwards, so that there are always new maxima.
		echo "sensor-$sensor:$((second + RANDOM % 100))"
	done
	sleep 1
done | kafka-console-producer.sh --bootstrap-server "$1" --topic "$2" \
	--reader-property parse.key=true --reader-property key.separator=:
