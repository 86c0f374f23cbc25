# Runs in a job, on busybox or coreutils, and answers requests about its files.
# A request is four lines: a verb and three arguments, escaped for printf's %b.
# An answer is what the verb printed, a NUL, its exit status, and another NUL.

export LC_ALL=C TZ=UTC0
cd "${HOME:-.}" 2>/dev/null

# No name holds a slash, so in a listing one after a line break begins an entry.
entry='/%f %h %s %u %g %X %Y %n'

there() { [ -e "$1" ] || [ -L "$1" ]; }

refuse() { echo "$1"; return 1; }

# xargs is no part of coreutils, and slim images lack it.
describe() {
  if command -v xargs >/dev/null; then
    printf '%s\0' "$@" | xargs -0 stat -c "$entry" --
  else
    stat -c "$entry" -- "$@"
    # From 126 on it did not start, as with too many names.
    [ $? -lt 126 ] || for name; do stat -c "$entry" -- "$name"; done
  fi
}

perform() {
  case $1 in
    home) pwd ;;
    stat) stat -L -c "$entry" "$2" ;;
    lstat) stat -c "$entry" "$2" ;;
    list)
      [ -d "$2" ] || { stat -L "$2" >/dev/null && refuse 'Not a directory'; return; }
      [ -r "$2" ] && [ -x "$2" ] || { refuse 'Permission denied'; return; }
      # A pattern that matches nothing stays as it is, and fails alone.
      (cd "$2" && describe . .. .[!.]* ..?* * 2>/dev/null; :) ;;
    open)
      [ -d "$2" ] && { refuse 'Is a directory'; return; }
      case $3 in *x*) there "$2" && { refuse 'File exists'; return; } ;; esac
      if there "$2"; then
        case $3 in *r*) [ -r "$2" ] || { refuse 'Permission denied'; return; } ;; esac
        case $3 in *t*) true >"$2" ;; *w*) true >>"$2" ;; esac
      else
        case $3 in *c*) (umask 077; true >"$2") && chmod "$4" "$2" && echo new ;; *) stat "$2" ;; esac
      fi ;;
    umask) umask ;;
    mkdir) mkdir -m "$3" "$2" ;;
    remove) stat "$2" >/dev/null && rm -f "$2" ;;
    rmdir) rmdir "$2" ;;
    rename) if there "$3"; then refuse 'File exists'; else mv "$2" "$3"; fi ;;
    replace) mv -f -T "$2" "$3" ;;
    symlink) ln -s -T -- "$2" "$3" ;;
    link) ln -T "$2" "$3" ;;
    readlink) stat "$2" >/dev/null && readlink "$2" ;;
    realpath) readlink -f "$2" || refuse 'No such file or directory' ;;
    truncate) dd if=/dev/null of="$2" bs=1 seek="$3" ;;
    chmod) chmod "$3" "$2" ;;
    chown) chown "$3" "$2" ;;
    touch) touch -c -a -t "$3" "$2" && touch -c -m -t "$4" "$2" ;;
    statvfs) stat -f -c '%s %S %b %f %a %c %d %l' "$2" ;;
    sync) sync "$2" ;;
  esac
}

# The dots keep line breaks at the end of an argument.
while read -r verb && IFS= read -r a && IFS= read -r b && IFS= read -r c; do
  case $a$b in
    *\\*) a=$(printf %b. "$a") b=$(printf %b. "$b"); a=${a%.} b=${b%.} ;;
  esac
  perform "$verb" "$a" "$b" "$c" 2>&1 </dev/null
  printf '\0%s\0' $?
done
