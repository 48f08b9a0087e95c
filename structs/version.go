package structs

// Version is this build's version. The GNUmakefile sets it from git.
var Version = "dev"
