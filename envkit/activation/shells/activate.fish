# Written by envkit. Source this from fish; `deactivate` undoes it.

# Leave another environment first, as its `deactivate` is about to be replaced.
if functions -q deactivate
    deactivate
end

@enter@
if test -z "$VIRTUAL_ENV_DISABLE_PROMPT"; and functions -q fish_prompt
    functions -c fish_prompt _envkit_prompt
    function fish_prompt
        # First, so that the user's prompt still sees the last command's status.
        set -l lines (_envkit_prompt)
        printf %s @label@
        string join -- \n $lines
    end
end

function envkit_deactivate
@undo@
if functions -q _envkit_prompt
    functions -e fish_prompt
    functions -c _envkit_prompt fish_prompt
end
functions -e deactivate envkit_deactivate _envkit_prompt
true
end
function deactivate
    envkit_deactivate
end
