#%Module
# Written by envkit, for Lmod and Environment Modules.
module-whatis @about@
conflict envkit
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

@changes@
