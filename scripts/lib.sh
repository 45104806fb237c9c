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

# need_java puts a JDK of version 25 or later, and Maven, on the PATH.
need_java() {
	local major
	major=$(javac -version 2>&1 | sed -n 's/^javac \([0-9]*\).*/\1/p') || true
	if [ "${major:-0}" -ge 25 ] && command -v mvn >/dev/null; then
		return
	fi
	[ -x "$deps/java/bin/mvn" ] || conda_install "$deps/java" \
		"Kafka needs Java: install JDK 25 or later and Maven, or put micromamba, mamba or conda on the PATH." \
		'openjdk=25' maven
	export JAVA_HOME=$deps/java/lib/jvm PATH=$deps/java/bin:$PATH
}

# fetch_jars NAME TITLE puts the jars that scripts/NAME/pom.xml lists in .deps/NAME/libs,
# unless they are up to date. It calls need_java.
fetch_jars() {
	local dir=$deps/$1 pom=$root/scripts/$1/pom.xml
	need_java
	if [ ! "$dir/fetched" -nt "$pom" ]; then
		echo "Fetching $2" >&2
		rm -rf "$dir/libs"
		mvn --batch-mode --quiet --file "$pom" \
			org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies \
			-DincludeScope=runtime -DoutputDirectory="$dir/libs" >&2
		touch "$dir/fetched"
	fi
}
