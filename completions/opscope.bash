# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
# Completion for opscope's commands. Options and events come from the installed programs.

# Offers those lines of stdin that start with what is typed. Sessions and events come from files
# that anyone may have written, so they never pass through compgen -W, which would expand them.
_opscope_offer() {
	local typed=$1 word quoted
	local before=${2-}
	while IFS= read -r word; do
		printf -v quoted %q "$word"
		[[ $word && $quoted == "$typed"* ]] && COMPREPLY+=("$before$quoted")
	done
	return 0
}

# The same for the last word of a comma list.
_opscope_offer_in_list() {
	local last=${1##*,}
	_opscope_offer "$last" "${1%"$last"}"
}

_opscope_choices() {
	local typed=$1
	shift
	_opscope_offer_in_list "$typed" < <(printf '%s\n' "$@")
}

_opscope_session_dir() {
	local i directory=/var/lib/oprofile
	[[ -d oprofile_data ]] && directory=oprofile_data
	for ((i = 1; i < ${#COMP_WORDS[@]}; i++)); do
		[[ ${COMP_WORDS[i]} == --session-dir ]] || continue
		directory=${COMP_WORDS[i + 1]-}
		[[ $directory == = ]] && directory=${COMP_WORDS[i + 2]-}
	done
	printf '%s\n' "${directory/#\~/$HOME}"
}

_opscope_sessions() {
	local folder
	for folder in "$(_opscope_session_dir)"/samples/*/; do
		folder=${folder%/}
		[[ -d $folder ]] && printf '%s\n' "${folder##*/}"
	done
}

_opscope_recorded_events() {
	opreport --session-dir="$(_opscope_session_dir)" --merge=all 2>/dev/null |
		sed -n 's/^Counted \([^ ]*\) events .*/\1/p'
}

_opscope_known_events() {
	ophelp 2>/dev/null | sed -n 's/^\([^[:space:]]*\): (.*/\1/p'
}

_opscope_options() {
	"$1" --help 2>&1 | grep -oE '^ +(-., )?--[a-z][a-z0-9-]*=?' | grep -oE -- '--.*' | sort -u
}

# The help lists them as "--format=FORMAT  a, b or c", wrapped, up to the next option.
_opscope_formats() {
	opexport --help 2>&1 | tr -s ' ,\n' '\n' | sed -n '/^--format=/,/^-/p' | grep -v -e '^-' -e '^or$'
}

# Completes the value of an option, or fails if that is left to file names.
_opscope_value() {
	local command=$1 option=$2 typed=$3
	case $command:$option in
	*:--event | *:--events | operf:-e | ocount:-e | opcontrol:-e)
		_opscope_offer_in_list "$typed" < <(_opscope_known_events)
		;;
	operf:--user) _opscope_offer "$typed" < <(compgen -u) ;;
	operf:--session) _opscope_offer "$typed" < <(_opscope_sessions) ;;
	opreport:--sort | opreport:-s) _opscope_choices "$typed" sample total self image app-name symbol debug vma ;;
	*:--merge | opreport:-m | opannotate:-m) _opscope_choices "$typed" cpu lib tid tgid unitmask all ;;
	*:--demangle | opreport:-D | opannotate:-D | opexport:-D) _opscope_choices "$typed" none normal smart ;;
	opreport:--by) _opscope_choices "$typed" process thread comm cgroup cpu host application image file line ;;
	*:--charge) _opscope_choices "$typed" program sampled ;;
	opreport:--tree) _opscope_choices "$typed" callees callers ;;
	*:--color) _opscope_choices "$typed" auto always never ;;
	opexport:--format | opexport:-f) _opscope_offer "$typed" < <(_opscope_formats) ;;
	opexport:--keep) _opscope_choices "$typed" 7d 30d 365d none ;;
	opexport:--value) _opscope_choices "$typed" samples weight ;;
	*:--source) [[ $command != opannotate ]] && _opscope_choices "$typed" auto module perf ;;
	opcontrol:--separate) _opscope_choices "$typed" none lib kernel thread cpu all ;;
	*:--separate) _opscope_choices "$typed" none lib kernel ;;
	*) return 1 ;;
	esac
}

_opscope_term() {
	case $1 in
	session:* | session-exclude:*) _opscope_offer_in_list "${1#*:}" < <(_opscope_sessions) ;;
	event:*) _opscope_offer_in_list "${1#*:}" < <(_opscope_recorded_events) ;;
	time:*) _opscope_choices "${1#*:}" last-1min last-5min last-1h ;;
	*:* | '') ;;
	*)
		_opscope_offer "$1" < <(printf '%s:\n' archive session session-exclude image lib-image \
			image-exclude time event count unit-mask tgid tid cpu comm cgroup host label)
		((${#COMPREPLY[@]})) && _opscope_offer "$1" < <(compgen -f -- "$1")
		;;
	esac
}

_opscope() {
	local command=${1##*/} line=${COMP_LINE:0:COMP_POINT}
	# Bash cuts words at "=" and ":", and replaces only the last piece.
	local word=${line##*[[:space:]]}
	local previous=${line%"$word"}
	previous=${previous%"${previous##*[![:space:]]}"}
	previous=${previous##*[[:space:]]}
	COMPREPLY=()

	if [[ $word == --*=* ]]; then
		_opscope_value "$command" "${word%%=*}" "${word#*=}"
	elif [[ $word == -* ]]; then
		_opscope_offer "$word" < <(_opscope_options "$command")
	elif ! _opscope_value "$command" "$previous" "$word"; then
		case $command in
		opreport | opannotate | oparchive | opexport | opgprof) _opscope_term "$word" ;;
		ophelp) _opscope_offer "$word" < <(_opscope_known_events) ;;
		operf | ocount) [[ $word ]] && _opscope_offer "$word" < <(compgen -c -- "$word") ;;
		esac
	fi
	[[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *[:=] ]] && compopt -o nospace 2>/dev/null
	return 0
}

complete -o default -F _opscope \
	opannotate oparchive opcontrol ocount operf opexport opgprof ophelp opimport oprofiled opreport
