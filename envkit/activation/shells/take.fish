set -gx _ENVKIT_LEASE @helper@
if test -x $_ENVKIT_LEASE
    $_ENVKIT_LEASE take
end
