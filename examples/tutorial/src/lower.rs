//! From a tree to IR.

use crate::dialect::Clamp;
use crate::syntax::{Expr, Kernel, Operator, Statement, Word};
use hopt::ir::dialect::DialectOp;
use hopt::ir::{Access, Builder, Diagnostic, Function, IntPredicate, Local, Module, Opcode, Origin};
use hopt::ir::{ParamAttrs, Signature, Type, Value};
use std::sync::Arc;

type Result<T> = std::result::Result<T, Diagnostic>;

/// The host's function for `print`. A keyword, so that no kernel has this name.
pub const PRINT: &str = "print";

/// A module with one function, which takes the host's context, the count and four arrays.
pub fn lower(kernel: &Kernel) -> Result<Module> {
    if let Some(extra) = kernel.arrays.get(4) {
        return fail(extra, "is one array too many; a kernel has up to four");
    }
    let mut signature = Signature::new(&[Type::PTR, Type::I64, Type::PTR, Type::PTR, Type::PTR, Type::PTR], &[]);
    // The arrays come from `&mut` slices, so they cannot overlap.
    signature.params[2..].iter_mut().for_each(|array| array.attrs = ParamAttrs::NO_ALIAS);
    let mut func = Function::new(kernel.name.text.as_str().into(), signature);
    let params = func.params().to_vec();

    let origin = Origin::source(kernel.name.position.file.clone(), kernel.name.position.line);
    let mut lowering = Lowering { build: Builder::new(&mut func), origin, context: params[0], scope: Vec::new() };
    lowering.bind(&kernel.count, Binding::Constant(params[1]));
    kernel.arrays.iter().zip(&params[2..]).for_each(|(name, &array)| lowering.bind(name, Binding::Array(array)));
    lowering.block(&kernel.body)?;
    lowering.build.ret(&[]);

    let mut module = Module::default();
    module.declare(PRINT.into(), Signature::new(&[Type::PTR, Type::I32], &[]));
    module.define(func);
    Ok(module)
}

#[derive(Clone, Copy)]
enum Binding {
    /// The count, or the index of a loop.
    Constant(Value),
    Variable(Local),
    Array(Value),
}

struct Lowering<'a> {
    build: Builder<'a>,
    origin: Origin,
    context: Value,
    /// The innermost name comes last.
    scope: Vec<(&'a str, Binding)>,
}

impl<'a> Lowering<'a> {
    fn statement(&mut self, statement: &'a Statement) -> Result<()> {
        match statement {
            Statement::Let(name, value) => {
                let value = self.expr(value, Type::I32)?;
                let variable = self.build.variable(&name.text, value);
                self.bind(name, Binding::Variable(variable));
            }
            Statement::Assign(name, value) => {
                let Binding::Variable(variable) = self.find(name)? else { return fail(name, "is not a variable") };
                let value = self.expr(value, Type::I32)?;
                self.build.set(variable, value);
            }
            Statement::Store(array, subscript, value) => {
                let (value, address) = (self.expr(value, Type::I32)?, self.element(array, subscript)?);
                self.build.store(value, address, Access::aligned(4));
            }
            Statement::For(name, lower, upper, body) => {
                let (lower, upper) = (self.expr(lower, Type::I64)?, self.expr(upper, Type::I64)?);
                self.locate(name);
                let index = self.build.begin_for(lower, upper, 1);
                self.bind(name, Binding::Constant(index));
                self.block(body)?;
                self.scope.pop();
                self.build.end();
            }
            Statement::If(condition, body) => {
                let condition = self.expr(condition, Type::I32)?;
                let holds = self.build.icmp_int(IntPredicate::Ne, condition, 0);
                self.build.begin_if(holds);
                self.block(body)?;
                self.build.end();
            }
            Statement::Print(value) => {
                let value = self.expr(value, Type::I32)?;
                self.build.call_named(PRINT.into(), &[self.context, value], &[]);
            }
        }
        Ok(())
    }

    /// Computes `expr` in the integer type `ty`.
    fn expr(&mut self, expr: &Expr, ty: Type) -> Result<Value> {
        let value = match expr {
            Expr::Number(number) => self.build.int(ty, (*number).into()),
            Expr::Name(name) => match self.find(name)? {
                Binding::Constant(value) => value,
                Binding::Variable(variable) => self.build.get(variable),
                Binding::Array(_) => return fail(name, "is an array, and needs a subscript"),
            },
            Expr::Element(array, subscript) => {
                let address = self.element(array, subscript)?;
                self.build.load(Type::I32, address, Access::aligned(4))
            }
            Expr::Binary(operator, operands) => {
                let (left, right) = (self.expr(&operands[0], ty)?, self.expr(&operands[1], ty)?);
                match operator {
                    Operator::Add => self.build.binary(Opcode::Add, left, right),
                    Operator::Subtract => self.build.binary(Opcode::Sub, left, right),
                    Operator::Multiply => self.build.binary(Opcode::Mul, left, right),
                    Operator::Max => self.build.binary(Opcode::SMax, left, right),
                    Operator::Less => {
                        let is_less = self.build.icmp(IntPredicate::Slt, left, right);
                        self.build.cast(Opcode::ZExt, is_less, ty)
                    }
                }
            }
            Expr::Clamp(operands) => {
                let operands = operands.iter().map(|operand| self.expr(operand, ty)).collect::<Result<Vec<_>>>()?;
                let op = self.build.dialect(DialectOp::new(Arc::new(Clamp), Vec::new()), &operands, &[ty]);
                self.build.func.result(op)
            }
        };
        Ok(self.build.resize(value, ty, true))
    }

    /// The address of `array[subscript]`.
    fn element(&mut self, array: &Word, subscript: &Expr) -> Result<Value> {
        let Binding::Array(start) = self.find(array)? else { return fail(array, "is not an array") };
        let index = self.expr(subscript, Type::I64)?;
        self.locate(array);
        Ok(self.build.element(Type::I32, start, index))
    }

    /// Gives the next operations the place of `word`, for remarks and profiles to show.
    fn locate(&mut self, word: &Word) {
        self.build.loc = self.build.func.locate(&self.origin, word.position.line, word.position.column);
    }

    fn block(&mut self, statements: &'a [Statement]) -> Result<()> {
        let outer = self.scope.len();
        statements.iter().try_for_each(|statement| self.statement(statement))?;
        self.scope.truncate(outer);
        Ok(())
    }

    fn bind(&mut self, name: &'a Word, binding: Binding) {
        if let Binding::Constant(value) | Binding::Array(value) = binding {
            self.build.func.set_value_name(value, Some(name.text.as_str().into()));
        }
        self.scope.push((&name.text, binding));
    }

    fn find(&self, name: &Word) -> Result<Binding> {
        let found = self.scope.iter().rfind(|entry| entry.0 == name.text);
        found.map_or_else(|| fail(name, "is not defined"), |entry| Ok(entry.1))
    }
}

fn fail<T>(word: &Word, problem: &str) -> Result<T> {
    Err(Diagnostic::new(format!("`{}` {problem}", word.text), Some(word.position.clone())))
}
