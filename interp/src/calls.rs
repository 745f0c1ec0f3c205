//! The call stack. It lies on the heap, so no program can overflow the host's.

use crate::cell::{Cell, Place};
use crate::code::{Code, Event, Inst};
use crate::decode::{Mode, decode};
use crate::error::{Activation, Error, ErrorKind, Fault, Result};
use crate::execute;
use crate::image::{Callee, Image};
use crate::interpreter::{Limits, Outcome};
use crate::library::{Args, Callback, Process, Reply};
use crate::varargs::VaList;
use hopt_ir::{Module, Passing, SymbolKind, Type};
use std::rc::Rc;

/// A function of the module, once it has been called.
#[derive(Default)]
struct Body {
    code: Option<Rc<Code>>,
    /// Registers that earlier calls have left, with the constants in place.
    spare: Vec<Vec<Cell>>,
}

/// One call that has not returned.
struct Frame {
    function: usize,
    code: Rc<Code>,
    regs: Vec<Cell>,
    /// The instruction to go on with.
    resume: usize,
    /// The height of the stack before the call.
    stack_height: usize,
    /// Tells this frame from others that have been at its depth.
    serial: u64,
    varargs: VaList,
    /// The library function that this frame is in, while that calls back.
    callback: Option<Box<dyn Callback>>,
}

impl Frame {
    /// The places for the results of the call that it is making.
    fn results(code: &Code, resume: usize) -> &[Place] {
        match code.insts[resume - 1] {
            Inst::Leave(Event::Call(index)) => &code.calls[index as usize].results,
            _ => &[],
        }
    }
}

/// Arguments, with the registers that hold them.
#[derive(Clone, Copy)]
struct Arguments<'a> {
    places: &'a [Place],
    passing: &'a [Passing],
    regs: &'a [Cell],
}

/// A program that is being run.
pub(crate) struct Machine<'a> {
    pub(crate) module: &'a Module,
    pub(crate) image: Image,
    pub(crate) process: Process<'a>,
    pub(crate) limits: Limits,
    pub(crate) mode: Mode,
    /// Takes the words of `prof.trace`.
    pub(crate) trace: Box<dyn FnMut(u64) + 'a>,
    bodies: Vec<Body>,
    frames: Vec<Frame>,
    calls_made: u64,
}

impl<'a> Machine<'a> {
    pub(crate) fn new(module: &'a Module) -> Self {
        let limits = Limits::default();
        Self {
            module,
            image: Image::default(),
            process: Process::new(&limits),
            limits,
            mode: Mode::default(),
            trace: Box::new(drop),
            bodies: module.functions.iter().map(|_| Body::default()).collect(),
            frames: Vec::new(),
            calls_made: 0,
        }
    }

    /// Calls the function at `address` with scalar arguments. After `exit` or a fault, its frames stay.
    pub(crate) fn run(&mut self, address: u64, args: &[u128]) -> Result<Outcome> {
        let floor = self.frames.len();
        match self.invoke_with(address, args)? {
            None => {}
            Some(Reply::Exit { status, .. }) => return Ok(Outcome::Exited(status)),
            Some(Reply::Values(values)) => {
                return Ok(Outcome::Returned(values.iter().map(|&v| [Some(v)].into()).collect()));
            }
            Some(_) => {
                return Err(Fault::new(ErrorKind::Unsupported, "only the program can call this library function"));
            }
        }
        loop {
            let top = self.frames.len() - 1;
            let Frame { code, regs, resume, varargs, .. } = &mut self.frames[top];
            let reply = match execute::run(code, regs, resume, &mut self.process.memory, &mut self.process.fuel)? {
                Event::VaStart(list) => varargs.write(&mut self.process.memory, regs[list as usize]).map(|()| None)?,
                Event::Trace(word) => {
                    regs[word as usize].defined("a traced word is").map(&mut self.trace).map(|()| None)?
                }
                Event::Call(index) => {
                    let (code, regs) = (Rc::clone(code), std::mem::take(regs));
                    let call = &code.calls[index as usize];
                    let args = Arguments { places: &call.args, passing: &call.passing, regs: &regs };
                    let reply = regs[call.callee as usize].defined("call of").and_then(|to| self.invoke(to, args));
                    self.frames[top].regs = regs;
                    reply?
                }
                Event::Return(index) if top == floor => {
                    let values = code.returns[index as usize].iter().map(|place| place.read(regs)).collect();
                    self.unwind(floor);
                    return Ok(Outcome::Returned(values));
                }
                Event::Return(index) => self.return_to_caller(index as usize)?,
            };
            if let Some(reply) = reply
                && let Some(status) = self.deliver(reply, floor)?
            {
                return Ok(Outcome::Exited(status));
            }
        }
    }

