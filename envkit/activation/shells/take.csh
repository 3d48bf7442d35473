setenv _ENVKIT_LEASE @helper@
if (-x $_ENVKIT_LEASE:q) $_ENVKIT_LEASE:q take
