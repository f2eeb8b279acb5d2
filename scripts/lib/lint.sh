# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# The linters. Each lint_NAME takes any files, checks those of its kind, and fails on any finding.
# They run at the top of the source tree, and BUILD names a configured build.

# shellcheck disable=SC2034
LINTERS=(includes format shell python types script manual tidy)

all_sources() {
	if [[ -e .git ]] && git rev-parse 2>/dev/null; then
		git ls-files --cached --others --exclude-standard
	else
		find . \( -name .git -o -name build -o -name build-aux -o -name autom4te.cache \) -prune -o \
			-type f ! -name configure -printf '%P\n'
	fi
}

# Prints those of the files whose name matches $1 or whose interpreter matches $2.
of_kind() {
	local name=$1 interpreter=$2 file first
	for file in "${@:3}"; do
		[[ -f $file ]] || continue
		first=
		[[ -z $interpreter || ${file##*/} == *.* ]] || read -r first <"$file" || true
		if [[ $file =~ $name || $first =~ ^#!.*[/\ ]($interpreter)$ ]]; then
			echo "$file"
		fi
	done
}

for_each_batch() {
	xargs --delimiter='\n' --no-run-if-empty "$@"
}

lint_includes() {
	of_kind '\.[ch]$' '' "$@" | for_each_batch scripts/check-includes
}

lint_format() {
	of_kind '\.[ch]$' '' "$@" | for_each_batch clang-format --dry-run --Werror
}

lint_shell() {
	of_kind '\.(sh|bash)$' 'sh|bash' "$@" | for_each_batch shellcheck --external-sources \
		--source-path=SCRIPTDIR
}

lint_python() {
	of_kind '\.py$' python3 "$@" | for_each_batch flake8
}

check_types() {
	sed '/^tests\//d' | MYPYPATH=scripts/lib for_each_batch --max-args="$1" mypy --strict \
		--cache-dir="$BUILD/mypy" --config-file= --no-error-summary
}

# To mypy every script is the module __main__, so it takes those one by one.
lint_types() {
	of_kind '\.py$' '' "$@" | check_types 1000 && of_kind '^$' python3 "$@" | check_types 1
}

# A Node.js that is not Debian's own does not look where Debian keeps eslint's modules.
lint_script() {
	of_kind '\.js$' '' "$@" | NODE_PATH=/usr/share/nodejs for_each_batch eslint --format=unix \
		--max-warnings=0
}

lint_manual() {
	local findings
	findings=$(of_kind '^docs/man/' '' "$@" | for_each_batch --max-args=1 groff -t -man -ww -z 2>&1) &&
		[[ -z $findings ]] && return
	echo "$findings"
	return 1
}

# Kernel code cannot be parsed without a kernel's own flags. sparse checks it, in the guest suite.
lint_tidy() {
	make -s -C "$BUILD" compile_flags.txt || return
	of_kind '\.c$' '' "$@" | sed -E '/^(module|tests\/vm\/(kernel|units))\//d' |
		for_each_batch --max-args=8 --max-procs="$(nproc)" clang-tidy --quiet -p "$BUILD" 2>&1 |
		sed '/^[0-9]* warnings\? generated/d'
}
