# shellcheck shell=bash
# Shared by the set-up scripts. Everything that they fetch goes under .deps.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
deps=$root/.deps

die() {
	echo "$*" >&2
	exit 1
}

# conda_install DIR ADVICE PACKAGE... installs conda-forge packages in DIR.
# ADVICE is the line to print when the machine has no conda client.
conda_install() {
	local dir=$1 advice=$2 client
	shift 2
	for client in micromamba mamba conda; do
		if command -v "$client" >/dev/null; then
			echo "Installing $* in ${dir#"$root"/}" >&2
			rm -rf "$dir"
			"$client" create --quiet --yes --prefix "$dir" --override-channels --channel conda-forge "$@" >&2
			return
		fi
	done
	die "$advice"
}

# need_java puts a JDK of version 17 or later, and Maven, on the PATH.
need_java() {
	local major
	major=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p') || true
	if [ "${major:-0}" -ge 17 ] && command -v mvn >/dev/null; then
		return
	fi
	[ -x "$deps/java/bin/mvn" ] || conda_install "$deps/java" \
		"Kafka needs Java: install JDK 17 or later and Maven, or put micromamba, mamba or conda on the PATH." \
		'openjdk=21' maven
	export JAVA_HOME=$deps/java/lib/jvm PATH=$deps/java/bin:$PATH
}
