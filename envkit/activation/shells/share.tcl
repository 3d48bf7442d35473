# Resolved once, so that an update of the shared environment does not reach a job that is running.
set _envkit_shared [file dirname [file normalize [file join @path@ activate]]]
if {[module-info mode load]} {
    if {![file exists [file join $_envkit_shared @mark@]]} {error @message@}
} elseif {[info exists env(ENVKIT_SHARED)]} {
    set _envkit_shared $env(ENVKIT_SHARED)
}
