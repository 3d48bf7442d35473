set -gx _ENVKIT_MODULES @helper@
$_ENVKIT_MODULES fish make-room | source
$_ENVKIT_MODULES fish load | source
$_ENVKIT_MODULES fish compare | source
$_ENVKIT_MODULES fish check; or return 1
