//! `jprof asprof-layout`, and the command line of its `asprof`.
