#compdef archmux archmuxctl archmuxd
# Commands and options come from --help, so they are never outdated.

local -a help_command choices
local separator_index=${words[(i)--]}
if [[ $service == archmux ]]; then
  separator_index=1
fi
if ((separator_index < CURRENT)); then
  shift $separator_index words
  ((CURRENT -= separator_index))
  _normal
  return
fi

help_command=($words[1])
[[ $service == archmuxctl && $CURRENT -gt 2 ]] && help_command+=($words[2])
if [[ $PREFIX == -* ]]; then
  choices=($($help_command --help 2>/dev/null | grep -E '^  -' | cut -c1-30 | grep -oE -- '--[a-z-]+'))
  compadd -a choices
elif [[ $service == archmuxctl && $CURRENT == 2 ]]; then
  choices=(${(f)"$($help_command --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
  _describe command choices
else
  _files
fi
