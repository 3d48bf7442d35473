if command -q uname; and test (uname -m) = @other@
    printf '%s\n' @message@ >&2
    return 1
end
