if ("`/bin/sh -c 'uname -m 2>/dev/null'`" == @other@) then
    /bin/sh -c 'printf "%s\n" "$0" >&2' @message@
    exit 1
endif