    /// Makes each ifunc's address lead where its resolver says.
    pub(crate) fn resolve_ifuncs(&mut self) -> Result<()> {
        for symbol in self.module.symbols.iter() {
            let SymbolKind::Ifunc { resolver } = &symbol.kind else { continue };
            let chosen = self.run(self.image.address(resolver), &[])?.scalar().unwrap_or(0) as u64;
            let callees =
                [self.image.address(symbol.name()), chosen].map(|address| self.process.memory.callee(address));
            let [Some(ifunc), Some(chosen)] = callees else {
                return Err(Fault::new(ErrorKind::Undefined, format!("@{resolver} does not return a function")));
            };
            self.image.callees[ifunc] = self.image.callees[chosen].clone();
        }
        Ok(())
    }

    /// Pushes the frame of a function of the module, or gives the reply of one of the library.
    fn invoke(&mut self, address: u64, args: Arguments<'_>) -> Result<Option<Reply>> {
        let Some(callee) = self.process.memory.callee(address) else {
            let what = if address == 0 { "a null pointer" } else { "an address that is no function's" };
            return Err(Fault::new(ErrorKind::Undefined, format!("call of {what}")));
        };
        match &self.image.callees[callee] {
            &Callee::Defined(function) => self.push_frame(function, args).map(|()| None),
            Callee::Library(builtin) => {
                let bits =
                    |place: &Place| place.read(args.regs)[0].ok_or_else(|| Fault::poison("the library is given"));
                let args = args.places.iter().map(|place| Ok((place.ty, bits(place)?))).collect::<Result<_>>()?;
                builtin(&mut self.process, &Args::new(args)).map(Some)
            }
            Callee::Missing(name) => {
                let message = format!("@{name} is not defined, and the interpreter's library lacks it");
                Err(Fault::new(ErrorKind::Unsupported, message))
            }
        }
    }

    fn invoke_with(&mut self, address: u64, values: &[u128]) -> Result<Option<Reply>> {
        let places: Vec<Place> =
            (0..values.len() as u32).map(|index| Place { reg: 2 * index, ty: Type::I128 }).collect();
        let regs: Vec<Cell> =
            values.iter().flat_map(|&bits| [bits as u64, (bits >> 64) as u64]).map(Cell::of).collect();
        self.invoke(address, Arguments { places: &places, passing: &vec![Passing::Direct; values.len()], regs: &regs })
    }

    fn push_frame(&mut self, function: usize, args: Arguments<'_>) -> Result<()> {
        if self.frames.len() >= self.limits.depth {
            let message = format!("stack overflow: calls nest more than {} deep", self.limits.depth);
            return Err(Fault::new(ErrorKind::StackOverflow, message));
        }
        let (func, body, memory) =
            (&self.module.functions[function], &mut self.bodies[function], &mut self.process.memory);
        let code = Rc::clone(body.code.get_or_insert_with(|| Rc::new(decode(func, &self.image, self.mode))));
        let mut regs = match body.spare.pop() {
            Some(regs) => regs,
            None => memory.reserve(size_of_val(&code.frame[..]) as u64).map(|()| code.frame.clone())?,
        };
        let stack_height = memory.stack_height();
        for (index, param) in code.params.iter().enumerate() {
            param.receive(&mut regs, args.places.get(index), args.regs);
            if let Passing::ByValue { size, align } = func.signature().params[index].passing {
                let copy = Cell::of(memory.push(size, align)?);
                memory.copy(copy, std::mem::replace(&mut regs[param.reg as usize], copy), size)?;
            }
        }
        let mut varargs = VaList::default();
        if func.signature().variadic {
            varargs = VaList::spill(memory, args.places, args.passing, args.regs, code.params.len())?;
        }
        self.calls_made += 1;
        let serial = self.calls_made;
        self.frames.push(Frame { function, code, regs, resume: 0, stack_height, serial, varargs, callback: None });
        Ok(())
    }

