# Written by envkit. Source this from tcsh; `deactivate` undoes it.

@enter@
if ($?prompt && ! $?VIRTUAL_ENV_DISABLE_PROMPT) then
    set envkit_prompt = $prompt:q
    set prompt = @label@$prompt:q
endif

set envkit_undo = @deactivate@
alias envkit_deactivate 'source $envkit_undo:q'
alias deactivate envkit_deactivate
