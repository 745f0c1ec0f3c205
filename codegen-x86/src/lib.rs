//! The x86-64 back end of hopt: a JIT and ELF objects.
