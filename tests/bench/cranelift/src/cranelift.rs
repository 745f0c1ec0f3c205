//! The tutorial's language on Cranelift, as a front end that cares for speed would write it.
//!
//! Cranelift does not rotate loops or widen indexes, so this does: a loop tests at the bottom, and counts in 64 bits.
//! Accesses are marked as aligned and unable to trap, and `max`, `clamp` and `<` have no branches.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AbiParam, InstBuilder, MemFlagsData, Type, Value};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, default_libcall_names};
use hopt_tutorial::syntax::{Expr, Kernel, Operator, Statement, Word};
use std::error::Error;

type Entry = unsafe extern "C" fn(i64, *mut i32, *mut i32, *mut i32, *mut i32);

/// A kernel compiled for this machine's features at `opt_level=speed`. Its memory is never freed.
pub struct Compiled(Entry);

impl Compiled {
    /// `kernel` must be one that the tutorial's compiler accepts, and must not print.
    pub fn new(kernel: &Kernel) -> Result<Self, Box<dyn Error>> {
        let flags = [("opt_level", "speed"), ("enable_verifier", "false")];
        let mut module = JITModule::new(JITBuilder::with_flags(&flags, default_libcall_names())?);
        let (mut context, mut scratch) = (module.make_context(), FunctionBuilderContext::new());
        context.func.signature.params = vec![AbiParam::new(I64); 5];
        let id = module.declare_function(&kernel.name.text, Linkage::Export, &context.func.signature)?;

        let mut lowering = Lowering { build: FunctionBuilder::new(&mut context.func, &mut scratch), scope: Vec::new() };
        let entry = lowering.build.create_block();
        lowering.build.append_block_params_for_function_params(entry);
        lowering.build.switch_to_block(entry);
        let params = lowering.build.block_params(entry).to_vec();
        for (name, param) in [&kernel.count].into_iter().chain(&kernel.arrays).zip(params) {
            lowering.bind(name, param);
        }
        lowering.block(&kernel.body);
        lowering.build.ins().return_(&[]);
        lowering.build.seal_all_blocks();
        lowering.build.finalize(module.target_config());

        module.define_function(id, &mut context)?;
        module.finalize_definitions()?;
        // SAFETY: that is its signature, and dropping a `JITModule` leaves its code in place.
        Ok(Self(unsafe { std::mem::transmute::<*const u8, Entry>(module.get_finalized_function(id)) }))
    }

    /// # Safety
    /// The kernel must not subscript an array beyond its bounds.
    pub unsafe fn run(&self, count: usize, arrays: [&mut [i32]; 4]) {
        let [a, b, c, d] = arrays.map(<[i32]>::as_mut_ptr);
        // SAFETY: the caller vouches for the subscripts.
        unsafe { self.0(count as i64, a, b, c, d) }
    }
}

struct Lowering<'a> {
    build: FunctionBuilder<'a>,
    scope: Vec<(&'a str, Variable)>,
}

impl<'a> Lowering<'a> {
    fn block(&mut self, statements: &'a [Statement]) {
        let outer = self.scope.len();
        statements.iter().for_each(|statement| self.statement(statement));
        self.scope.truncate(outer);
    }

    fn statement(&mut self, statement: &'a Statement) {
        match statement {
            Statement::Let(name, value) => {
                let value = self.expr(value, I32);
                self.bind(name, value);
            }
            Statement::Assign(name, value) => {
                let value = self.expr(value, I32);
                self.build.def_var(self.find(name), value);
            }
            Statement::Store(array, subscript, value) => {
                let (value, address) = (self.expr(value, I32), self.element(array, subscript));
                self.build.ins().store(MemFlagsData::trusted(), value, address, 0);
            }
            Statement::For(name, lower, upper, body) => {
                let (lower, upper) = (self.expr(lower, I64), self.expr(upper, I64));
                let (index, top, after) =
                    (self.bind(name, lower), self.build.create_block(), self.build.create_block());
                let enters = self.build.ins().icmp(IntCC::SignedLessThan, lower, upper);
                self.build.ins().brif(enters, top, &[], after, &[]);
                self.build.switch_to_block(top);
                self.block(body);
                let (this, one) = (self.build.use_var(index), self.build.ins().iconst(I64, 1));
                let next = self.build.ins().iadd(this, one);
                self.build.def_var(index, next);
                let repeats = self.build.ins().icmp(IntCC::SignedLessThan, next, upper);
                self.build.ins().brif(repeats, top, &[], after, &[]);
                self.build.switch_to_block(after);
                self.scope.pop();
            }
            Statement::If(condition, body) => {
                let condition = self.expr(condition, I32);
                let (then, after) = (self.build.create_block(), self.build.create_block());
                self.build.ins().brif(condition, then, &[], after, &[]);
                self.build.switch_to_block(then);
                self.block(body);
                self.build.ins().jump(after, &[]);
                self.build.switch_to_block(after);
            }
            Statement::Print(_) => panic!("a kernel that is timed does not print"),
        }
    }

    fn expr(&mut self, expr: &Expr, ty: Type) -> Value {
        let value = match expr {
            Expr::Number(number) => self.build.ins().iconst(ty, i64::from(*number)),
            Expr::Name(name) => self.build.use_var(self.find(name)),
            Expr::Element(array, subscript) => {
                let address = self.element(array, subscript);
                self.build.ins().load(I32, MemFlagsData::trusted(), address, 0)
            }
            Expr::Binary(operator, operands) => {
                let [left, right] = operands.each_ref().map(|operand| self.expr(operand, ty));
                match operator {
                    Operator::Add => self.build.ins().iadd(left, right),
                    Operator::Subtract => self.build.ins().isub(left, right),
                    Operator::Multiply => self.build.ins().imul(left, right),
                    Operator::Max => self.build.ins().smax(left, right),
                    Operator::Less => {
                        let is_less = self.build.ins().icmp(IntCC::SignedLessThan, left, right);
                        self.build.ins().uextend(ty, is_less)
                    }
                }
            }
            Expr::Clamp(operands) => {
                let [value, low, high] = operands.each_ref().map(|operand| self.expr(operand, ty));
                let raised = self.build.ins().smax(value, low);
                self.build.ins().smin(raised, high)
            }
        };
        match (self.build.func.dfg.value_type(value), ty) {
            (I32, I64) => self.build.ins().sextend(ty, value),
            (I64, I32) => self.build.ins().ireduce(ty, value),
            _ => value,
        }
    }

    fn element(&mut self, array: &Word, subscript: &Expr) -> Value {
        let (start, index) = (self.build.use_var(self.find(array)), self.expr(subscript, I64));
        let two = self.build.ins().iconst(I64, 2);
        let offset = self.build.ins().ishl(index, two);
        self.build.ins().iadd(start, offset)
    }

    fn bind(&mut self, name: &'a Word, value: Value) -> Variable {
        let variable = self.build.declare_var(self.build.func.dfg.value_type(value));
        self.build.def_var(variable, value);
        self.scope.push((&name.text, variable));
        variable
    }

    fn find(&self, name: &Word) -> Variable {
        self.scope.iter().rfind(|entry| entry.0 == name.text).expect("the kernel was checked").1
    }
}
