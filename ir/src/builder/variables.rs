//! Variables that may be assigned many times, so that a front end places no phi and carries no value.
//!
//! Each is a slot whose address is never taken, so the first passes of every optimizing pipeline promote it. That
//! needs no state in the builder, and no order in which blocks are finished.

use super::Builder;
use crate::{Access, Attr, Opcode, Type, Value};

/// A variable of the function being built, from [`Builder::variable`]. It is valid until a pass runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Local {
    slot: Value,
    ty: Type,
}

impl Local {
    /// The type of its values.
    pub fn ty(self) -> Type {
        self.ty
    }

    fn access(self) -> Access {
        Access::aligned(self.ty.natural_align())
    }
}

/// Variables.
impl Builder<'_> {
    /// A new variable, which is set to `initial` at the cursor and has its type. `name` shows in the text.
    ///
    /// Any block or region of the function may get and set it. Where no `set` reaches, its value is arbitrary.
    pub fn variable(&mut self, name: &str, initial: Value) -> Local {
        let ty = self.func.ty(initial);
        let variable = Local { slot: self.alloca(ty.bytes(), ty.natural_align()), ty };
        self.func.set_value_name(variable.slot, Some(name.into()));
        self.set(variable, initial);
        variable
    }

    /// The value that `variable` has at the cursor.
    pub fn get(&mut self, variable: Local) -> Value {
        self.load(variable.ty, variable.slot, variable.access())
    }

    /// Assigns to `variable`. The verifier rejects a value of another type.
    pub fn set(&mut self, variable: Local, mut value: Value) {
        if self.func.ty(value) != variable.ty {
            // A store takes any type, but a `freeze` that changes the type is invalid.
            value = self.value(Opcode::Freeze, Attr::None, &[value], variable.ty);
            self.func.set_value_name(value, self.func.value_name(variable.slot).cloned());
        }
        self.store(value, variable.slot, variable.access());
    }
}
