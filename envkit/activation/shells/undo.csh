# Take back the changes of whichever envkit environment is active.
if ($?_ENVKIT_LEASE) then
    if (-x $_ENVKIT_LEASE:q) $_ENVKIT_LEASE:q release
endif
unsetenv _ENVKIT_LEASE
if (! $?_ENVKIT_CHANGED) setenv _ENVKIT_CHANGED ''
foreach _envkit_name ($_ENVKIT_CHANGED:as/,/ /)
    foreach _envkit_part ('' _ENVKIT_ADDED_ _ENVKIT_OLD_ _ENVKIT_NEW_)
        set _envkit_is$_envkit_part = ''
        eval 'set _envkit_has'$_envkit_part' = $?'$_envkit_part$_envkit_name
        eval 'set _envkit_found = $_envkit_has'$_envkit_part
        if ($_envkit_found) eval 'set _envkit_is'$_envkit_part' = $'$_envkit_part$_envkit_name':q'
    end
    if ($_envkit_has_ENVKIT_ADDED_) then
        foreach _envkit_added ("`/usr/bin/env printenv _ENVKIT_ADDED_$_envkit_name | tr : '\n'`")
            set _envkit_kept = '' _envkit_is_left = 1
            foreach _envkit_folder ("`/usr/bin/env printenv $_envkit_name | tr : '\n' || true`")
                if ($_envkit_is_left && x$_envkit_folder:q == x$_envkit_added:q) then
                    set _envkit_is_left = 0
                else
                    if ($%_envkit_kept) set _envkit_kept = $_envkit_kept:q":"
                    set _envkit_kept = $_envkit_kept:q$_envkit_folder:q
                endif
            end
            unsetenv $_envkit_name
            if ($%_envkit_kept) setenv $_envkit_name $_envkit_kept:q
        end
    else if (x$_envkit_is:q == x$_envkit_is_ENVKIT_NEW_:q) then
        unsetenv $_envkit_name
        if ($_envkit_has_ENVKIT_OLD_) setenv $_envkit_name $_envkit_is_ENVKIT_OLD_:q
    endif
    unsetenv _ENVKIT_ADDED_$_envkit_name _ENVKIT_OLD_$_envkit_name _ENVKIT_NEW_$_envkit_name
end
unsetenv _ENVKIT_CHANGED
if ($?_ENVKIT_MODULES) then
    if (-x $_ENVKIT_MODULES:q) then
        alias _envkit_modules '$_ENVKIT_MODULES:q csh'
        eval "`_envkit_modules unload`"
        eval "`_envkit_modules restore`"
        unalias _envkit_modules
    endif
endif
unsetenv _ENVKIT_MODULES*
if ($?prompt && $?envkit_prompt) eval 'set prompt = $envkit_prompt:q'
unset _envkit_* envkit_prompt
unalias deactivate envkit_deactivate
rehash
