#%Module
# Written by envkit, for Lmod and Environment Modules.
module-whatis @about@
@opening@
# Resolved once, so that an update does not reach a job that is running.
set _envkit_build [file dirname [file normalize [file join @path@ activate]]]
if {[module-info mode load]} {
    catch {exec @lease@ take session}
} elseif {[info exists env(ENVKIT_BUILD)]} {
    set _envkit_build $env(ENVKIT_BUILD)
    if {[module-info mode remove]} {catch {exec @lease@ release session}}
}
@load@
# Keras falls back to /tmp/.keras when its folder is missing or is someone else's.
set keras @keras@
set candidates [list $keras]
catch {set candidates [list [file join $env(HOME) [file readlink $env(HOME)/.keras]] $keras]}
catch {set keras $env(HOME)/.keras}
foreach folder $candidates {
    if {[module-info mode load]} {catch {file mkdir $folder @directories@}}
    if {[file writable $folder]} {
        set keras $folder
        break
    }
}
setenv KERAS_HOME $keras
if {[module-info mode load]} {catch {exec chmod go-rwx -- @private@}}

@changes@
