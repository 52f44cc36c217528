# shellcheck shell=bash
# Completes archmux, archmuxctl and archmuxd. Commands and options come from --help, so they are never outdated.

_archmux_complete_from_list() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}"); }

_archmux_list_options() { "$@" --help 2>/dev/null | grep -E '^  -' | cut -c1-30 | grep -oE -- '--[a-z-]+'; }

# Completes the words from index $1 on as a separate command line.
_archmux_complete_command() {
  if declare -F _command_offset >/dev/null; then
    _command_offset "$1"
  elif ((COMP_CWORD == $1)); then
    mapfile -t COMPREPLY < <(compgen -c -- "${COMP_WORDS[COMP_CWORD]}")
  fi
}

_archmux() {
  local program=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} index
  for ((index = 1; index < COMP_CWORD; index++)); do
    [[ ${COMP_WORDS[index]} != -- ]] || { _archmux_complete_command $((index + 1)); return; }
  done
  case ${program##*/},$COMP_CWORD,$word in
    archmuxctl,1,-* | archmux,1,-* | archmuxd,*,-*) _archmux_complete_from_list "$(_archmux_list_options "$program")" ;;
    archmuxctl,1,*) _archmux_complete_from_list "$("$program" --help | awk '/^  [a-z]/ { print $1 }')" ;;
    archmuxctl,*,-*) _archmux_complete_from_list "$(_archmux_list_options "$program" "${COMP_WORDS[1]}")" ;;
    archmux,*) _archmux_complete_command 1 ;;
  esac
}

complete -o default -F _archmux archmux archmuxctl archmuxd
