# Take back the changes of whichever envkit environment is active.
if test -x "$_ENVKIT_LEASE"
    $_ENVKIT_LEASE release
end
set -eg _ENVKIT_LEASE
for _envkit_name in (string split -n , -- "$_ENVKIT_CHANGED")
    set -l added _ENVKIT_ADDED_$_envkit_name
    set -l old _ENVKIT_OLD_$_envkit_name
    set -l new _ENVKIT_NEW_$_envkit_name
    if set -q $added
        set -l folders $$_envkit_name
        for folder in (string split : -- "$$added")
            if set -l place (contains -i -- $folder $folders)
                set -e folders[$place]
            end
        end
        if set -q folders[1]
            set -gx $_envkit_name $folders
        else
            set -eg $_envkit_name
        end
    else if test "$$_envkit_name" = "$$new"
        if set -q $old
            set -gx $_envkit_name $$old
        else
            set -eg $_envkit_name
        end
    end
    set -eg $added $old $new
end
set -e _envkit_name
if test -x "$_ENVKIT_MODULES"
    $_ENVKIT_MODULES fish unload | source
    $_ENVKIT_MODULES fish restore | source
end
set -eg _ENVKIT_CHANGED _ENVKIT_MODULES _ENVKIT_MODULES_OURS _ENVKIT_MODULES_BEFORE
true
