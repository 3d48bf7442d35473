if {[module-info mode load] && ![catch {exec uname -m} _envkit_machine]} {
    if {$_envkit_machine eq @other@} {error @message@}
}