    fn return_to_caller(&mut self, index: usize) -> Result<Option<Reply>> {
        let depth = self.frames.len() - 1;
        let [.., caller, callee] = &mut self.frames[..] else { unreachable!("the frame lies above the floor") };
        let values = &callee.code.returns[index];
        let reply = if let Some(callback) = caller.callback.take() {
            let answer = values.first().map_or(Some(0), |place| place.read(&callee.regs)[0]);
            let answer = answer.ok_or_else(|| Fault::poison("a function gives the library"))?;
            Some(callback.resume(&mut self.process, answer)?)
        } else {
            for (index, result) in Frame::results(&caller.code, caller.resume).iter().enumerate() {
                result.receive(&mut caller.regs, values.get(index), &callee.regs);
            }
            None
        };
        self.unwind(depth);
        Ok(reply)
    }

    /// Does what the library asks for the innermost frame. Returns the status if the program exits.
    fn deliver(&mut self, mut reply: Reply, floor: usize) -> Result<Option<i32>> {
        loop {
            let top = self.frames.len() - 1;
            let frame = &mut self.frames[top];
            reply = match reply {
                Reply::Values(values) => {
                    for (index, result) in Frame::results(&frame.code, frame.resume).iter().enumerate() {
                        result.write_scalar(&mut frame.regs, Some(values.get(index).copied().unwrap_or(0)));
                    }
                    return Ok(None);
                }
                Reply::Exit { status, run_handlers } => {
                    self.process.ended = !run_handlers;
                    return Ok(Some(status));
                }
                Reply::Call { function, args, then } => match self.invoke_with(function, &args.map(u128::from))? {
                    None => {
                        self.frames[top].callback = Some(then);
                        return Ok(None);
                    }
                    Some(Reply::Values(values)) => {
                        then.resume(&mut self.process, values.first().copied().unwrap_or(0))?
                    }
                    Some(_) => return Err(Fault::new(ErrorKind::Undefined, "this library function compares nothing")),
                },
                Reply::SetJump { buffer } => {
                    let saved =
                        [top as u64, frame.serial, frame.resume as u64, self.process.memory.stack_height() as u64];
                    let check = saved.iter().fold(JUMP_MAGIC, |check, word| check.rotate_left(13) ^ word);
                    self.process.memory.write(buffer, saved.map(u64::to_le_bytes).as_flattened())?;
                    self.process.memory.write_number(buffer + 32, 8, check.into())?;
                    Reply::int(0)
                }
                Reply::LongJump { buffer, value } => {
                    self.long_jump(buffer, floor)?;
                    Reply::int(if value == 0 { 1 } else { value.into() })
                }
            };
        }
    }

    fn long_jump(&mut self, buffer: u64, floor: usize) -> Result<()> {
        let (words, _) = self.process.memory.read(buffer, 40)?.as_chunks();
        let [depth, serial, resume, height, check] = std::array::from_fn(|index| u64::from_le_bytes(words[index]));
        let is_intact =
            [depth, serial, resume, height].iter().fold(JUMP_MAGIC, |sum, word| sum.rotate_left(13) ^ word) == check;
        let depth = depth as usize;
        let is_waiting = |frame: &Frame| frame.serial == serial && (1..frame.code.insts.len() as u64).contains(&resume);
        if !is_intact || depth < floor || !self.frames.get(depth).is_some_and(is_waiting) {
            return Err(Fault::new(ErrorKind::Undefined, "longjmp to a buffer that no running function has set"));
        }
        self.unwind(depth + 1);
        self.process.memory.pop_to(height as usize);
        (self.frames[depth].resume, self.frames[depth].callback) = (resume as usize, None);
        Ok(())
    }

    /// Pops all but `depth` frames.
    pub(crate) fn unwind(&mut self, depth: usize) {
        while self.frames.len() > depth
            && let Some(frame) = self.frames.pop()
        {
            self.process.memory.pop_to(frame.stack_height);
            self.bodies[frame.function].spare.push(frame.regs);
        }
    }

    /// Locates `fault` in the frames that it left.
    pub(crate) fn report(&self, fault: Fault) -> Error {
        let activation = |frame: &Frame| {
            let func = &self.module.functions[frame.function];
            let position = func.position(frame.code.locs[frame.resume.saturating_sub(1)]);
            Activation { function: func.name().clone(), position }
        };
        fault.at(self.frames.iter().rev().take(Error::MAX_BACKTRACE).map(activation).collect())
    }
}

/// Seeds the check word of a `jmp_buf`, so that one of zeros is not valid.
const JUMP_MAGIC: u64 = 0x6a6d_705f_6275_6621;
