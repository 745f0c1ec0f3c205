//! The tree of a kernel.

use hopt::ir::SourcePosition;

/// `kernel name(count, arrays...) { body }`.
#[derive(Debug)]
pub struct Kernel {
    pub name: Word,
    pub count: Word,
    pub arrays: Vec<Word>,
    pub body: Vec<Statement>,
}

/// A name, number or sign, with its place.
#[derive(Clone, Debug)]
pub struct Word {
    pub text: String,
    pub position: SourcePosition,
}

#[derive(Debug)]
pub enum Statement {
    /// `let name = value;`
    Let(Word, Expr),
    /// `name = value;`
    Assign(Word, Expr),
    /// `array[subscript] = value;`
    Store(Word, Expr, Expr),
    /// `for index in lower .. upper { body }`
    For(Word, Expr, Expr, Vec<Statement>),
    /// `if condition { body }`
    If(Expr, Vec<Statement>),
    /// `print value;`
    Print(Expr),
}

#[derive(Debug)]
pub enum Expr {
    Number(i32),
    Name(Word),
    /// `array[subscript]`
    Element(Word, Box<Expr>),
    Binary(Operator, Box<[Expr; 2]>),
    /// `clamp(value, low, high)`
    Clamp(Box<[Expr; 3]>),
}

#[derive(Clone, Copy, Debug)]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    /// `<`, which gives 1 or 0.
    Less,
    /// `max(a, b)`
    Max,
}
