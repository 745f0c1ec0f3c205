//! The interpreter that defines what hopt's IR means.
