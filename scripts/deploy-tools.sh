#!/usr/bin/env bash
# Makes sure that the programs which internal/deploy runs are in .deps.
#   deploy-tools.sh       Helm, Compose and kcat, for make test
#   deploy-tools.sh all   also Kubernetes, etcd, Prometheus and Kafka's tools, for make deploy-test
set -euo pipefail
# shellcheck source=scripts/lib.sh
. "$(dirname "$0")/lib.sh"

advice="The deployment tests' programs come from conda-forge: put micromamba, mamba or conda on the PATH."

# kcat's package still has its old name.
[ -x "$deps/deploy/bin/helm" ] || conda_install "$deps/deploy" "$advice" \
	'kubernetes-helm=4.2.0' 'docker-compose=5.5.1' 'kafkacat=1.7.1'

[ "${1:-}" = all ] || exit 0

[ -x "$deps/kubernetes/bin/kube-apiserver" ] || conda_install "$deps/kubernetes" "$advice" \
	'kubernetes-server=1.34.3' 'kubernetes-client=1.34.3' 'etcd=3.4.16' 'prometheus=2.34.0'

# The broker's jars have what these need.
if [ ! -d "$deps/kafka-tools" ]; then
	need_java
	mvn --batch-mode --quiet org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
		-Dartifact=org.apache.kafka:kafka-tools:4.4.0 -DoutputDirectory="$deps/kafka-tools" >&2
fi
