proc ModulesHelp {} {puts stderr @help@}
if {[module-info mode load] && [info exists env(ENVKIT_ACTIVE)] && $env(ENVKIT_ACTIVE) ne @path@} {
    error "envkit: $env(ENVKIT_ACTIVE) is active. Unload or deactivate that first."
}
# Each user's caches go to the first of these whose variables are set, and that is there.
set _envkit_cache ""
foreach parts [list @prefixes@] {
    set folder ""
    foreach {text variable} $parts {
        append folder $text
        if {$variable eq ""} continue
        if {![info exists env($variable)] || $env($variable) eq ""} {
            set folder ""
            break
        }
        append folder $env($variable)
    }
    if {$folder ne "" && ([file writable $folder] || [file writable [file dirname $folder]])} {
        set _envkit_cache $folder/envkit/cache
        break
    }
}
if {$_envkit_cache ne ""} {
    if {[module-info mode load]} {
        catch {file mkdir $_envkit_cache/huggingface $_envkit_cache/cuda}
        catch {exec chmod go-rwx -- $_envkit_cache/huggingface}
    }
    foreach {name below} [list @caches@] {
        if {![info exists env($name)] || $env($name) eq "$_envkit_cache$below"} {
            setenv $name $_envkit_cache$below
        }
    }
}
