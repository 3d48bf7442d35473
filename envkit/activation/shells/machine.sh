if [ "$(uname -m 2>/dev/null)" = @other@ ]; then
    printf '%s\n' @message@ >&2
    return 1
fi
